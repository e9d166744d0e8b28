//! CBDT scores from vectors: `Σ_c w(c) · Σ_j v(h, j) · reward(j)`.

use cbdt_kernels::{FloatMatrix, Int8Matrix, Quantization, soft_column_means};
use rayon::prelude::*;

use super::{Case, Memory, VectorEncoding};
use crate::index::unit_vector;
use crate::{Error, Neighbour, Result};

/// Cases per task. Sums are taken in these groups whatever the number of threads.
const TASK_CASES: usize = 8;

/// The softmax temperatures. Both are positive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Temperatures {
    /// τ_X, over the cases' similarities to the source.
    pub source: f32,
    /// τ_Y, over one case's hypotheses' similarities to a candidate.
    pub hypothesis: f32,
}

impl Default for Temperatures {
    fn default() -> Self {
        Self { source: 0.1, hypothesis: 0.01 }
    }
}

/// `w`: the softmax of the cases' similarities.
pub fn case_weights(cases: &[Neighbour], temperature: f32) -> Vec<f64> {
    let best = cases.iter().map(|case| case.similarity).fold(f32::MIN, f32::max);
    let weights = cases.iter().map(|case| (f64::from(case.similarity - best) / f64::from(temperature)).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

/// For each of `candidates` candidates, the sum over the cases of `weights[case] × values(case)`.
pub fn weighted_sum<E: Send>(
    weights: &[f64],
    candidates: usize,
    values: impl Fn(usize) -> Result<Vec<f32>, E> + Sync,
) -> Result<Vec<f64>, E> {
    let task = |(task, weights): (usize, &[f64])| {
        let mut sums = vec![0.0; candidates];
        for (case, weight) in (task * TASK_CASES..).zip(weights) {
            sums.iter_mut().zip(values(case)?).for_each(|(sum, value)| *sum += weight * f64::from(value));
        }
        Ok(sums)
    };
    let parts: Vec<Vec<f64>> =
        weights.par_chunks(TASK_CASES).enumerate().map(task).collect::<Result<_, E>>()?;
    Ok((0..candidates).map(|candidate| parts.iter().map(|part| part[candidate]).sum()).collect())
}

enum Candidates {
    Vectors(FloatMatrix),
    Codes(Int8Matrix),
}

/// Candidates, prepared for comparison with the hypotheses of many cases.
pub struct Scorer {
    candidates: Candidates,
    count: usize,
    /// Bytes per stored hypothesis.
    width: usize,
}

/// `vectors` at unit length, divided by `temperature`.
fn scaled(vectors: &[f32], dimension: usize, temperature: f32) -> Result<Vec<f32>> {
    let mut scaled = Vec::with_capacity(vectors.len());
    for (row, vector) in vectors.chunks(dimension).enumerate() {
        scaled.extend(unit_vector(vector, dimension, row)?.into_iter().map(|value| value / temperature));
    }
    Ok(scaled)
}

impl Scorer {
    /// For the stored vectors of `memory`. `candidates` holds one vector after another.
    pub fn new(memory: &Memory, candidates: &[f32], temperature: f32) -> Result<Self> {
        let dimension = memory.index().dimension();
        match memory.manifest().settings.hypothesis_vectors {
            VectorEncoding::None => Err(Error::Lacks { what: "hypothesis vectors".into() }),
            VectorEncoding::F32 => Self::for_vectors(candidates, dimension, temperature),
            VectorEncoding::Codes => {
                let basis = memory.basis()?;
                let components = basis.project(&scaled(candidates, dimension, temperature)?);
                let matrix = Candidates::Codes(Int8Matrix::new(&components, basis.rank(), None));
                Ok(Self {
                    candidates: matrix,
                    count: candidates.len() / dimension,
                    width: basis.code_bytes(),
                })
            }
        }
    }

    /// For f32 vectors that the caller brings to [`Self::values_from`].
    pub fn for_vectors(candidates: &[f32], dimension: usize, temperature: f32) -> Result<Self> {
        let matrix = FloatMatrix::new(&scaled(candidates, dimension, temperature)?, dimension, None);
        Ok(Self {
            candidates: Candidates::Vectors(matrix),
            count: candidates.len() / dimension,
            width: 4 * dimension,
        })
    }

    /// Each candidate's value in one case: `Σ_j v(h, j) · reward(j)`, or 0 if it has no hypotheses.
    pub fn values(&self, case: &Case, metric: &str) -> Result<Vec<f32>> {
        self.values_from(case, metric, case.vector_bytes(self.width)?)
    }

    /// [`Self::values`] with other `vectors` for the case's hypotheses, in this scorer's encoding.
    pub fn values_from<T: bytemuck::Pod>(
        &self,
        case: &Case,
        metric: &str,
        vectors: &[T],
    ) -> Result<Vec<f32>> {
        let (bytes, counts): (&[u8], _) = (bytemuck::cast_slice(vectors), case.counts());
        let mut values = vec![0.0; self.count];
        if counts.is_empty() || values.is_empty() {
            return Ok(values);
        }
        let misfit = || case.damaged("its vectors do not fit its hypotheses");
        let logits = match &self.candidates {
            _ if bytes.len() != counts.len() * self.width => return Err(misfit()),
            Candidates::Vectors(matrix) => {
                matrix.multiply(bytemuck::try_cast_slice(bytes).map_err(|_| misfit())?)
            }
            Candidates::Codes(matrix) => {
                let (steps, codes) = bytes.split_at(counts.len() * size_of::<Quantization>());
                matrix.multiply_codes(codes, bytemuck::try_cast_slice(steps).map_err(|_| misfit())?)
            }
        };
        soft_column_means(&logits, counts, case.rewards(metric)?, &mut values);
        match values.iter().fold(true, |all, value| all & value.is_finite()) {
            true => Ok(values),
            false => Err(case.damaged("a vector, count or reward is not a usable number")),
        }
    }
}

impl Memory {
    /// The CBDT score of each candidate, in the units of `metric`, from the retrieved `cases`.
    /// `candidates` holds one vector after another.
    pub fn cbdt_scores(
        &self,
        cases: &[Neighbour],
        candidates: &[f32],
        metric: &str,
        temperatures: Temperatures,
    ) -> Result<Vec<f64>> {
        let scorer = Scorer::new(self, candidates, temperatures.hypothesis)?;
        let weights = case_weights(cases, temperatures.source);
        weighted_sum(&weights, scorer.count, |case| scorer.values(&self.case(cases[case].id)?, metric))
    }
}
