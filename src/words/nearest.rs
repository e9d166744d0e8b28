//! The words of the nearest cases' references.

use cbdt_indexer::case_weights;
use rayon::prelude::*;

use super::{Word, WordSet};
use crate::distinct::Distinct;
use crate::split::words;
use crate::{CaseBase, Neighbour, Result, Timings};

/// How many cases are consulted, and the temperature of their weights.
const CASES: usize = 32;
const TEMPERATURE: f32 = 0.1;
/// A case this far from the source counts for nothing, however few are nearer.
const UNRELATED: f32 = 0.4;
/// A word with a smaller share of the reward is not worth spelling.
const MIN_SHARE: f32 = 0.02;

/// For each source, the words of its nearest cases' references. A word's share of the reward grows
/// with the weight of the cases that have it, and with how near they are.
pub fn from_nearest_cases(
    base: &CaseBase,
    sources: &[impl AsRef<str> + Sync],
    timings: &Timings,
) -> Result<Vec<WordSet>> {
    base.search(sources, CASES, timings)?.par_iter().map(|cases| word_set(base, cases)).collect()
}

fn word_set(base: &CaseBase, cases: &[Neighbour]) -> Result<WordSet> {
    // (word, its count in a reference, that case's weight)
    let mut mentions = Vec::new();
    for (case, weight) in cases.iter().zip(case_weights(cases, TEMPERATURE)) {
        let nearness = base.nearness(case, UNRELATED);
        let own = Distinct::of(words(base.memory().case(case.id)?.reference()?));
        mentions.extend(
            own.items
                .into_iter()
                .zip(own.counts)
                .map(|(word, count)| (word, count, weight as f32 * nearness)),
        );
    }
    let distinct = Distinct::of(mentions.iter().map(|mention| mention.0));
    let mut shares = vec![0.0; distinct.items.len()];
    let mut counts = vec![0.0; distinct.items.len()];
    for (&word, &(_, count, weight)) in distinct.places.iter().zip(&mentions) {
        shares[word] += weight;
        counts[word] += weight * count as f32;
    }
    let kept =
        distinct.items.into_iter().zip(shares).zip(counts).filter(|((_, share), _)| *share >= MIN_SHARE);
    let word = |((text, share), count): ((&str, f32), f32)| Word {
        forms: vec![(text.into(), share)],
        count: (count / share).round() as u32,
    };
    Ok(kept.map(word).collect())
}
