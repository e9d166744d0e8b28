//! A file of sources with the means to translate it, for the commands that generate.

use anyhow::Result;

use super::output::warn;
use crate::input::TextFile;
use crate::options::{GenerationOptions, Proposer};
use crate::{CaseBase, Compute, Error, Hypothesis, Memory, Sentence, Strategy, Timings};

/// The flags that mean nothing when candidates are given.
pub const GENERATING: [&str; 9] = [
    "generator",
    "method",
    "beam_size",
    "max_length",
    "source_lang",
    "target_lang",
    "epsilon",
    "seed",
    "RewardOptions",
];

pub struct Job {
    pub proposer: Proposer,
    sources: Vec<String>,
}

/// Names the line of `file` if `error` is about a source's length.
pub fn in_file(error: Error, file: &TextFile) -> Error {
    let Error::SourceTooLong { index, tokens, limit } = error else { return error };
    Error::line(file.path(), index + 1)(format!(
        "it has {tokens} tokens, and the generator takes at most {limit}; split it"
    ))
}

impl Job {
    /// Loads the generator, and refuses any source that is too long for it.
    pub fn new(
        mut file: TextFile,
        (options, strategy): (&GenerationOptions, Strategy),
        memory: Option<&Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Self> {
        let proposer = options.load(Some(file.line_count()), strategy, memory, compute, timings)?;
        let sources = file.read()?;
        warn(proposer.check(&sources).map_err(|error| in_file(error, &file))?);
        Ok(Self { proposer, sources })
    }

    /// [`Proposer::run`], then its warnings.
    pub fn run(
        &self,
        cases: Option<&CaseBase>,
        timings: &Timings,
        consume: impl FnMut(usize, &[String], Vec<Vec<Hypothesis>>) -> Result<()>,
    ) -> Result<()> {
        self.proposer.run(&self.sources, cases, timings, consume)?;
        warn(self.proposer.generator().take_warnings());
        Ok(())
    }

    /// All sources with their hypotheses.
    pub fn sentences(&self, cases: Option<&CaseBase>, timings: &Timings) -> Result<Vec<Sentence>> {
        let mut all = Vec::new();
        self.run(cases, timings, |_, sources, hypotheses| {
            all.extend(Sentence::all_generated(sources, hypotheses));
            Ok(())
        })?;
        Ok(all)
    }
}
