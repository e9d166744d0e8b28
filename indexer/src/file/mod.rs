//! Files that are written once and then only read.

mod container;
mod publish;

pub(crate) use container::{Container, Section, SectionData, write_container};
pub use publish::{Checksum, FileRecord};
pub(crate) use publish::{Publisher, read_json};

/// The version of the format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;
