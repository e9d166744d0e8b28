//! Epsilon sampling over a prefix tree.
//!
//! Each prefix is decoded once and carries the samples that share it. Sample `i` draws its `t`-th
//! token with a number hashed from the seed, the source's text, `i` and `t`. So the samples are
//! independent, and are the same whatever the batch, the order of work or the number drawn.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::path::Path;
use super::queue::Queue;
use super::reward::Helped;
use super::{Finished, Sampling};
use crate::Result;
use crate::model::{Keep, PrefixTree, Translator};

/// About how many prefixes a source keeps open. It decides how many sources start at once.
const TYPICAL_BRANCHES: usize = 16;
/// With a tiny ε, the batch shrinks so that a step keeps no more tokens than this.
const MAX_CHOICES: usize = 1 << 24;

struct Branch<'a> {
    path: Path<'a>,
    samples: Vec<u32>,
}

/// Samples the sources that this thread takes from `queue`, stepping `batch` prefixes at a time.
pub(super) fn run(
    translator: &Translator,
    queue: &Queue,
    sampling: &Sampling,
    batch: usize,
) -> Result<Vec<Finished>> {
    let mut tree = PrefixTree::new(translator);
    let keep = Keep { best: 1, floor: sampling.epsilon };
    let most_kept = (sampling.epsilon.recip() as usize).min(translator.vocabulary_size());
    let batch = batch.min(MAX_CHOICES.div_ceil(most_kept));
    let (mut open, mut finished) = (Vec::new(), Vec::new());
    loop {
        let room = batch.saturating_sub(open.len());
        let wanted = (room / sampling.count.min(TYPICAL_BRANCHES)).max(usize::from(open.is_empty()));
        for path in queue.start(wanted, &mut tree)? {
            open.push(Branch { path, samples: (0..sampling.count as u32).collect() });
        }
        if open.is_empty() {
            return Ok(finished);
        }
        // The newest branches go first, so the cache holds about `batch` paths however many wait.
        let branches = open.split_off(open.len().saturating_sub(batch));
        let paths: Vec<_> = branches.iter().map(|branch| &branch.path).collect();
        for (branch, choices) in branches.iter().zip(Path::step(&paths, translator, &mut tree, keep)?) {
            for (next, samples) in split(branch, &cut_again(choices, sampling.epsilon), sampling.seed) {
                let path = branch.path.then(translator, next);
                if path.is_finished() {
                    let hypothesis = path.hypothesis(translator)?;
                    finished.push(Finished { source: path.source.index, places: samples, hypothesis });
                } else {
                    open.push(Branch { path, samples });
                }
            }
        }
    }
}

/// The ε cut of the distribution with the reward added. The reward only takes probability from the
/// tokens that it does not help, so none of those that the plain cut dropped can pass this one.
fn cut_again(mut choices: Vec<Helped>, epsilon: f32) -> Vec<Helped> {
    if choices.iter().any(|next| next.bonus > 0.0) {
        let gain = |next: &Helped| f64::from(next.choice.log_prob).exp() * f64::from(next.bonus).exp_m1();
        let floor = (f64::from(epsilon) * (1.0 + choices.iter().map(gain).sum::<f64>())).ln() as f32;
        let best = choices.iter().map(Helped::score).fold(f32::MIN, f32::max);
        choices.retain(|next| next.score() >= floor.min(best));
    }
    choices
}

/// Deals a branch's samples to its next tokens, in proportion to their probabilities.
fn split(branch: &Branch, choices: &[Helped], seed: u64) -> Vec<(Helped, Vec<u32>)> {
    let mut total = 0.0;
    let bounds: Vec<f64> = (choices.iter())
        .map(|next| {
            total += f64::from(next.score()).exp();
            total
        })
        .collect();
    let stream = xxh3_64_with_seed(branch.path.source.text.as_bytes(), seed);
    let mut dealt: Vec<_> = choices.iter().map(|&next| (next, Vec::new())).collect();
    for &sample in &branch.samples {
        let counter = u64::from(sample) << 32 | branch.path.len() as u64;
        let uniform = xxh3_64_with_seed(&counter.to_le_bytes(), stream) as f64 / 2f64.powi(64);
        let chosen = bounds.partition_point(|&bound| bound <= uniform * total);
        dealt[chosen.min(choices.len() - 1)].1.push(sample);
    }
    dealt.retain(|(_, samples)| !samples.is_empty());
    dealt
}
