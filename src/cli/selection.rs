//! Choosing among candidates and writing the choice, for `decode` and `translate`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cbdt::input::{Lines, TextFile};
use cbdt::{CaseBase, Compute, Decoder, Decoding, Memory, Metric, Sentence, Temperatures, Timings, ranking};
use clap::Args;
use serde::Serialize;

use super::flags::{Format, OutputFlags};
use super::output::{Output, note_cuts};

/// Opens a file that need not be given.
pub fn open(path: Option<&Path>) -> Result<Option<TextFile>> {
    Ok(path.map(|path| TextFile::open(Some(path))).transpose()?)
}

#[derive(Args)]
#[command(next_help_heading = "Choosing")]
pub struct DecodingFlags {
    /// The memory's folder
    #[arg(long)]
    memory: Option<PathBuf>,
    /// The rule for choosing [default: mbr-cbdt with a memory, else mbr]
    #[arg(long, value_enum)]
    decoder: Option<Decoder>,
    /// The true references for oracle; for mbr, pseudo-references, the same number for each source
    #[arg(short, long, value_name = "FILE")]
    references: Option<PathBuf>,
    /// The utility, and the rewards to use
    #[arg(long, value_enum, default_value = "chrf")]
    metric: Metric,
    /// Cases to retrieve
    #[arg(short, default_value_t = 256)]
    k: usize,
    /// The temperature over the cases
    #[arg(long, default_value_t = Temperatures::default().source)]
    tau_x: f32,
    /// The temperature over one case's hypotheses
    #[arg(long, default_value_t = Temperatures::default().hypothesis)]
    tau_y: f32,
    /// The memory's share of a combined score
    #[arg(long, default_value_t = 0.5)]
    mix: f64,
    /// Write this many candidates per source, best first
    #[arg(long, default_value = "1")]
    nbest: NonZeroUsize,
    /// Where the memory's encoder is now, if it has moved
    #[arg(long, value_name = "MODEL")]
    encoder: Option<String>,
}

impl DecodingFlags {
    pub fn decoding(&self) -> Result<Decoding> {
        let decoder =
            self.decoder.unwrap_or(if self.memory.is_some() { Decoder::MbrCbdt } else { Decoder::Mbr });
        let temperatures = Temperatures { source: self.tau_x, hypothesis: self.tau_y };
        let decoding = Decoding { decoder, metric: self.metric, k: self.k, temperatures, mix: self.mix };
        decoding.check()?;
        match decoder {
            Decoder::Oracle if self.references.is_none() => {
                Err(decoder.needs("the references (-r FILE)").into())
            }
            _ if decoder.uses_memory() && self.memory.is_none() => {
                Err(decoder.needs("--memory MEMORY").into())
            }
            _ => Ok(decoding),
        }
    }

    /// Checks all that can be checked for `count` sources without loading a model.
    pub fn prepare(
        &self,
        count: usize,
        output: &OutputFlags,
        inputs: &[Option<&Path>],
    ) -> Result<Selection<'_>> {
        let (decoding, references) = (self.decoding()?, open(self.references.as_deref())?);
        let mut references_each = 1;
        if let Some(references) = &references {
            if decoding.decoder != Decoder::Oracle {
                references_each = references.line_count().div_ceil(count.max(1)).max(1);
            }
            references.expect_lines(count, references_each, "sources")?;
        }
        let memory = self.memory.as_ref().map(Memory::open).transpose()?;
        if let Some(memory) = memory.as_ref().filter(|_| decoding.decoder.uses_memory()) {
            memory.metric_number(decoding.metric.name())?;
        }
        let inputs = [inputs, &[self.references.as_deref(), self.memory.as_deref()]].concat();
        Ok(Selection {
            flags: self,
            decoding,
            memory,
            references,
            references_each,
            output: output.create(&inputs)?,
            format: output.format,
        })
    }
}

/// The checked inputs of the choice, and its output.
pub struct Selection<'a> {
    flags: &'a DecodingFlags,
    decoding: Decoding,
    pub memory: Option<Memory>,
    references: Option<TextFile>,
    references_each: usize,
    output: Output,
    format: Format,
}

impl Selection<'_> {
    /// Loads the memory's encoder if the decoder needs it.
    pub fn load(&mut self, compute: &Compute, timings: &Timings) -> Result<Selector<'_>> {
        let memory = self.memory.take().filter(|_| self.decoding.decoder.uses_memory());
        let load =
            |memory| timings.time("load", || CaseBase::new(memory, self.flags.encoder.as_deref(), compute));
        Ok(Selector {
            cases: memory.map(load).transpose()?,
            decoding: self.decoding,
            references: self.references.as_mut().map(TextFile::lines).transpose()?,
            references_each: self.references_each,
            nbest: self.flags.nbest.get(),
            output: &mut self.output,
            format: self.format,
        })
    }

    pub fn finish(self) -> Result<()> {
        self.output.finish()
    }
}

pub struct Selector<'a> {
    cases: Option<CaseBase>,
    decoding: Decoding,
    references: Option<Lines<'a>>,
    references_each: usize,
    nbest: usize,
    output: &'a mut Output,
    format: Format,
}

#[derive(Serialize)]
struct Pick<'a> {
    source_idx: usize,
    rank: usize,
    sentence: &'a str,
    selected_idx: usize,
    expected_score: f64,
}

impl Selector<'_> {
    /// Chooses for the next sentences, the first of which has the index `first`, and writes the results.
    pub fn select(&mut self, first: usize, mut sentences: Vec<Sentence>, timings: &Timings) -> Result<()> {
        if let Some(references) = &mut self.references {
            for sentence in &mut sentences {
                sentence.references = references.take_exactly(self.references_each)?;
            }
        }
        let scores = self.decoding.scores(&sentences, self.cases.as_ref(), timings)?;
        for ((source_idx, sentence), scores) in (first..).zip(&sentences).zip(&scores) {
            for (rank, selected_idx) in ranking(scores).into_iter().take(self.nbest).enumerate() {
                let (sentence, expected_score) =
                    (sentence.candidates[selected_idx].as_str(), scores[selected_idx]);
                match self.format {
                    Format::Plain => writeln!(self.output, "{sentence}")?,
                    Format::Json => self.output.json_line(&Pick {
                        source_idx,
                        rank,
                        sentence,
                        selected_idx,
                        expected_score,
                    })?,
                }
            }
        }
        Ok(self.output.flush()?)
    }

    pub fn note_cuts(self) {
        note_cuts(0, self.cases.map_or(0, |cases| cases.encoder().texts_cut()));
    }
}
