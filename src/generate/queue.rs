//! The sources of one call, handed out to the threads as they have room.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Hypothesis;
use crate::Result;
use crate::model::{Prefix, PrefixTree, Translator};

/// A translation is stopped at this many tokens per source token, plus the slack. Only a model
/// that repeats itself gets that far.
const MAX_LENGTH_RATIO: usize = 3;
const MAX_LENGTH_SLACK: usize = 32;

pub(super) struct Source<'a> {
    /// Its place in the call's list.
    pub index: usize,
    pub text: &'a str,
    pub tokens: Vec<u32>,
}

impl Source<'_> {
    /// The hypothesis of `prefix`, if it has ended with its `last` token or may not grow.
    pub fn finish(
        &self,
        translator: &Translator,
        prefix: &Prefix,
        last: u32,
        log_prob: f32,
    ) -> Result<Option<Hypothesis>> {
        let ended = last == translator.end_token();
        if !ended && prefix.len() < MAX_LENGTH_RATIO * self.tokens.len() + MAX_LENGTH_SLACK {
            return Ok(None);
        }
        let tokens = prefix.tokens();
        Ok(Some(Hypothesis { text: translator.text(&tokens)?, tokens, log_prob, ended }))
    }
}

pub(super) struct Queue<'a> {
    sources: Vec<Source<'a>>,
    taken: AtomicUsize,
}

impl<'a> Queue<'a> {
    /// The longest sources go first, so that the threads finish together.
    pub fn new(mut sources: Vec<Source<'a>>) -> Self {
        sources.sort_by_key(|source| std::cmp::Reverse(source.tokens.len()));
        Self { sources, taken: AtomicUsize::new(0) }
    }

    /// Takes up to `wanted` sources, leaving the other threads their share, and starts them in `tree`.
    pub fn start(&self, wanted: usize, tree: &mut PrefixTree) -> Result<Vec<(&Source<'a>, Prefix)>> {
        let count = wanted.min(self.sources.len().div_ceil(rayon::current_num_threads()));
        let first = self.taken.fetch_add(count, Ordering::Relaxed);
        let sources: Vec<_> = self.sources.iter().skip(first).take(count).collect();
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        let tokens: Vec<_> = sources.iter().map(|source| source.tokens.as_slice()).collect();
        Ok(sources.into_iter().zip(tree.start(&tokens)?).collect())
    }
}
