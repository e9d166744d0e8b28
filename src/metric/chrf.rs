//! chrF as sacreBLEU computes it by default: code points, orders 1 to 6, β = 2, no whitespace.

use cbdt_kernels::vectorized;

use super::overlap::{Counter, Overlap};
use crate::distinct::Distinct;

const ORDERS: usize = 6;
const BETA_SQUARED: f64 = 4.0;

/// The characters of `text` without what Python calls whitespace.
fn symbols(text: &str) -> Vec<u32> {
    text.chars().filter(|&c| !c.is_whitespace() && !('\x1c'..='\x1f').contains(&c)).map(u32::from).collect()
}

/// chrF from the sums of precision and recall over the `orders` that both sides have.
#[inline(always)]
fn f_score(precisions: f64, recalls: f64, orders: f64) -> f64 {
    let denominator = (BETA_SQUARED * precisions + recalls) * orders;
    100.0 * (1.0 + BETA_SQUARED) * precisions * recalls / denominator.max(f64::MIN_POSITIVE)
}

/// One over the number of n-grams of each order, or 0 where a text of `length` has none.
fn shares(length: usize) -> [f64; ORDERS] {
    std::array::from_fn(|order| if length > order { 1.0 / (length - order) as f64 } else { 0.0 })
}

/// Texts indexed so that any other can be scored against all of them at once.
struct Columns {
    overlap: Overlap,
    /// `[order][text]`
    shares: [Vec<f64>; ORDERS],
    orders: Vec<f64>,
}

impl Columns {
    fn new(texts: &[Vec<u32>]) -> Self {
        Self {
            overlap: Overlap::new(texts, ORDERS),
            shares: std::array::from_fn(|order| texts.iter().map(|text| shares(text.len())[order]).collect()),
            orders: texts.iter().map(|text| text.len().min(ORDERS) as f64).collect(),
        }
    }

    /// For the counted row of `length` and each column from `first` on, the score with the column
    /// as the hypothesis, and with the row as the hypothesis.
    fn score(&self, counter: &Counter, length: usize, first: usize, scores: &mut [Vec<f64>; 2]) {
        let (row_shares, row_orders) = (shares(length), length.min(ORDERS) as f64);
        let count = self.orders.len() - first;
        scores.iter_mut().for_each(|scores| scores.resize(count, 0.0));
        let [of_column, of_row] = scores;
        vectorized(
            #[inline(always)]
            || {
                of_column.fill(0.0);
                of_row.fill(0.0);
                for ((matches, shares), row_share) in counter.matches.iter().zip(&self.shares).zip(row_shares)
                {
                    let sums = of_column.iter_mut().zip(of_row.iter_mut());
                    for ((column, row), (&matches, share)) in
                        sums.zip(matches[first..].iter().zip(&shares[first..]))
                    {
                        *column += f64::from(matches as i32) * share;
                        *row += f64::from(matches as i32) * row_share;
                    }
                }
                for ((column, row), orders) in
                    of_column.iter_mut().zip(of_row.iter_mut()).zip(&self.orders[first..])
                {
                    let orders = orders.min(row_orders);
                    (*column, *row) = (f_score(*column, *row, orders), f_score(*row, *column, orders));
                }
            },
        );
    }
}

/// Calls `visit` once per reference, in order, with the score of each hypothesis against it.
fn for_each_reference(
    hypotheses: &[Vec<u32>],
    references: &[Vec<u32>],
    mut visit: impl FnMut(usize, &[f64]),
) {
    let columns = Columns::new(hypotheses);
    let (mut counter, mut scores) = (columns.overlap.counter(), Default::default());
    for (index, reference) in references.iter().enumerate() {
        counter.count(reference);
        columns.score(&counter, reference.len(), 0, &mut scores);
        visit(index, &scores[0]);
    }
}

fn distinct(texts: &[impl AsRef<str>]) -> Distinct<Vec<u32>> {
    Distinct::of(texts.iter().map(|text| symbols(text.as_ref())))
}

