//! `cbdt explain`

mod report;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use self::report::Report;
use super::flags::{Format, MemoryFlags, OutputFlags};
use super::job::{GENERATING, Job};
use super::output::{Output, note_encoder};
use crate::input::TextFile;
use crate::options::{ComputeOptions, DecodingOptions, GenerationOptions};
use crate::{Sentence, Timings};

/// Show why a sentence gets its translation: the best candidates, the nearest cases, and which decided
#[derive(Args)]
#[command(
    after_help = "Example:\n  cbdt explain 'Delete the selected layer' --memory memory --html why.html"
)]
pub struct Explain {
    /// The source sentence
    #[arg(requires = "memory")]
    sentence: String,
    /// Candidates to generate [default: 1024, or the beam size]
    #[arg(short)]
    n: Option<usize>,
    /// Use these candidates, one a line
    #[arg(long, value_name = "FILE", conflicts_with = "n", conflicts_with_all = GENERATING)]
    candidates: Option<PathBuf>,
    /// Rows per table
    #[arg(long, value_name = "N", default_value = "8")]
    top: NonZeroUsize,
    /// Also write one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    settings: DecodingOptions,
    #[command(flatten)]
    memory: MemoryFlags,
    #[command(flatten)]
    generation: GenerationOptions,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl Explain {
    pub fn run(mut self, timings: &Timings) -> Result<()> {
        ensure!(!self.sentence.trim().is_empty(), "the sentence is empty");
        let mut source = TextFile::of_text("the sentence", &self.sentence)?;
        ensure!(source.line_count() == 1, "the sentence has a line break");
        let (settings, compute) = (self.settings.read()?, self.compute.compute());
        self.generation.reward.fill_from(&settings);
        let memory = self.memory.open()?;
        let decoding = settings.decoding(memory.as_ref())?;
        ensure!(decoding.decoder.uses_memory(), "the decoder {} uses no cases to explain", decoding.decoder);
        let own = [&self.candidates, &self.settings.settings_file, &self.memory.memory];
        let inputs = self.generation.reward.inputs_with(&own);
        let mut output = self.output.create(&inputs)?;
        let page = self.html.as_deref().map(|path| Output::create(Some(path), &inputs)).transpose()?;

        let (mut given, mut job) = (Vec::new(), None);
        if let Some(path) = &self.candidates {
            let candidates = TextFile::open(Some(path))?.read()?;
            ensure!(!candidates.is_empty(), "{} is empty", path.display());
            given.push(Sentence { source: source.read()?.concat(), candidates, ..Sentence::default() });
        } else {
            let strategy = self.generation.strategy(self.n)?;
            job = Some(Job::new(source, (&self.generation, strategy), memory.as_ref(), &compute, timings)?);
        }
        let base = self.memory.load(memory, &compute, timings)?.context("explain needs --memory")?;
        let model = self.settings.load_model(decoding.metric, Some(base.memory()), &compute, timings)?;
        let sentences = job.map_or(Ok(given), |job| job.sentences(Some(&base), timings))?;
        let explanation = decoding.explain(model.as_ref(), &sentences[0], &base, timings)?;
        note_encoder(Some(&base));

        let report = Report::new(&explanation, &decoding, self.top.get());
        match self.output.format {
            Format::Plain => report.write_text(&mut output)?,
            Format::Json => output.json_line(&explanation)?,
        }
        if let Some(mut page) = page {
            report.write_html(&mut page)?;
            page.finish()?;
        }
        output.finish()
    }
}
