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
    /// Bytes per stored hypothesis.
    width: usize,
}

fn unit_vectors(vectors: &[f32], dimension: usize) -> Result<Vec<f32>> {
    let mut units = Vec::with_capacity(vectors.len());
    for (row, vector) in vectors.chunks(dimension).enumerate() {
        units.extend(unit_vector(vector, dimension, row)?);
    }
    Ok(units)
}

impl Scorer {
    /// For the stored vectors of `memory`. `candidates` holds one vector after another.
    pub fn new(memory: &Memory, candidates: &[f32]) -> Result<Self> {
        let dimension = memory.index().dimension();
        match memory.manifest().settings.hypothesis_vectors {
            VectorEncoding::None => Err(Error::Lacks { what: "hypothesis vectors".into() }),
            VectorEncoding::F32 => Self::for_vectors(candidates, dimension),
            VectorEncoding::Codes => {
                let basis = memory.basis()?;
                let components = basis.project(&unit_vectors(candidates, dimension)?);
                let matrix = Candidates::Codes(Int8Matrix::new(&components, basis.rank(), None));
                Ok(Self { candidates: matrix, width: basis.code_bytes() })
            }
        }
    }

    /// For f32 vectors that the caller brings to [`Self::similarities_from`].
    pub fn for_vectors(candidates: &[f32], dimension: usize) -> Result<Self> {
        let matrix = FloatMatrix::new(&unit_vectors(candidates, dimension)?, dimension, None);
        Ok(Self { candidates: Candidates::Vectors(matrix), width: 4 * dimension })
    }

    /// A row for each hypothesis of `case`, of its cosines with the candidates. Those from codes are
    /// off by one amount per candidate, which [`Case::values`] ignores.
    pub fn similarities(&self, case: &Case) -> Result<Vec<f32>> {
        self.similarities_from(case, case.vector_bytes(self.width)?)
    }

    /// [`Self::similarities`] with other `vectors` for the case's hypotheses, in this scorer's encoding.
    pub fn similarities_from<T: bytemuck::Pod>(&self, case: &Case, vectors: &[T]) -> Result<Vec<f32>> {
        let (bytes, count): (&[u8], _) = (bytemuck::cast_slice(vectors), case.counts().len());
        let similarities = match &self.candidates {
            _ if bytes.len() != count * self.width => {
                return Err(case.damaged("its vectors do not fit its hypotheses"));
            }
            _ if count == 0 => Vec::new(),
            Candidates::Vectors(matrix) => matrix.multiply(case.aligned(bytes)?),
            Candidates::Codes(matrix) => {
                case.split_codes(bytes).map(|(steps, codes)| matrix.multiply_codes(codes, steps))?
            }
        };
        // A bad vector spoils its whole row.
        let firsts = similarities.iter().step_by((similarities.len() / count.max(1)).max(1));
        case.finite(firsts).map(|()| similarities)
    }
}

/// One case's hypotheses' vectors, as they are stored.
pub enum StoredVectors<'a> {
    /// Unit vectors, one after another.
    Floats(&'a [f32]),
    /// Rows of bytes, each of which stands for `byte × scale + offset` along one axis of the
    /// [`Basis`](super::Basis). A row may be padded past the basis's rank.
    Codes {
        /// Each row's scale and offset.
        steps: &'a [[f32; 2]],
        /// The rows.
        bytes: &'a [u8],
    },
}

impl<'a> Case<'a> {
    /// The vectors, for scoring on another device.
    pub fn stored_vectors(&self) -> Result<StoredVectors<'a>> {
        match self.memory.manifest.settings.hypothesis_vectors {
            VectorEncoding::None => Err(Error::Lacks { what: "hypothesis vectors".into() }),
            VectorEncoding::F32 => {
                self.aligned(self.vector_bytes(4 * self.memory.index.dimension())?).map(StoredVectors::Floats)
            }
            VectorEncoding::Codes => {
                let (steps, bytes) =
                    self.split_codes(self.vector_bytes(self.memory.basis()?.code_bytes())?)?;
                Ok(StoredVectors::Codes { steps: bytemuck::cast_slice(steps), bytes })
            }
        }
    }

    fn aligned<'b, T: bytemuck::Pod>(&self, bytes: &'b [u8]) -> Result<&'b [T]> {
        bytemuck::try_cast_slice(bytes).map_err(|_| self.damaged("its vectors are misaligned"))
    }

    /// Each hypothesis's scale and offset, and then each one's bytes.
    fn split_codes<'b>(&self, all: &'b [u8]) -> Result<(&'b [Quantization], &'b [u8])> {
        let (steps, bytes) = all.split_at(self.counts().len() * size_of::<Quantization>());
        Ok((self.aligned(steps)?, bytes))
    }

    /// Each candidate's value in this case, `Σ_j v(h, j) · reward(j)`, from a row of `similarities`
    /// per hypothesis. There are none if the case has no hypotheses.
    pub fn values(&self, similarities: &[f32], metric: &str, temperature: f32) -> Result<Vec<f32>> {
        self.values_with_counts(self.counts(), similarities, metric, temperature)
    }

    /// [`Self::values`] as if the hypotheses had been drawn `counts` times each.
    ///
    /// # Panics
    /// If `counts` or `similarities` does not fit the hypotheses.
    pub fn values_with_counts(
        &self,
        counts: &[u32],
        similarities: &[f32],
        metric: &str,
        temperature: f32,
    ) -> Result<Vec<f32>> {
        let mut values = vec![0.0; similarities.len() / counts.len().max(1)];
        soft_column_means(similarities, 1.0 / temperature, counts, self.rewards(metric)?, &mut values);
        self.finite(values.iter()).map(|()| values)
    }

    fn finite<'v>(&self, values: impl Iterator<Item = &'v f32>) -> Result<()> {
        match values.fold(true, |all, value| all & value.is_finite()) {
            true => Ok(()),
            false => Err(self.damaged("a vector, count or reward is not a usable number")),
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
        let scorer = Scorer::new(self, candidates)?;
        let weights = case_weights(cases, temperatures.source);
        weighted_sum(&weights, candidates.len() / self.index().dimension(), |number| {
            let case = self.case(cases[number].id)?;
            case.values(&scorer.similarities(&case)?, metric, temperatures.hypothesis)
        })
    }
}
