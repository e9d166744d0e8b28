//! `cbdt decode`

use std::path::PathBuf;

use anyhow::Result;
use cbdt::input::TextFile;
use cbdt::{Decoder, Sampling, Sentence, Timings};
use clap::Args;

use super::flags::{ComputeFlags, OutputFlags};
use super::selection::{DecodingFlags, open};
use super::step;

/// Choose the best of each source's N candidates
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt decode dev.hyp -n 64 -s dev.en --memory memory")]
pub struct Decode {
    /// The candidates, N consecutive lines per source [default: standard input]
    candidates: Option<PathBuf>,
    /// Candidates per source
    #[arg(short)]
    n: usize,
    /// The sources, for the decoders that use a memory
    #[arg(short, long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// The candidates' log-probabilities, for map
    #[arg(long, value_name = "FILE")]
    lprobs: Option<PathBuf>,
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
        let decoding = self.decoding.decoding()?;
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
        if decoding.decoder.uses_memory() && sources.is_none() {
            return Err(decoding.decoder.needs("the sources (-s FILE)").into());
        }
        if decoding.decoder == Decoder::Map && lprobs.is_none() {
            return Err(decoding.decoder.needs("--lprobs FILE, as generate writes it").into());
        }
        let inputs = [&self.candidates, &self.source, &self.lprobs].map(Option::as_deref);
        let mut selection = self.decoding.prepare(count, &self.output, &inputs)?;
        let mut selector = selection.load(&self.compute.compute(), timings)?;

        let mut candidates = candidates.lines()?;
        let mut sources = sources.as_mut().map(TextFile::lines).transpose()?;
        let mut lprobs = lprobs.as_mut().map(TextFile::lines).transpose()?;
        let size = step(self.n, 8192);
        for first in (0..count).step_by(size) {
            let read = |_| {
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
                    references: Vec::new(),
                })
            };
            selector.select(
                first,
                (first..count.min(first + size)).map(read).collect::<Result<_>>()?,
                timings,
            )?;
        }
        selector.note_cuts();
        selection.finish()
    }
}
