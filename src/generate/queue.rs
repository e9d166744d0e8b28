//! The sources of one call, handed out to the threads as they have room.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::path::Path;
use super::reward::Guide;
use crate::Result;
use crate::model::PrefixTree;

pub(super) struct Source<'a> {
    /// Its place in the call's list.
    pub index: usize,
    pub text: &'a str,
    pub tokens: Vec<u32>,
    pub guide: Guide,
    /// A translation is stopped at this many tokens.
    pub limit: usize,
    /// How many tokens the decoder is given before it, such as the language's.
    pub forced: usize,
}

pub(super) struct Queue<'a> {
    sources: &'a [Source<'a>],
    threads: usize,
    taken: AtomicUsize,
}

impl<'a> Queue<'a> {
    pub fn new(sources: &'a [Source<'a>], threads: usize) -> Self {
        Self { sources, threads, taken: AtomicUsize::new(0) }
    }

    /// Takes up to `wanted` sources, leaving the other threads their share, and starts them in `tree`.
    pub fn start(&self, wanted: usize, tree: &mut PrefixTree) -> Result<Vec<Path<'_>>> {
        let count = wanted.min(self.sources.len().div_ceil(self.threads));
        let first = self.taken.fetch_add(count, Ordering::Relaxed);
        let sources: Vec<_> = self.sources.iter().skip(first).take(count).collect();
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        let tokens: Vec<_> = sources.iter().map(|source| source.tokens.as_slice()).collect();
        Ok(sources
            .into_iter()
            .zip(tree.start(&tokens)?)
            .map(|(source, prefix)| Path::new(source, prefix))
            .collect())
    }
}
