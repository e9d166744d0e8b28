//! What a user asks for, with the gaps filled from the memory, the corpus, the model or the defaults.
//!
//! These are the flags of the command and the keyword arguments of the Python package, so each
//! field's comment is its help.

mod build;
mod corpus;
mod decoding;
mod generation;
mod reward;
mod shared;

pub use build::{BuildOptions, Given};
pub use corpus::CorpusOptions;
pub use decoding::{DecodingOptions, Settings};
pub(crate) use generation::USUAL_BEAM;
pub use generation::{GenerationOptions, Proposer};
pub use reward::RewardOptions;
pub(crate) use shared::PrecisionOption;
pub use shared::{ComputeOptions, LanguageOptions, MetricModelOption};
