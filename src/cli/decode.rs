//! `cbdt decode`

use std::path::PathBuf;

use anyhow::Result;
use cbdt::input::TextFile;
use cbdt::{Decoder, Sampling, Sentence, Timings};
use clap::Args;

use super::flags::{ComputeFlags, MemoryFlags, OutputFlags};
use super::selection::{DecodingFlags, open};
use super::step;

/// Choose the best of each source's N candidates
#[derive(Args)]
#[command(
    after_help = "Example:\n  cbdt decode dev.hyp -n 64 -s dev.en --memory memory\n\nThe flags of mbrs-decode work too."
)]
pub struct Decode {
    /// The candidates, N consecutive lines per source [default: standard input]
    candidates: Option<PathBuf>,
    /// Candidates per source
    #[arg(short)]
    n: usize,
    /// The sources, for COMET and the decoders that use a memory
    #[arg(short, long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// The candidates' log-probabilities, for map
    #[arg(long, value_name = "FILE")]
    lprobs: Option<PathBuf>,
    #[command(flatten)]
    memory: MemoryFlags,
    #[command(flatten)]
    decoding: DecodingFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    compute: ComputeFlags,
}

impl Decode {
    pub fn run(self, timings: &Timings) -> Result<()> {
        Sampling { count: self.n, ..Sampling::default() }.check()?;
        let mut candidates = TextFile::open(self.candidates.as_deref())?;
        let (mut sources, mut lprobs) = (open(self.source.as_deref())?, open(self.lprobs.as_deref())?);
        let count = match &sources {
            Some(sources) => sources.line_count(),
            None => candidates.line_count().div_ceil(self.n),
        };
        [&candidates]
            .into_iter()
            .chain(&lprobs)
            .try_for_each(|file| file.expect_lines(count, self.n, "sources"))?;
        let memory = self.memory.open()?;
        let inputs =
            [&self.candidates, &self.source, &self.lprobs, &self.memory.memory].map(Option::as_deref);
        let selection = self.decoding.prepare(
            &self.decoding.settings.read()?,
            (count, self.n),
            memory.as_ref(),
            &self.output,
            &inputs,
        )?;
        let decoder = selection.decoding.decoder;
        let is_learned = decoder.runs_metric() && selection.decoding.metric.is_learned();
        if (decoder.uses_memory() || is_learned) && sources.is_none() {
            return Err(decoder.needs("the sources (-s FILE)").into());
        }
        if decoder == Decoder::Map && lprobs.is_none() {
            return Err(decoder.needs("--lprobs FILE, as generate writes it").into());
        }
        let compute = self.compute.compute();
        let model = self.decoding.load_model(&selection, memory.as_ref(), &compute, timings)?;
        let cases = self.memory.load(memory.filter(|_| decoder.uses_memory()), &compute, timings)?;

        let mut candidates = candidates.lines()?;
        let mut sources = sources.as_mut().map(TextFile::lines).transpose()?;
        let mut lprobs = lprobs.as_mut().map(TextFile::lines).transpose()?;
        let mut read = || {
            Ok(Sentence {
                source: sources
                    .as_mut()
                    .map(|lines| lines.take_exactly(1))
                    .transpose()?
                    .unwrap_or_default()
                    .concat(),
                candidates: candidates.take_exactly(self.n)?,
                log_probs: lprobs
                    .as_mut()
                    .map(|lines| lines.take_log_probs(self.n))
                    .transpose()?
                    .unwrap_or_default(),
                ..Sentence::default()
            })
        };
        let size = step(self.n, if is_learned { 256 } else { 8192 });
        selection.run(model.as_ref(), cases.as_ref(), timings, |select| {
            (0..count).step_by(size).try_for_each(|first| {
                select(first, (first..count.min(first + size)).map(|_| read()).collect::<Result<_>>()?)
            })
        })
    }
}
