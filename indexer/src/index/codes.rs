//! Short codes: a vector's largest principal components, four bits each.

use cbdt_kernels::{NIBBLE_BLOCK, dot_f16};
use half::f16;

use crate::pca::principal_axes;

/// Codes get enough components to hold this share of the variance.
const VARIANCE_KEPT: f64 = 0.85;
/// The best spacing of 16 even levels for a normal distribution, in standard deviations.
const STEP: f32 = 0.335;
/// The code of a component's mean lies between levels 7 and 8.
const MIDDLE: f32 = 7.5;

/// The axes of one index, each of unit length or zero.
pub(super) fn fit_axes(sample: &[f32], dimension: usize) -> Vec<f32> {
    let axes = principal_axes(sample, dimension);
    // The first axis is mostly the mean, which tells no vector from another.
    let mut missing = VARIANCE_KEPT * axes[1..].iter().map(|axis| axis.energy).sum::<f64>();
    let needed = axes[1..].iter().take_while(|axis| {
        missing -= axis.energy;
        missing > 0.0
    });
    let rank = (needed.count() + 1).next_multiple_of(2 * NIBBLE_BLOCK);
    let mut rank = rank;
    if let Ok(r) = std::env::var("RANK") { rank = r.parse().unwrap(); }
    let mut flat: Vec<f32> = axes.into_iter().take(rank).flat_map(|axis| axis.direction).collect();
    flat.resize(rank * dimension, 0.0);
    flat
}

/// Rounds components to their 16 levels.
pub(super) struct Quantizer {
    means: Vec<f32>,
    pub steps: Vec<f32>,
}

impl Quantizer {
    pub fn fit(components: &[f32], rank: usize) -> Self {
        let (mut sums, mut squares) = (vec![0.0; rank], vec![0.0; rank]);
        for row in components.chunks(rank) {
            for ((sum, square), &value) in sums.iter_mut().zip(&mut squares).zip(row) {
                *sum += f64::from(value);
                *square += f64::from(value).powi(2);
            }
        }
        let count = (components.len() / rank) as f64;
        let deviation = |(sum, square): (&f64, &f64)| (square / count - (sum / count).powi(2)).max(0.0).sqrt();
        Self {
            means: sums.iter().map(|sum| (sum / count) as f32).collect(),
            steps: sums.iter().zip(&squares).map(|sums| STEP * deviation(sums) as f32).collect(),
        }
    }

    pub fn encode(&self, components: &[f32], code: &mut [u8]) {
        let level = |i: usize| (((components[i] - self.means[i]) / self.steps[i] + MIDDLE).round() as u8).min(15);
        for (index, byte) in code.iter_mut().enumerate() {
            let low = index + index / NIBBLE_BLOCK * NIBBLE_BLOCK;
            *byte = level(low) | level(low + NIBBLE_BLOCK) << 4;
        }
    }
}

/// A query in the form that multiplies with codes.
pub(super) struct CodedQuery {
    pub weights: Vec<i8>,
    /// A product times this is the similarity, up to a constant.
    pub unit: f32,
    /// The mean and standard deviation of the products with all nodes.
    pub mean: f32,
    pub deviation: f32,
}

impl CodedQuery {
    pub fn new(query: &[f32], axes: &[f16], steps: &[f32]) -> Self {
        let exact: Vec<f32> = axes.chunks(query.len()).zip(steps).map(|(axis, step)| dot_f16(axis, query) * step).collect();
        let unit = exact.iter().fold(f32::MIN_POSITIVE, |largest, weight| largest.max(weight.abs() / 127.0));
        let weights: Vec<i8> = exact.iter().map(|weight| (weight / unit).round() as i8).collect();
        let sum: i32 = weights.iter().map(|&weight| i32::from(weight)).sum();
        let squares: i32 = weights.iter().map(|&weight| i32::from(weight).pow(2)).sum();
        Self { weights, unit, mean: MIDDLE * sum as f32, deviation: (squares.max(1) as f32).sqrt() / STEP }
    }
}
