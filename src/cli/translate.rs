//! `cbdt translate`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::flags::{MemoryFlags, OutputFlags};
use super::job::Job;
use super::selection::SelectionFlags;
use crate::input::TextFile;
use crate::options::{ComputeOptions, GenerationOptions};
use crate::{Sentence, Timings};

/// Generate N candidates for each source and choose the best
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt translate dev.en --memory memory -o dev.out")]
pub struct Translate {
    /// The sources, one a line [default: standard input]
    sources: Option<PathBuf>,
    /// Candidates per source [default: 1024, or the beam size]
    #[arg(short)]
    n: Option<usize>,
    #[command(flatten)]
    memory: MemoryFlags,
    #[command(flatten)]
    generation: GenerationOptions,
    #[command(flatten)]
    decoding: SelectionFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl Translate {
    pub fn run(mut self, timings: &Timings) -> Result<()> {
        let settings = self.decoding.settings.read()?;
        self.generation.reward.fill_from(&settings);
        let (strategy, compute) = (self.generation.strategy(self.n)?, self.compute.compute());
        let (sources, memory) = (TextFile::open(self.sources.as_deref())?, self.memory.open()?);
        let inputs = self.generation.reward.inputs_with(&[&self.sources, &self.memory.memory]);
        let selection = self.decoding.prepare(
            &settings,
            (sources.line_count(), strategy.count()),
            memory.as_ref(),
            &self.output,
            &inputs,
        )?;
        let job = Job::new(sources, (&self.generation, strategy), memory.as_ref(), &compute, timings)?;
        let is_searched = selection.decoding.decoder.uses_memory() || self.generation.reward.memory_words;
        let model =
            self.decoding.settings.model_for(&selection.decoding, memory.as_ref(), &compute, timings)?;
        let cases = self.memory.load(memory.filter(|_| is_searched), &compute, timings)?;
        selection.run(model.as_ref(), cases.as_ref(), timings, |select| {
            job.run(cases.as_ref(), timings, |first, sources, hypotheses| {
                select(
                    &Vec::from_iter(first..first + sources.len()),
                    Sentence::all_generated(sources, hypotheses),
                )
            })
        })
    }
}
