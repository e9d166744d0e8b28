//! The named choices of a decoding.

use std::fmt::{self, Display, Formatter};

use clap::ValueEnum;

use crate::Error;

/// A rule for choosing among candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Decoder {
    /// The generator's log-probability
    Map,
    /// A quality estimate from the source alone: CometKiwi
    Rerank,
    /// The mean utility against the other candidates, or against given pseudo-references
    Mbr,
    /// The utility against the mean of those references, which approximates mbr in linear time
    #[value(alias = "aggregate_mbr")]
    AggregateMbr,
    /// The rewards of similar hypotheses in the nearest cases
    Cbdt,
    /// The rewards of identical hypotheses in the nearest cases
    CbdtNaive,
    /// mbr and cbdt together
    MbrCbdt,
    /// The utility against the nearest cases' references
    Tm,
    /// mbr and tm together
    MbrTm,
    /// The utility against the true reference
    Oracle,
}

impl Decoder {
    /// Whether it needs a memory, and the sources to search it with.
    pub fn uses_memory(self) -> bool {
        self.uses_hypotheses() || self.without_mbr() == Self::Tm
    }

    /// Whether that memory must have hypotheses.
    pub fn uses_hypotheses(self) -> bool {
        self.uses_similarity() || self == Self::CbdtNaive
    }

    /// Whether a [`Similarity`] and τ_Y matter to it.
    pub fn uses_similarity(self) -> bool {
        self.without_mbr() == Self::Cbdt
    }

    /// Whether it computes its metric, and does not only read stored rewards or probabilities.
    pub fn runs_metric(self) -> bool {
        !matches!(self, Self::Map | Self::Cbdt | Self::CbdtNaive)
    }

    /// The memory's half of a combined decoder. Any other is returned as it is.
    pub fn without_mbr(self) -> Self {
        match self {
            Self::MbrCbdt => Self::Cbdt,
            Self::MbrTm => Self::Tm,
            other => other,
        }
    }

    /// Whether it adds MBR's score to the memory's.
    pub fn is_combined(self) -> bool {
        self != self.without_mbr()
    }

    /// The error for a `missing` input.
    pub fn needs(self, missing: &'static str) -> Error {
        Error::Needs { user: format!("the decoder {self}"), missing }
    }
}

/// How CBDT compares a candidate with a stored hypothesis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, ValueEnum)]
pub enum Similarity {
    /// The cosine of their vectors, as in the paper
    #[default]
    Embedding,
    /// chrF ÷ 100, which needs no vectors
    Chrf,
}

/// How a combined decoder weighs the memory's score against MBR's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mixing {
    /// Both are scaled from 0 to 1, and the memory always has its share, as in the paper
    Fixed,
    /// The memory's share shrinks where its cases are distant or hardly tell the candidates apart
    Adaptive,
}

/// Displays a choice by its name on the command line.
macro_rules! display_names {
    ($($choice:ty),*) => {$(
        impl Display for $choice {
            fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
                formatter.pad(self.to_possible_value().unwrap_or_else(|| "".into()).get_name())
            }
        }
    )*};
}

display_names!(Decoder, Similarity, Mixing);