/// The score of every hypothesis against every reference, from 0 to 100, one row per hypothesis.
pub fn pairwise(hypotheses: &[impl AsRef<str>], references: &[impl AsRef<str>]) -> Vec<Vec<f64>> {
    let (hypotheses, references) = (distinct(hypotheses), distinct(references));
    let mut rows = vec![Vec::with_capacity(references.items.len()); hypotheses.items.len()];
    for_each_reference(&hypotheses.items, &references.items, |_, scores| {
        rows.iter_mut().zip(scores).for_each(|(row, &score)| row.push(score));
    });
    hypotheses.places.iter().map(|&row| references.expand(&rows[row])).collect()
}

/// Each hypothesis's mean score against `references`, of which there is at least one.
pub fn expected(hypotheses: &[impl AsRef<str>], references: &[impl AsRef<str>]) -> Vec<f64> {
    let (hypotheses, references) = (distinct(hypotheses), distinct(references));
    let mut means = vec![0.0; hypotheses.items.len()];
    for_each_reference(&hypotheses.items, &references.items, |reference, scores| {
        let weight = f64::from(references.counts[reference]) / references.places.len() as f64;
        means.iter_mut().zip(scores).for_each(|(mean, score)| *mean += weight * score);
    });
    hypotheses.expand(&means)
}

/// [`expected`] with the candidates as their own references, in half the time.
pub fn consensus(candidates: &[impl AsRef<str>]) -> Vec<f64> {
    let texts = distinct(candidates);
    let weights: Vec<f64> =
        texts.counts.iter().map(|&count| f64::from(count) / candidates.len() as f64).collect();
    let columns = Columns::new(&texts.items);
    let (mut counter, mut scores) = (columns.overlap.counter(), Default::default());
    let mut means = vec![0.0; weights.len()];
    for (row, text) in texts.items.iter().enumerate() {
        counter.count_from(row);
        columns.score(&counter, text.len(), row, &mut scores);
        let [of_column, of_row] = &scores;
        means[row] += of_row.iter().zip(&weights[row..]).map(|(score, weight)| score * weight).sum::<f64>();
        means[row + 1..]
            .iter_mut()
            .zip(&of_column[1..])
            .for_each(|(mean, score)| *mean += weights[row] * score);
    }
    texts.expand(&means)
}

/// The counts behind a score. Those of several sentences add up to the corpus's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistics {
    /// Per order: n-grams of the hypothesis, of the reference, and of both.
    counts: [[u64; 3]; ORDERS],
}

impl Statistics {
    /// The counts against the reference that gives the best score.
    pub fn new(hypothesis: &str, references: &[impl AsRef<str>]) -> Self {
        let hypothesis = symbols(hypothesis);
        let overlap = Overlap::new(&[&hypothesis], ORDERS);
        let mut counter = overlap.counter();
        let each = references.iter().map(|reference| {
            let reference = symbols(reference.as_ref());
            counter.count(&reference);
            let counts = std::array::from_fn(|order| {
                let [ours, theirs] =
                    [&hypothesis, &reference].map(|text| text.len().saturating_sub(order) as u64);
                // sacreBLEU counts no n-grams of an order that the reference lacks.
                [if theirs > 0 { ours } else { 0 }, theirs, counter.matches[order][0].into()]
            });
            Self { counts }
        });
        each.reduce(|best, next| if next.score() > best.score() { next } else { best }).unwrap_or_default()
    }

    /// chrF, from 0 to 100.
    pub fn score(&self) -> f64 {
        let (mut precisions, mut recalls, mut orders) = (0.0, 0.0, 0.0);
        for [ours, theirs, both] in self.counts.map(|counts| counts.map(|count| count as f64)) {
            if ours > 0.0 && theirs > 0.0 {
                (precisions, recalls, orders) =
                    (precisions + both / ours, recalls + both / theirs, orders + 1.0);
            }
        }
        f_score(precisions, recalls, orders)
    }
}

impl std::iter::Sum for Statistics {
    fn sum<I: Iterator<Item = Self>>(sentences: I) -> Self {
        let mut total = Self::default();
        for sentence in sentences {
            let counts = total.counts.as_flattened_mut().iter_mut().zip(sentence.counts.as_flattened());
            counts.for_each(|(total, count)| *total += count);
        }
        total
    }
}
