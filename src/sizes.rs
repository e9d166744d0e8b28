//! How many candidates there may be, and how much is worked on at once.

use crate::Result;
use crate::error::require;

/// The most candidates or hypotheses that one source may have.
pub const MAX_CANDIDATES: usize = 1 << 16;

/// Refuses a `count` of candidates or hypotheses that is out of range. The message calls it `what`.
pub(crate) fn check_count(what: &'static str, count: usize) -> Result<()> {
    require((1..=MAX_CANDIDATES).contains(&count), what, format_args!("from 1 to {MAX_CANDIDATES}"), count)
}

/// How many items of `size` to work on at once: about `per_thread` in all for each thread, and at least one item.
pub(crate) fn step(size: usize, per_thread: usize) -> usize {
    rayon::current_num_threads() * per_thread.div_ceil(size.max(1))
}
