//! Choosing among candidates and writing the choice, for `decode` and `translate`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;

use super::flags::{Format, OutputFlags};
use super::output::{Output, note_encoder, warn};
use crate::input::TextFile;
use crate::options::{DecodingOptions, Settings};
use crate::{CaseBase, Comet, Decoder, Decoding, Memory, Sentence, Timings, ranking};

/// Opens a file that need not be given.
pub fn open(path: Option<&Path>) -> Result<Option<TextFile>> {
    Ok(path.map(|path| TextFile::open(Some(path))).transpose()?)
}

#[derive(Args)]
#[command(next_help_heading = "Choosing")]
pub struct SelectionFlags {
    #[command(flatten)]
    pub settings: DecodingOptions,
    /// The true references for oracle; for mbr, pseudo-references, the same number for each source
    #[arg(short, long, value_name = "FILE")]
    references: Option<PathBuf>,
    /// Check that -r has this many lines per source
    #[arg(long, value_name = "N")]
    num_references: Option<NonZeroUsize>,
    /// The pseudo-references' log-probabilities: mbr then weighs each distinct one by its probability
    #[arg(long, value_name = "FILE")]
    reference_lprobs: Option<PathBuf>,
    /// Write this many candidates per source, best first
    #[arg(long, default_value = "1")]
    nbest: NonZeroUsize,
}

impl SelectionFlags {
    /// Checks all that can be checked for `count` sources of `n` candidates without loading a model.
    pub fn prepare(
        &self,
        settings: &Settings,
        (count, n): (usize, usize),
        memory: Option<&Memory>,
        output: &OutputFlags,
        inputs: &[Option<&Path>],
    ) -> Result<Selection> {
        let decoding = settings.decoding(memory)?;
        let decoder = decoding.decoder;
        let references = open(self.references.as_deref())?;
        let references_each = match (&references, decoder) {
            (None, Decoder::Oracle) => return Err(decoder.needs("the references (-r FILE)").into()),
            (None, _) => n,
            (_, Decoder::Oracle) => 1,
            (Some(file), _) => {
                self.num_references.map_or(file.line_count().div_ceil(count.max(1)).max(1), usize::from)
            }
        };
        ensure!(
            self.num_references.is_none_or(|number| number.get() == references_each),
            "--num-references needs that many pseudo-references per source (-r FILE)"
        );
        let reference_lprobs = open(self.reference_lprobs.as_deref())?;
        references
            .iter()
            .chain(&reference_lprobs)
            .try_for_each(|file| file.expect_lines(count, references_each, "sources"))?;
        let (format, output) = (
            output.format,
            output.create(
                &[
                    inputs,
                    &[&self.references, &self.reference_lprobs, &self.settings.settings_file]
                        .map(Option::as_deref),
                ]
                .concat(),
            )?,
        );
        Ok(Selection {
            decoding,
            references,
            reference_lprobs,
            references_each,
            nbest: self.nbest.get().min(n),
            output,
            format,
        })
    }
}

/// The checked inputs of the choice, and its output.
pub struct Selection {
    pub decoding: Decoding,
    references: Option<TextFile>,
    reference_lprobs: Option<TextFile>,
    references_each: usize,
    nbest: usize,
    output: Output,
    format: Format,
}

/// Chooses for the next sentences, which have the given indices, and writes the results.
pub type Select<'a> = dyn FnMut(&[usize], Vec<Sentence>) -> Result<()> + 'a;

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
        model: Option<&Comet>,
        cases: Option<&CaseBase>,
        timings: &Timings,
        feed: impl FnOnce(&mut Select) -> Result<()>,
    ) -> Result<()> {
        let mut files = [self.references.take(), self.reference_lprobs.take()];
        let [references, lprobs] =
            files.each_mut().map(|file| file.as_mut().map(TextFile::lines).transpose());
        let (mut references, mut lprobs) = (references?, lprobs?);
        feed(&mut |indices, mut sentences| {
            for sentence in &mut sentences {
                if let Some(references) = &mut references {
                    sentence.references = references.take_exactly(self.references_each)?;
                }
                if let Some(lprobs) = &mut lprobs {
                    sentence.reference_log_probs = lprobs.take_log_probs(self.references_each)?;
                }
            }
            let is_listed: Vec<_> =
                sentences.iter().map(|sentence| !sentence.candidates.is_empty()).collect();
            sentences.retain(|sentence| !sentence.candidates.is_empty());
            let mut scored =
                sentences.iter().zip(self.decoding.scores_with(model, &sentences, cases, timings)?);
            for (&index, is_listed) in indices.iter().zip(is_listed) {
                let mut written = 0;
                if let Some((sentence, scores)) = is_listed.then(|| scored.next()).flatten() {
                    self.write(index, sentence, &scores)?;
                    written = scores.len();
                }
                // Empty lines keep the sources aligned where a list is too short.
                (written..self.nbest)
                    .filter(|_| self.format == Format::Plain)
                    .try_for_each(|_| writeln!(self.output))?;
            }
            Ok(self.output.flush()?)
        })?;
        note_encoder(cases);
        warn(model.and_then(Comet::take_warning));
        self.output.finish()
    }

    fn write(&mut self, source_idx: usize, sentence: &Sentence, scores: &[f64]) -> Result<()> {
        for (rank, selected_idx) in ranking(scores).into_iter().take(self.nbest).enumerate() {
            let log_prob = sentence.log_probs.get(selected_idx).copied();
            let (sentence, expected_score) =
                (sentence.candidates[selected_idx].as_str(), scores[selected_idx]);
            match self.format {
                Format::Plain => {
                    writeln!(self.output, "{}", sentence.replace("\r\n", " ").replace('\n', " "))?
                }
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
