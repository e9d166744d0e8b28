//! The decoders. Each only combines scores that are computed elsewhere.

mod cases;

pub use cases::CaseBase;
use cbdt_indexer::Temperatures;
use rayon::prelude::*;

use crate::error::require;
use crate::{Error, Hypothesis, MAX_CANDIDATES, Metric, Result, Timings};

/// Scores that differ by less than this share of their size are equal but for rounding.
const ROUNDING: f64 = 1e-6;
/// A lower temperature would overflow the logits.
const MIN_TEMPERATURE: f32 = 1e-6;

/// A rule for choosing among candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decoder {
    /// The generator's log-probability
    Map,
    /// The mean utility against the other candidates, or against given pseudo-references
    Mbr,
    /// The rewards of similar hypotheses in the nearest cases
    Cbdt,
    /// The rewards of identical hypotheses in the nearest cases
    CbdtNaive,
    /// The sum of mbr and cbdt, each scaled from 0 to 1
    MbrCbdt,
    /// The utility against the true reference
    Oracle,
}

impl Decoder {
    /// Whether it needs a memory, and the sources to search it with.
    pub fn uses_memory(self) -> bool {
        matches!(self, Self::Cbdt | Self::CbdtNaive | Self::MbrCbdt)
    }

    /// The error for a `missing` input.
    pub fn needs(self, missing: &'static str) -> Error {
        Error::Needs { user: format!("the decoder {self}"), missing }
    }
}

impl std::fmt::Display for Decoder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(clap::ValueEnum::to_possible_value(self).unwrap_or_else(|| "".into()).get_name())
    }
}

/// One source with its candidates. What the decoder does not use may be left empty.
#[derive(Clone, Debug, Default)]
pub struct Sentence {
    /// The text to translate.
    pub source: String,
    /// At least one.
    pub candidates: Vec<String>,
    /// One per candidate, for [`Decoder::Map`].
    pub log_probs: Vec<f32>,
    /// The true reference for [`Decoder::Oracle`]; for MBR, pseudo-references in place of the candidates.
    pub references: Vec<String>,
}

impl Sentence {
    /// A source with what a [`Generator`](crate::Generator) made of it.
    pub fn generated(source: impl Into<String>, hypotheses: Vec<Hypothesis>) -> Self {
        let (candidates, log_probs) = hypotheses.into_iter().map(|made| (made.text, made.log_prob)).unzip();
        Self { source: source.into(), candidates, log_probs, references: Vec::new() }
    }
}

/// A decoder with its settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decoding {
    /// The rule.
    pub decoder: Decoder,
    /// The utility, and the rewards to use.
    pub metric: Metric,
    /// How many cases are retrieved.
    pub k: usize,
    /// τ_X and τ_Y.
    pub temperatures: Temperatures,
    /// The memory's share of a combined score, from 0 to 1. At 0.5 it is the plain sum.
    pub mix: f64,
}

impl Decoding {
    /// `decoder` with the paper's settings.
    pub fn new(decoder: Decoder) -> Self {
        Self { decoder, metric: Metric::Chrf, k: 256, temperatures: Temperatures::default(), mix: 0.5 }
    }

    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        require(self.k > 0, "k", "at least 1", self.k)?;
        for (name, value) in [("tau-x", self.temperatures.source), ("tau-y", self.temperatures.hypothesis)] {
            require(
                (MIN_TEMPERATURE..=f32::MAX).contains(&value),
                name,
                format!("at least {MIN_TEMPERATURE}"),
                value,
            )?;
        }
        require((0.0..=1.0).contains(&self.mix), "mix", "from 0 to 1", self.mix)
    }

    /// The score of every candidate of every sentence. Higher is better.
    pub fn scores(
        &self,
        sentences: &[Sentence],
        cases: Option<&CaseBase>,
        timings: &Timings,
    ) -> Result<Vec<Vec<f64>>> {
        self.check()?;
        sentences.iter().try_for_each(|sentence| self.check_sentence(sentence))?;
        let cases = || cases.ok_or_else(|| self.decoder.needs("a memory"));
        let mbr = || {
            timings
                .time("mbr", || sentences.par_iter().map(|sentence| self.mbr(sentence)).collect::<Vec<_>>())
        };
        Ok(match self.decoder {
            Decoder::Map => sentences
                .iter()
                .map(|sentence| sentence.log_probs.iter().map(|&p| p.into()).collect())
                .collect(),
            Decoder::Mbr | Decoder::Oracle => mbr(),
            Decoder::Cbdt => cases()?.cbdt(sentences, self, timings)?,
            Decoder::CbdtNaive => cases()?.cbdt_naive(sentences, self, timings)?,
            Decoder::MbrCbdt => {
                let cbdt = cases()?.cbdt(sentences, self, timings)?;
                mbr().iter().zip(&cbdt).map(|(mbr, cbdt)| self.mixed(mbr, cbdt)).collect()
            }
        })
    }

    fn check_sentence(&self, sentence: &Sentence) -> Result<()> {
        let (count, counts) = (sentence.candidates.len(), format!("from 1 to {MAX_CANDIDATES}"));
        require((1..=MAX_CANDIDATES).contains(&count), "the number of candidates", counts, count)?;
        match self.decoder {
            Decoder::Map if sentence.log_probs.len() != count => Err(self.decoder.needs("log-probabilities")),
            Decoder::Oracle if sentence.references.is_empty() => Err(self.decoder.needs("references")),
            _ => Ok(()),
        }
    }

    fn mbr(&self, sentence: &Sentence) -> Vec<f64> {
        match sentence.references.is_empty() {
            true => self.metric.consensus(&sentence.candidates),
            false => self.metric.expected(&sentence.candidates, &sentence.references),
        }
    }

    fn mixed(&self, mbr: &[f64], memory: &[f64]) -> Vec<f64> {
        min_max(mbr)
            .zip(min_max(memory))
            .map(|(mbr, memory)| 2.0 * ((1.0 - self.mix) * mbr + self.mix * memory))
            .collect()
    }
}

/// Scales scores to run from 0 to 1, or to 0 if they are all the same.
fn min_max(scores: &[f64]) -> impl Iterator<Item = f64> {
    let (low, high) =
        scores.iter().fold((f64::MAX, f64::MIN), |(low, high), &score| (low.min(score), high.max(score)));
    let is_flat = high - low <= ROUNDING * high.abs();
    scores.iter().map(move |score| if is_flat { 0.0 } else { (score - low) / (high - low) })
}

/// The candidates' indices, best score first. Ties go to the lowest index.
pub fn ranking(scores: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    // Adding zero turns -0 into 0, which it would otherwise sort below.
    order.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
    order
}
