//! `cbdt decode`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::flags::{MemoryFlags, OutputFlags};
use super::output::warn;
use super::selection::{SelectionFlags, open};
use crate::input::{CandidateFile, Candidates, TextFile};
use crate::options::ComputeOptions;
use crate::{Decoder, Sentence, Timings};

/// Choose the best of each source's candidates
#[derive(Args)]
#[command(
    after_help = "Example:\n  cbdt decode dev.hyp -n 64 -s dev.en --memory memory\n  cbdt decode dev.nbest\n\nThe flags of mbrs-decode work too."
)]
pub struct Decode {
    /// N consecutive lines per source, JSON Lines, or a Moses, Marian or fairseq n-best list [default: standard input]
    candidates: Option<PathBuf>,
    /// Lines per source, or the most candidates to take of a list [default: the whole list]
    #[arg(short)]
    n: Option<usize>,
    /// The sources, for COMET and the decoders that use a memory
    #[arg(short, long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// The candidates' log-probabilities, for map
    #[arg(long, value_name = "FILE")]
    lprobs: Option<PathBuf>,
    #[command(flatten)]
    memory: MemoryFlags,
    #[command(flatten)]
    decoding: SelectionFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl Decode {
    pub fn run(self, timings: &Timings) -> Result<()> {
        let file = timings.time("read", || CandidateFile::open(self.candidates.as_deref(), self.n, None))?;
        let (mut sources, mut lprobs) = (open(self.source.as_deref())?, open(self.lprobs.as_deref())?);
        let (indices, n) =
            (file.indices(sources.as_ref().map(TextFile::line_count), "sources")?, file.most());
        let count = indices.len();
        ensure!(
            lprobs.is_none() || file.is_even(count),
            "--lprobs needs the same number of candidates for each source"
        );
        lprobs.iter().try_for_each(|file| file.expect_lines(count, n, "sources"))?;
        let memory = self.memory.open()?;
        let inputs =
            [&self.candidates, &self.source, &self.lprobs, &self.memory.memory].map(Option::as_deref);
        let selection = self.decoding.prepare(
            &self.decoding.settings.read()?,
            (count, n),
            memory.as_ref(),
            &self.output,
            &inputs,
        )?;
        let decoder = selection.decoding.decoder;
        if selection.decoding.reads_sources() && sources.is_none() && !file.has_sources() {
            return Err(decoder.needs("the sources (-s FILE)").into());
        }
        if decoder == Decoder::Map && lprobs.is_none() && !file.has_scores() {
            return Err(decoder.needs("--lprobs FILE, as generate writes it").into());
        }
        warn(file.warnings(&indices));
        if let Some(sources) = sources.as_mut().filter(|_| file.has_sources()) {
            warn(file.mismatch(sources.read()?.iter().map(String::as_str)));
        }
        let compute = self.compute.compute();
        let model =
            self.decoding.settings.model_for(&selection.decoding, memory.as_ref(), &compute, timings)?;
        let cases = self.memory.load(memory.filter(|_| decoder.uses_memory()), &compute, timings)?;

        let mut candidates = file.reader()?;
        let mut sources = sources.as_mut().map(TextFile::lines).transpose()?;
        let mut lprobs = lprobs.as_mut().map(TextFile::lines).transpose()?;
        let mut read = |&index: &usize| {
            let Candidates { source, texts, scores } = candidates.read(index)?;
            let source = sources.as_mut().map_or(Ok(source), |lines| lines.next().transpose())?;
            let log_probs = match &mut lprobs {
                Some(lines) => lines.take_log_probs(n)?,
                None if decoder == Decoder::Map || file.has_log_probs() => scores,
                None => Vec::new(),
            };
            Ok(Sentence {
                source: source.unwrap_or_default(),
                candidates: texts,
                log_probs,
                ..Sentence::default()
            })
        };
        let size = selection.decoding.sentences_at_once(n);
        selection.run(model.as_ref(), cases.as_ref(), timings, |select| {
            indices.chunks(size).try_for_each(|indices| {
                select(indices, indices.iter().map(&mut read).collect::<Result<_>>()?)
            })
        })
    }
}
