//! One transformer, configured as each supported model, and the files that it is read from.

mod bart;
mod bert;
mod checkpoint;
mod comet;
mod encoder;
mod files;
mod languages;
mod m2m100;
mod marian;
mod ops;
mod pieces;
mod pooling;
mod prefixes;
mod t5;
mod tokenizer;
mod transformer;
mod translator;
mod vocabulary;
mod weights;

use std::sync::Arc;

pub use comet::Comet;
pub use encoder::Encoder;
pub(crate) use languages::Language;
pub use languages::Languages;
pub(crate) use ops::{Choice, Keep};
pub(crate) use prefixes::{Prefix, PrefixTree};
pub(crate) use translator::Translator;

use crate::Precision;

/// Which implementation of the network's operations runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// Kernels tuned for this CPU: int8 at [`Precision::Fast`], else f32.
    #[default]
    Tuned,
    /// candle's own operations in f32, which are not tied to the CPU.
    Portable,
}

/// How a model is run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Compute {
    /// Whether the arithmetic may be quantised.
    pub precision: Precision,
    /// The kernels to use.
    pub backend: Backend,
    /// Tokens per forward pass and thread. It changes speed and RAM, never a result.
    pub batch_size: Option<std::num::NonZeroUsize>,
}

impl Compute {
    fn ops(&self) -> Arc<dyn ops::Ops> {
        match self.backend {
            Backend::Tuned => Arc::new(ops::Tuned { precision: self.precision }),
            Backend::Portable => Arc::new(ops::Portable { device: candle_core::Device::Cpu }),
        }
    }

    pub(crate) fn batch_size_or(&self, default: usize) -> usize {
        self.batch_size.map_or(default, usize::from)
    }
}
