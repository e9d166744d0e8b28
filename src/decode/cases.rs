//! A memory together with its encoder: texts in, cases out.

use std::sync::{Arc, Mutex, PoisonError};

use cbdt_indexer::{Memory, Neighbour, Search};
use foldhash::HashMap;

use crate::{Backend, Compute, Encoder, Precision, Result, Timings};

/// Exact decoding of a fast memory keeps up to this many bytes of vectors that it embedded again.
const EXACT_CACHE_BYTES: usize = 1 << 30;
/// Model-written sentences that have nothing in common, and about what LaBSE gives such pairs.
const UNRELATED: [&str; 4] = [
    "The ferry leaves at dawn.",
    "Add two eggs and stir well",
    "Who proved this theorem?",
    "Rents rose sharply last year.",
];
const USUAL_UNRELATED_COSINE: f32 = 0.25;

/// A memory that can be searched with texts.
pub struct CaseBase {
    memory: Arc<Memory>,
    encoder: Encoder,
    precision: Precision,
    /// Whether cases are scored on the encoder's device, and not by the tuned kernels.
    pub(super) scores_on_device: bool,
    /// Some encoders put all texts close together. This widens their distances to LaBSE's.
    stretch: f32,
    exact_vectors: Mutex<HashMap<String, Arc<[f32]>>>,
}

impl CaseBase {
    /// Loads the memory's encoder. `encoder` says where it is now, if it has moved; another is refused.
    pub fn new(memory: impl Into<Arc<Memory>>, encoder: Option<&str>, compute: &Compute) -> Result<Self> {
        let memory = memory.into();
        let encoder = Encoder::load_as(&memory.manifest().settings.encoder, encoder, compute)?;
        let vectors = encoder.embed(&UNRELATED)?;
        let (first, second) = vectors.split_at(vectors.len() / 2);
        let cosine = cbdt_kernels::dot(first, second) / (UNRELATED.len() / 2) as f32;
        let stretch = ((1.0 - USUAL_UNRELATED_COSINE) / (1.0 - cosine).max(0.01)).max(1.0);
        Ok(Self {
            memory,
            encoder,
            precision: compute.precision,
            scores_on_device: compute.backend != Backend::Tuned,
            stretch,
            exact_vectors: Mutex::default(),
        })
    }

    /// The memory.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Its encoder.
    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// For each source the `k` nearest cases, nearest first.
    pub fn search(
        &self,
        sources: &[impl AsRef<str> + Sync],
        k: usize,
        timings: &Timings,
    ) -> Result<Vec<Vec<Neighbour>>> {
        let vectors = timings.time("embed", || self.encoder.embed(sources))?;
        let queries: Vec<_> = vectors.chunks(self.encoder.dimension()).collect();
        let how = Search::from(self.precision);
        let search = |k| timings.time("search", || self.memory.index().search_batch(&queries, k, how));
        if !self.embeds_again() {
            return Ok(search(k)?);
        }
        // The stored vectors are approximate, so take more cases than needed and rank them again.
        let mut found = search(k.saturating_mul(2).saturating_add(32))?;
        for (cases, query) in found.iter_mut().zip(&queries) {
            let texts = cases
                .iter()
                .map(|case| self.memory.case(case.id)?.source())
                .collect::<Result<Vec<_>, _>>()?;
            for (case, vector) in cases.iter_mut().zip(timings.time("embed", || self.exact_vectors(&texts))?)
            {
                case.similarity = cbdt_kernels::dot(query, &vector);
            }
            Neighbour::keep_best(cases, k);
        }
        Ok(found)
    }

    /// From 0 for a case at LaBSE's cosine `floor` or below, to 1 for one with the very source.
    pub(crate) fn nearness(&self, case: &Neighbour, floor: f32) -> f32 {
        (1.0 - self.stretch * (1.0 - case.similarity) / (1.0 - floor)).clamp(0.0, 1.0)
    }

    /// Whether the stored vectors are too coarse for the precision asked for.
    pub(super) fn embeds_again(&self) -> bool {
        self.precision == Precision::Exact && self.memory.manifest().settings.precision != Precision::Exact
    }

    /// Embeds stored texts, remembering them because neighbouring sentences retrieve the same cases.
    pub(super) fn exact_vectors(&self, texts: &[&str]) -> Result<Vec<Arc<[f32]>>> {
        // Taken out of the lock, which must not be held while the thread pool works.
        let lock = || self.exact_vectors.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut known, dimension) = (std::mem::take(&mut *lock()), self.encoder.dimension());
        let new: Vec<_> = texts.iter().filter(|&&text| !known.contains_key(text)).collect();
        let vectors = self.encoder.embed(&new)?;
        known.extend(new.iter().map(|text| text.to_string()).zip(vectors.chunks(dimension).map(Arc::from)));
        let found = texts.iter().map(|&text| known[text].clone()).collect();
        if known.len() * dimension * size_of::<f32>() <= EXACT_CACHE_BYTES {
            *lock() = known;
        }
        Ok(found)
    }
}
