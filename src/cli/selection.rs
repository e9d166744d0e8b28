//! Choosing among candidates and writing the choice, for `decode` and `translate`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cbdt::input::TextFile;
use cbdt::{CaseBase, Decoder, Decoding, Memory, Sentence, Timings, ranking};
use clap::Args;
use serde::Serialize;

use super::flags::{Format, OutputFlags};
use super::output::{Output, note_encoder};
use super::settings::{Settings, SettingsFlags};

/// Opens a file that need not be given.
pub fn open(path: Option<&Path>) -> Result<Option<TextFile>> {
    Ok(path.map(|path| TextFile::open(Some(path))).transpose()?)
}

#[derive(Args)]
#[command(next_help_heading = "Choosing")]
pub struct DecodingFlags {
    #[command(flatten)]
    pub settings: SettingsFlags,
    /// The true references for oracle; for mbr, pseudo-references, the same number for each source
    #[arg(short, long, value_name = "FILE")]
    references: Option<PathBuf>,
    /// Write this many candidates per source, best first
    #[arg(long, default_value = "1")]
    nbest: NonZeroUsize,
}

impl DecodingFlags {
    /// Checks all that can be checked for `count` sources without loading a model.
    pub fn prepare(
        &self,
        settings: &Settings,
        count: usize,
        memory: Option<&Memory>,
        output: &OutputFlags,
        inputs: &[Option<&Path>],
    ) -> Result<Selection> {
        let decoding = settings.decoding(memory)?;
        let decoder = decoding.decoder;
        let references = open(self.references.as_deref())?;
        let references_each = match (&references, decoder) {
            (None, Decoder::Oracle) => return Err(decoder.needs("the references (-r FILE)").into()),
            (None, _) | (_, Decoder::Oracle) => 1,
            (Some(file), _) => file.line_count().div_ceil(count.max(1)).max(1),
        };
        references.iter().try_for_each(|file| file.expect_lines(count, references_each, "sources"))?;
        let (format, output) = (
            output.format,
            output.create(
                &[inputs, &[self.references.as_deref(), self.settings.settings_file.as_deref()]].concat(),
            )?,
        );
        Ok(Selection { decoding, references, references_each, nbest: self.nbest.get(), output, format })
    }
}

/// The checked inputs of the choice, and its output.
pub struct Selection {
    pub decoding: Decoding,
    references: Option<TextFile>,
    references_each: usize,
    nbest: usize,
    output: Output,
    format: Format,
}

/// Chooses for the next sentences, the first of which has the given index, and writes the results.
pub type Select<'a> = dyn FnMut(usize, Vec<Sentence>) -> Result<()> + 'a;

#[derive(Serialize)]
struct Pick<'a> {
    source_idx: usize,
    rank: usize,
    sentence: &'a str,
    selected_idx: usize,
    expected_score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    log_prob: Option<f32>,
}

impl Selection {
    /// Lets `feed` pass in all sentences, a few at a time.
    pub fn run(
        mut self,
        cases: Option<&CaseBase>,
        timings: &Timings,
        feed: impl FnOnce(&mut Select) -> Result<()>,
    ) -> Result<()> {
        let mut file = self.references.take();
        let mut references = file.as_mut().map(TextFile::lines).transpose()?;
        feed(&mut |first, mut sentences| {
            if let Some(references) = &mut references {
                for sentence in &mut sentences {
                    sentence.references = references.take_exactly(self.references_each)?;
                }
            }
            let scores = self.decoding.scores(&sentences, cases, timings)?;
            (first..)
                .zip(&sentences)
                .zip(&scores)
                .try_for_each(|((index, sentence), scores)| self.write(index, sentence, scores))?;
            Ok(self.output.flush()?)
        })?;
        note_encoder(cases);
        self.output.finish()
    }

    fn write(&mut self, source_idx: usize, sentence: &Sentence, scores: &[f64]) -> Result<()> {
        for (rank, selected_idx) in ranking(scores).into_iter().take(self.nbest).enumerate() {
            let log_prob = sentence.log_probs.get(selected_idx).copied();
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
                    log_prob,
                })?,
            }
        }
        Ok(())
    }
}
