//! Word alignment: IBM model 2 with a preference for the diagonal, trained in both directions at
//! once. A link counts as far as the two directions agree on it.

use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

const ITERATIONS: usize = 8;
/// At first a link counts as the mean of its two probabilities. Their product, from the start,
/// would lock some words onto whatever is frequent.
const LENIENT_ITERATIONS: usize = 3;
/// How strongly links keep to the diagonal.
const TENSION: f32 = 3.0;
/// The prior probability that a word translates nothing.
const UNALIGNED: f32 = 0.08;
/// Added to each word's total, so that a rare word cannot claim all words around it.
const SMOOTHING: f32 = 0.5;
/// Counts are summed as integers of this many units, so the order of the threads cannot matter.
const UNIT: f32 = (1u64 << 32) as f32;

/// One language's sentences as word numbers.
#[derive(Default)]
pub(super) struct Side {
    pub sentences: Vec<Vec<u32>>,
    /// How often each word occurs.
    pub frequencies: Vec<u32>,
}

impl Side {
    /// How likely each word is to appear with nothing to translate.
    fn unprompted(&self) -> Vec<f32> {
        let total: u64 = self.frequencies.iter().map(|&count| u64::from(count)).sum();
        self.frequencies.iter().map(|&count| UNALIGNED * count as f32 / total as f32).collect()
    }
}

/// Every source word with every target word that it occurs with, and how often they are linked.
pub(super) struct Links {
    /// Source word w has the pairs `starts[w]..starts[w + 1]`.
    pub starts: Vec<usize>,
    /// Ascending for each source word.
    pub targets: Vec<u32>,
    pub counts: Vec<f32>,
}

impl Links {
    pub fn learn(source: &Side, target: &Side) -> Self {
        let mut links = Self::cooccurring(source, target);
        let sentences = || source.sentences.par_iter().zip(&target.sentences);
        // Per sentence, the pair of each source position with each target position.
        let grids: Vec<Vec<u32>> =
            sentences().map(|(sources, targets)| links.grid(sources, targets)).collect();
        let unprompted = [source.unprompted(), target.unprompted()];
        for iteration in 0..ITERATIONS {
            let model = links.probabilities(target.frequencies.len());
            let sums: Vec<_> = links.counts.iter().map(|_| AtomicU64::new(0)).collect();
            sentences().zip(&grids).for_each(|((sources, targets), grid)| {
                let unprompted = [(sources, &unprompted[0]), (targets, &unprompted[1])];
                let unprompted =
                    unprompted.map(|(words, all)| words.iter().map(|&word| all[word as usize]).collect());
                for (&pair, [a, b]) in grid.iter().zip(posteriors(grid, &model, unprompted)) {
                    let link = if iteration < LENIENT_ITERATIONS { (a + b) / 2.0 } else { a * b };
                    sums[pair as usize].fetch_add((link * UNIT) as u64, Ordering::Relaxed);
                }
            });
            links.counts = sums.into_iter().map(|sum| sum.into_inner() as f32 / UNIT).collect();
        }
        links
    }

    fn cooccurring(source: &Side, target: &Side) -> Self {
        let mut sentences_of = vec![Vec::new(); source.frequencies.len()];
        for (words, targets) in source.sentences.iter().zip(&target.sentences) {
            words.iter().for_each(|&word| sentences_of[word as usize].push(&targets[..]));
        }
        let row = |sentences: Vec<&[u32]>| {
            let mut targets: Vec<_> =
                foldhash::HashSet::from_iter(sentences.into_iter().flatten().copied()).into_iter().collect();
            targets.sort_unstable();
            targets
        };
        let rows: Vec<Vec<u32>> = sentences_of.into_par_iter().map(row).collect();
        let mut starts = vec![0];
        rows.iter().for_each(|row| starts.push(starts[starts.len() - 1] + row.len()));
        let targets = rows.concat();
        Self { counts: vec![1.0; targets.len()], starts, targets }
    }

    fn grid(&self, sources: &[u32], targets: &[u32]) -> Vec<u32> {
        let mut grid = Vec::with_capacity(sources.len() * targets.len());
        for &source in sources {
            let (start, end) = (self.starts[source as usize], self.starts[source as usize + 1]);
            grid.extend(targets.iter().map(|target| {
                (start + self.targets[start..end].partition_point(|other| other < target)) as u32
            }));
        }
        grid
    }

    /// Per pair, the probability of the source word given the target word, and the reverse.
    fn probabilities(&self, target_words: usize) -> Vec<[f32; 2]> {
        let mut target_totals = vec![SMOOTHING; target_words];
        self.targets
            .iter()
            .zip(&self.counts)
            .for_each(|(&target, count)| target_totals[target as usize] += count);
        let row = |bounds: &[usize]| {
            let (targets, counts) = (&self.targets[bounds[0]..bounds[1]], &self.counts[bounds[0]..bounds[1]]);
            let (total, target_totals) = (SMOOTHING + counts.iter().sum::<f32>(), &target_totals);
            targets
                .iter()
                .zip(counts)
                .map(move |(&target, count)| [count / target_totals[target as usize], count / total])
        };
        self.starts.par_windows(2).flat_map_iter(row).collect()
    }
}

/// For each cell of one sentence's grid, the link's probability in each direction.
fn posteriors(
    grid: &[u32],
    model: &[[f32; 2]],
    [mut source_totals, mut target_totals]: [Vec<f32>; 2],
) -> Vec<[f32; 2]> {
    let (rows, columns) = (source_totals.len(), target_totals.len());
    // exp(−tension × |a − b|) is the smaller ratio of exp(tension × a) and exp(tension × b).
    let ramp = |count: usize| {
        (0..count).map(|at| (TENSION * (at as f32 + 0.5) / count as f32).exp()).collect::<Vec<_>>()
    };
    let (down, across) = (ramp(rows), ramp(columns));
    let priors: Vec<f32> =
        down.iter().flat_map(|a| across.iter().map(move |b| a.min(*b) / a.max(*b))).collect();
    let (mut row_priors, mut column_priors) = (vec![0.0; rows], vec![0.0; columns]);
    let places = || (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)));
    for ((row, column), prior) in places().zip(&priors) {
        row_priors[row] += prior;
        column_priors[column] += prior;
    }
    let mut cells = Vec::with_capacity(grid.len());
    for (((row, column), prior), &pair) in places().zip(priors).zip(grid) {
        let [of_source, of_target] =
            model[pair as usize].map(|probability| (1.0 - UNALIGNED) * prior * probability);
        let (of_source, of_target) = (of_source / row_priors[row], of_target / column_priors[column]);
        source_totals[row] += of_source;
        target_totals[column] += of_target;
        cells.push([of_source, of_target]);
    }
    for ((row, column), [of_source, of_target]) in places().zip(&mut cells) {
        *of_source /= source_totals[row];
        *of_target /= target_totals[column];
    }
    cells
}
