//! Combines MBR's scores with the memory's.

use super::{Decoding, Mixing};

/// Scores that differ by less than this share of their size are equal but for rounding.
const ROUNDING: f64 = 1e-6;
/// With adaptive mixing, the memory has no say unless its nearest case is nearer than this.
pub(super) const DISTANT: f32 = 0.5;

/// The lowest of some scores, and how far above it the highest is.
#[derive(Clone, Copy)]
struct Range {
    low: f64,
    width: f64,
}

impl Range {
    fn of(scores: &[f64]) -> Self {
        let (low, high) =
            scores.iter().fold((f64::MAX, f64::MIN), |(low, high), &score| (low.min(score), high.max(score)));
        Self { low, width: if high - low <= ROUNDING * high.abs() { 0.0 } else { high - low } }
    }

    /// From 0 to 1, or 0 if all scores are the same.
    fn scale(self, score: f64) -> f64 {
        if self.width == 0.0 { 0.0 } else { (score - self.low) / self.width }
    }
}

impl Decoding {
    /// The scores of a decoder that uses a memory, and the memory's share of them. `nearness` is
    /// [`Evidence::nearness`](super::Evidence::nearness).
    pub(crate) fn combine(&self, mbr: &[f64], memory: &[f64], nearness: f32) -> (Vec<f64>, f64) {
        if !self.decoder.is_combined() {
            return (memory.to_vec(), 1.0);
        }
        let (of_mbr, of_memory) = (Range::of(mbr), Range::of(memory));
        let share = match self.mixing {
            Mixing::Fixed => self.mix,
            Mixing::Adaptive => {
                // Scaling from 0 to 1 would blow up differences that are only noise; this undoes it.
                let own = self.mix * f64::from(nearness) * of_memory.width;
                if own > 0.0 { own / (own + (1.0 - self.mix) * of_mbr.width) } else { 0.0 }
            }
        };
        let mixed =
            |(&mbr, &memory)| 2.0 * ((1.0 - share) * of_mbr.scale(mbr) + share * of_memory.scale(memory));
        (mbr.iter().zip(memory).map(mixed).collect(), share)
    }
}
