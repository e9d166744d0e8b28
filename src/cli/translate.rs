//! `cbdt translate`

use std::path::PathBuf;

use anyhow::Result;
use cbdt::input::TextFile;
use cbdt::{Sampling, Sentence, Timings};
use clap::Args;

use super::flags::{ComputeFlags, OutputFlags};
use super::generation::GenerationFlags;
use super::selection::DecodingFlags;

/// Generate N candidates for each source and choose the best
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt translate dev.en --memory memory -o dev.out")]
pub struct Translate {
    /// The sources, one a line [default: standard input]
    sources: Option<PathBuf>,
    /// Candidates per source
    #[arg(short, default_value_t = Sampling::default().count)]
    n: usize,
    #[command(flatten)]
    generation: GenerationFlags,
    #[command(flatten)]
    decoding: DecodingFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    compute: ComputeFlags,
}

impl Translate {
    pub fn run(self, timings: &Timings) -> Result<()> {
        let (sources, compute) = (TextFile::open(self.sources.as_deref())?, self.compute.compute());
        let mut selection =
            self.decoding.prepare(sources.line_count(), &self.output, &[self.sources.as_deref()])?;
        let job = self.generation.prepare(sources, self.n, selection.memory.as_ref(), &compute, timings)?;
        let mut selector = selection.load(&compute, timings)?;
        job.run(timings, |first, sources, hypotheses| {
            let sentences =
                sources.iter().zip(hypotheses).map(|(source, made)| Sentence::generated(source, made));
            selector.select(first, sentences.collect(), timings)
        })?;
        selector.note_cuts();
        selection.finish()
    }
}
