//! Everything that can go wrong, in words for the person who ran it.

use std::path::{Path, PathBuf};

use crate::FORMAT_VERSION;

/// The result of every fallible function of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its message is complete: it names the file or row, and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // Each variant's message documents it.
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("{} is damaged: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error("{} does not belong here: it is from another memory, or another part of this one", path.display())]
    Foreign { path: PathBuf },
    #[error("{} has the newer format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade cbdt", path.display())]
    Newer { path: PathBuf, version: u64 },
    #[error("the memory {} is unfinished; run the same build again to resume it, or merge its shares", path.display())]
    Unfinished { path: PathBuf },
    #[error(
        "{} lacks {} of its {total} shards, starting with {:?}; run the build again (shard s is in the share s mod N)",
        path.display(), missing.len(), &missing[..missing.len().min(8)]
    )]
    Incomplete { path: PathBuf, missing: Vec<usize>, total: usize },
    #[error("{} already exists and holds something else; choose another place, or remove it", path.display())]
    Occupied { path: PathBuf },
    #[error("another build is writing {}", path.display())]
    Busy { path: PathBuf },
    #[error("{} was made with a different {difference}; use the same input and settings, or choose another place", path.display())]
    OtherBuild { path: PathBuf, difference: String },
    #[error("there is nothing to store: a memory or index needs at least one case")]
    Empty,
    #[error("row {row} is zero, NaN or infinite, so it has no direction")]
    BadVector { row: usize },
    #[error("row {row} has {found} dimensions, but {expected} are expected")]
    Dimension { row: usize, found: usize, expected: usize },
    #[error("{what} must be from 1 to {limit}, not {found}")]
    Limit { what: &'static str, found: usize, limit: usize },
    #[error("the memory has no case {id}")]
    NoCase { id: u32 },
    #[error("the memory has no {what}")]
    Lacks { what: String },
    #[error("case {id} cannot be stored: {problem}")]
    BadCase { id: u32, problem: &'static str },
    #[error("cannot start the threads: {0}")]
    Threads(rayon::ThreadPoolBuildError),
    #[error("the work was interrupted")]
    Interrupted,
}

impl Error {
    /// For `map_err`: an I/O failure on `path`.
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn damaged(path: &Path, problem: impl ToString) -> Self {
        Self::Damaged { path: path.into(), problem: problem.to_string() }
    }
}

pub(crate) fn check_limit(what: &'static str, found: usize, limit: usize) -> Result<()> {
    if (1..=limit).contains(&found) { Ok(()) } else { Err(Error::Limit { what, found, limit }) }
}
