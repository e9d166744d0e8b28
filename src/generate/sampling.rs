//! Epsilon sampling over a prefix tree.
//!
//! Each prefix is decoded once and carries the samples that share it. Sample `i` draws its `t`-th
//! token with a number hashed from the seed, the source's text, `i` and `t`. So the samples are
//! independent, and are the same whatever the batch, the order of work or the number drawn.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::queue::{Queue, Source};
use super::{Finished, Sampling};
use crate::Result;
use crate::model::{Choice, Keep, Prefix, PrefixTree, Translator};

/// About how many prefixes a source keeps open. It decides how many sources start at once.
const TYPICAL_BRANCHES: usize = 16;

struct Branch<'a> {
    source: &'a Source<'a>,
    prefix: Prefix,
    samples: Vec<u32>,
    log_prob: f32,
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
    let (mut open, mut finished) = (Vec::new(), Vec::new());
    loop {
        let room = batch.saturating_sub(open.len());
        let wanted = (room / sampling.count.min(TYPICAL_BRANCHES)).max(usize::from(open.is_empty()));
        for (source, prefix) in queue.start(wanted, &mut tree)? {
            open.push(Branch {
                source,
                prefix,
                samples: (0..sampling.count as u32).collect(),
                log_prob: 0.0,
            });
        }
        if open.is_empty() {
            return Ok(finished);
        }
        // The newest branches go first, so the cache holds about `batch` paths however many wait.
        let branches = open.split_off(open.len().saturating_sub(batch));
        let prefixes: Vec<_> = branches.iter().map(|branch| &branch.prefix).collect();
        for (branch, choices) in branches.iter().zip(tree.step(&prefixes, keep)?) {
            for (choice, samples) in split(branch, &choices, sampling.seed) {
                let (source, log_prob) = (branch.source, branch.log_prob + choice.log_prob);
                let prefix = branch.prefix.then(choice.token);
                match source.finish(translator, &prefix, choice.token, log_prob)? {
                    Some(hypothesis) => {
                        finished.push(Finished { source: source.index, places: samples, hypothesis })
                    }
                    None => open.push(Branch { source, prefix, samples, log_prob }),
                }
            }
        }
    }
}

/// Deals a branch's samples to its next tokens, in proportion to their probabilities.
fn split(branch: &Branch, choices: &[Choice], seed: u64) -> Vec<(Choice, Vec<u32>)> {
    let mut total = 0.0;
    let bounds: Vec<f64> = (choices.iter())
        .map(|choice| {
            total += f64::from(choice.log_prob).exp();
            total
        })
        .collect();
    let stream = xxh3_64_with_seed(branch.source.text.as_bytes(), seed);
    let mut dealt: Vec<_> = choices.iter().map(|&choice| (choice, Vec::new())).collect();
    for &sample in &branch.samples {
        let counter = u64::from(sample) << 32 | branch.prefix.len() as u64;
        let uniform = xxh3_64_with_seed(&counter.to_le_bytes(), stream) as f64 / 2f64.powi(64);
        let chosen = bounds.partition_point(|&bound| bound <= uniform * total);
        dealt[chosen.min(choices.len() - 1)].1.push(sample);
    }
    dealt.retain(|(_, samples)| !samples.is_empty());
    dealt
}
