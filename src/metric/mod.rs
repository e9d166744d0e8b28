//! How good a translation is, given a reference.

mod chrf;
mod overlap;

use rayon::prelude::*;

/// A reference-based metric, as a reward, an MBR utility or a corpus score. Higher is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Metric {
    /// Character n-gram F-score, as sacreBLEU's default
    #[default]
    Chrf,
}

impl Metric {
    /// Its name on the command line and in a memory.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chrf => "chrf",
        }
    }

    /// The score of every hypothesis against every reference, one row per hypothesis.
    pub fn pairwise(self, hypotheses: &[impl AsRef<str>], references: &[impl AsRef<str>]) -> Vec<Vec<f64>> {
        match self {
            Self::Chrf => chrf::pairwise(hypotheses, references),
        }
    }

    /// Each hypothesis's mean score against `references`, of which there is at least one.
    pub fn expected(self, hypotheses: &[impl AsRef<str>], references: &[impl AsRef<str>]) -> Vec<f64> {
        match self {
            Self::Chrf => chrf::expected(hypotheses, references),
        }
    }

    /// Each candidate's mean score against all candidates, itself included.
    pub fn consensus(self, candidates: &[impl AsRef<str>]) -> Vec<f64> {
        match self {
            Self::Chrf => chrf::consensus(candidates),
        }
    }

    /// The score of a whole output. `references` holds each sentence's references.
    pub fn corpus(self, hypotheses: &[String], references: &[Vec<String>]) -> f64 {
        let sentences = hypotheses.par_iter().zip(references);
        match self {
            Self::Chrf => sentences
                .map(|(text, references)| chrf::Statistics::new(text, references))
                .sum::<chrf::Statistics>()
                .score(),
        }
    }
}
