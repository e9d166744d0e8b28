//! CBDT scores from stored vectors in candle's own terms, so that they can run on a GPU.

use candle_core::{DType, Tensor};
use cbdt_indexer::{Case, StoredVectors};

use super::CaseBase;
use crate::{Error, Neighbour, Result};

/// Cases are scored in groups of about this many similarities.
const GROUP_SIMILARITIES: usize = 1 << 23;

/// The hypotheses of some cases, each case padded to the same number.
#[derive(Default)]
struct Padded {
    floats: Vec<f32>,
    steps: Vec<[f32; 2]>,
    bytes: Vec<u8>,
    log_counts: Vec<f32>,
    /// Times the case's weight.
    rewards: Vec<f32>,
}

fn pad<T: Clone>(list: &mut Vec<T>, values: &[T], length: usize, filler: T) {
    list.extend_from_slice(values);
    list.resize(list.len() + length - values.len(), filler);
}

impl Padded {
    fn push(&mut self, case: &Case, weight: f64, metric: &str, height: usize) -> Result<()> {
        let count = case.counts().len();
        match case.stored_vectors()? {
            StoredVectors::Floats(floats) => {
                pad(&mut self.floats, floats, floats.len() / count * height, 0.0)
            }
            StoredVectors::Codes { steps, bytes } => {
                pad(&mut self.steps, steps, height, [0.0; 2]);
                pad(&mut self.bytes, bytes, bytes.len() / count * height, 0);
            }
        }
        let log_counts = Vec::from_iter(case.counts().iter().map(|&count| (count as f32).ln()));
        let rewards = Vec::from_iter(case.rewards(metric)?.iter().map(|reward| reward * weight as f32));
        pad(&mut self.log_counts, &log_counts, height, f32::NEG_INFINITY);
        pad(&mut self.rewards, &rewards, height, 0.0);
        Ok(())
    }

    /// Each row of `candidates` has been divided by τ_Y.
    fn scores(self, candidates: &Tensor, height: usize) -> candle_core::Result<Tensor> {
        let ((count, rank), rows, device) = (candidates.dims2()?, self.rewards.len(), candidates.device());
        let vectors = if self.bytes.is_empty() {
            Tensor::from_vec(self.floats, (rows, rank), device)?
        } else {
            let steps = Tensor::from_slice(self.steps.as_flattened(), (rows, 2), device)?;
            let codes = Tensor::from_vec(self.bytes, (rows, ()), device)?.narrow(1, 0, rank)?;
            let scaled = codes.to_dtype(DType::F32)?.broadcast_mul(&steps.narrow(1, 0, 1)?)?;
            scaled.broadcast_add(&steps.narrow(1, 1, 1)?)?
        };
        let log_counts = Tensor::from_vec(self.log_counts, (1, rows), device)?;
        let logits = candidates.matmul(&vectors.t()?)?.broadcast_add(&log_counts)?;
        let shares = candle_nn::ops::softmax_last_dim(&logits.reshape(((), height))?)?;
        shares.reshape((count, rows))?.matmul(&Tensor::from_vec(self.rewards, (rows, 1), device)?)
    }
}

impl CaseBase {
    /// `Σ_c weight(c) · Σ_j v(h, j) · reward(j)` for each of the unit vectors `candidates`.
    pub(super) fn device_scores(
        &self,
        candidates: &[f32],
        (cases, weights): (&[Neighbour], &[f64]),
        metric: &str,
        temperature: f32,
    ) -> Result<Vec<f64>> {
        let (memory, count) = (self.memory(), candidates.len() / self.encoder().dimension());
        let components = match memory.manifest().basis {
            Some(_) => memory.basis()?.project(candidates),
            None => candidates.to_vec(),
        };
        let candidates =
            (Tensor::from_vec(components, (count, ()), self.encoder().device())? / f64::from(temperature))?;
        let cases = cases.iter().zip(weights).map(|(case, &weight)| Ok((memory.case(case.id)?, weight)));
        let mut cases = cases.collect::<Result<Vec<_>>>()?;
        cases.retain(|(case, _)| !case.counts().is_empty());
        // Cases of like size go together, which leaves little padding.
        cases.sort_by_key(|(case, _)| std::cmp::Reverse(case.counts().len()));

        let (mut sums, mut rest) = (Tensor::zeros((count, 1), DType::F32, candidates.device())?, &cases[..]);
        while let Some(height) = rest.first().map(|(case, _)| case.counts().len()) {
            let (group, mut padded);
            (group, rest) = rest.split_at(GROUP_SIMILARITIES.div_ceil(count * height).min(rest.len()));
            padded = Padded::default();
            group.iter().try_for_each(|(case, weight)| padded.push(case, *weight, metric, height))?;
            sums = (sums + padded.scores(&candidates, height)?)?;
        }
        let sums: Vec<f32> = sums.flatten_all()?.to_vec1()?;
        if !sums.iter().all(|sum| sum.is_finite()) {
            return Err(Error::Needs {
                user: "cbdt".into(),
                missing: "an undamaged memory; run cbdt verify",
            });
        }
        Ok(sums.into_iter().map(f64::from).collect())
    }
}
