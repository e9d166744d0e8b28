//! `cbdt generate`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::flags::{Format, MemoryFlags, OutputFlags};
use super::job::Job;
use super::output::{Output, note_encoder};
use crate::input::TextFile;
use crate::options::{ComputeOptions, GenerationOptions};
use crate::{Hypothesis, Timings};

/// Write N hypotheses for each source, on consecutive lines
#[derive(Args)]
#[command(
    after_help = "Example:\n  cbdt generate dev.en --generator google-t5/t5-small -n 64 --lprobs dev.lprobs -o dev.hyp\n\nThe flags of mbrs-generate work too."
)]
pub struct Generate {
    /// The sources, one a line [default: standard input]
    sources: Option<PathBuf>,
    /// Hypotheses per source
    #[arg(short, default_value_t = 1)]
    n: usize,
    /// Also write each hypothesis's log-probability to this file
    #[arg(long, value_name = "FILE")]
    lprobs: Option<PathBuf>,
    /// The same, divided by the number of tokens, a language token included
    #[arg(long, value_name = "FILE")]
    length_normalized_lprobs: Option<PathBuf>,
    #[command(flatten)]
    memory: MemoryFlags,
    #[command(flatten)]
    generation: GenerationOptions,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl Generate {
    pub fn run(self, timings: &Timings) -> Result<()> {
        let (strategy, compute) = (self.generation.strategy(Some(self.n))?, self.compute.compute());
        let sources = TextFile::open(self.sources.as_deref())?;
        let inputs = self.generation.reward.inputs_with(&[&self.sources, &self.memory.memory]);
        let mut output = self.output.create(&inputs)?;
        let create = |path: &Option<PathBuf>| {
            path.as_deref().map(|path| Output::create(Some(path), &inputs)).transpose()
        };
        let (mut lprobs, mut normalized) = (create(&self.lprobs)?, create(&self.length_normalized_lprobs)?);
        let memory = self.memory.open()?;
        let job = Job::new(sources, (&self.generation, strategy), memory.as_ref(), &compute, timings)?;
        let cases =
            self.memory.load(memory.filter(|_| self.generation.reward.memory_words), &compute, timings)?;
        job.run(cases.as_ref(), timings, |first, _, hypotheses| {
            for (source_idx, hypotheses) in (first..).zip(hypotheses) {
                for Hypothesis { text, log_prob, tokens, .. } in hypotheses {
                    match self.output.format {
                        Format::Plain => writeln!(output, "{text}")?,
                        Format::Json => output.json_line(&json!({"source_idx": source_idx, "sentence": text, "log_prob": log_prob, "tokens": tokens}))?,
                    }
                    lprobs.as_mut().map(|file| writeln!(file, "{log_prob}")).transpose()?;
                    let length = (job.proposer.generator().forced_tokens() + tokens.len()).max(1) as f32;
                    normalized.as_mut().map(|file| writeln!(file, "{}", log_prob / length)).transpose()?;
                }
            }
            Ok(output.flush()?)
        })?;
        note_encoder(cases.as_ref());
        lprobs.into_iter().chain(normalized).try_for_each(Output::finish)?;
        output.finish()
    }
}
