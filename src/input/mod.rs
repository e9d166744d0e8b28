//! The files that users bring.

pub(crate) mod corpus;
mod glossary;
mod npy;
mod text;

pub use corpus::{Pair, read_parallel};
pub use glossary::read_glossary;
pub use npy::{NpyRows, npy_writer};
pub use text::{Lines, MAX_LINE_BYTES, TextFile};
