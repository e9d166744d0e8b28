//! A memory together with its encoder: texts in, cases and case-based scores out.

use std::sync::{Arc, Mutex, PoisonError};

use cbdt_indexer::{Memory, Neighbour, Scorer, Search, VectorEncoding, case_weights, weighted_sum};
use foldhash::HashMap;
use rayon::prelude::*;

use super::{Decoding, Sentence};
use crate::distinct::Distinct;
use crate::{Compute, Encoder, Error, Precision, Result, Timings};

/// Exact decoding of a fast memory keeps up to this many bytes of vectors that it embedded again.
const EXACT_CACHE_BYTES: usize = 1 << 30;

/// A memory that can be searched with texts.
pub struct CaseBase {
    memory: Memory,
    encoder: Encoder,
    precision: Precision,
    exact_vectors: Mutex<HashMap<String, Arc<[f32]>>>,
}

impl CaseBase {
    /// Loads the memory's encoder. `encoder` says where it is now, if it has moved; another is refused.
    pub fn new(memory: Memory, encoder: Option<&str>, compute: &Compute) -> Result<Self> {
        let encoder = Encoder::load_as(&memory.manifest().settings.encoder, encoder, compute)?;
        Ok(Self { memory, encoder, precision: compute.precision, exact_vectors: Mutex::default() })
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
        let how = if self.precision == Precision::Exact { Search::Exhaustive } else { Search::Auto };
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

    pub(super) fn cbdt(
        &self,
        sentences: &[Sentence],
        decoding: &Decoding,
        timings: &Timings,
    ) -> Result<Vec<Vec<f64>>> {
        let found = self.nearest(sentences, decoding, timings)?;
        let distinct: Vec<_> = sentences.iter().map(|sentence| Distinct::of(&sentence.candidates)).collect();
        let texts: Vec<_> = distinct.iter().map(|candidates| candidates.items.clone()).collect();
        let vectors = timings.time("embed", || self.encoder.embed_groups(&texts))?;
        let score = |((candidates, own), cases): ((&Distinct<_>, &Vec<_>), &Vec<_>)| {
            let scores = match self.embeds_again() {
                true => self.cbdt_from_texts(cases, own, decoding)?,
                false => {
                    self.memory.cbdt_scores(cases, own, decoding.metric.name(), decoding.temperatures)?
                }
            };
            Ok(candidates.expand(&scores))
        };
        timings.time("cbdt", || distinct.iter().zip(&vectors).zip(&found).map(score).collect())
    }

    pub(super) fn cbdt_naive(
        &self,
        sentences: &[Sentence],
        decoding: &Decoding,
        timings: &Timings,
    ) -> Result<Vec<Vec<f64>>> {
        let found = self.nearest(sentences, decoding, timings)?;
        let score = |(sentence, cases): (&Sentence, &Vec<Neighbour>)| {
            let mut totals: HashMap<&str, f64> =
                sentence.candidates.iter().map(|text| (text.as_str(), 0.0)).collect();
            for neighbour in cases {
                let case = self.memory.case(neighbour.id)?;
                let weighted = case.counts().iter().zip(case.rewards(decoding.metric.name())?);
                for (text, (&count, &reward)) in case.hypotheses()?.into_iter().zip(weighted) {
                    if let Some(total) = totals.get_mut(text) {
                        *total +=
                            f64::from(neighbour.similarity.max(0.0)) * f64::from(count) * f64::from(reward);
                    }
                }
            }
            Ok(sentence.candidates.iter().map(|text| totals[text.as_str()]).collect())
        };
        timings.time("cbdt", || sentences.par_iter().zip(&found).map(score).collect())
    }

    fn nearest(
        &self,
        sentences: &[Sentence],
        decoding: &Decoding,
        timings: &Timings,
    ) -> Result<Vec<Vec<Neighbour>>> {
        let sources: Vec<_> = sentences.iter().map(|sentence| &sentence.source).collect();
        self.search(&sources, decoding.k, timings)
    }

    fn embeds_again(&self) -> bool {
        self.precision == Precision::Exact && self.memory.manifest().settings.precision != Precision::Exact
    }

    fn cbdt_from_texts(
        &self,
        cases: &[Neighbour],
        candidates: &[f32],
        decoding: &Decoding,
    ) -> Result<Vec<f64>> {
        if self.memory.manifest().settings.hypothesis_vectors == VectorEncoding::None {
            return Err(decoding.decoder.needs("a memory with hypothesis vectors"));
        }
        let dimension = self.encoder.dimension();
        let scorer = Scorer::for_vectors(candidates, dimension, decoding.temperatures.hypothesis)?;
        let weights = case_weights(cases, decoding.temperatures.source);
        let stored = cases.iter().map(|case| self.memory.case(case.id)).collect::<Result<Vec<_>, _>>()?;
        let texts = stored.iter().map(|case| case.hypotheses()).collect::<Result<Vec<_>, _>>()?;
        let mut vectors = self.exact_vectors(&texts.concat())?.into_iter();
        let vectors: Vec<Vec<_>> =
            texts.iter().map(|texts| vectors.by_ref().take(texts.len()).collect()).collect();
        let values =
            |case: usize| scorer.values_from(&stored[case], decoding.metric.name(), &vectors[case].concat());
        weighted_sum(&weights, candidates.len() / dimension, values).map_err(Error::from)
    }

    /// Embeds stored texts, remembering them because neighbouring sentences retrieve the same cases.
    fn exact_vectors(&self, texts: &[&str]) -> Result<Vec<Arc<[f32]>>> {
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
