//! `cbdt build`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cbdt::build::{Event, Hypotheses, Recipe, add_metric, build};
use cbdt::input::read_parallel;
use cbdt::{AnyMetric, Encoder, Generator, Similarity, Timings};
use clap::Args;
use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

use super::flags::{ComputeFlags, MetricModelFlag, SamplingFlags};
use super::output::{note, note_cuts, protect};

/// Without a terminal, progress is a line at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Build a memory from training pairs. Run it again to resume
#[derive(Args)]
#[command(
    after_help = "Example:\n  cbdt build --source train.en --reference train.de --generator google-t5/t5-small --out memory"
)]
pub struct Build {
    /// The sources, one a line
    #[arg(long, value_name = "FILE", required_unless_present = "add_metric")]
    source: Option<PathBuf>,
    /// Their reference translations
    #[arg(long, value_name = "FILE", required_unless_present = "add_metric")]
    reference: Option<PathBuf>,
    /// The memory's folder: new, empty, or left by the same build
    #[arg(long, value_name = "MEMORY")]
    out: PathBuf,
    /// Hypotheses per pair; 0 stores only the pairs, which is enough for tm, mbr-tm and --memory-words
    #[arg(short = 'H', value_name = "H", default_value_t = 256)]
    hypotheses_per_pair: usize,
    /// The translation model to sample from: a hub name or a folder [default: facebook/m2m100_418M]
    #[arg(long, value_name = "MODEL")]
    generator: Option<String>,
    /// Import the hypotheses instead: H consecutive lines per pair
    #[arg(long, value_name = "FILE", conflicts_with = "generator")]
    hypotheses: Option<PathBuf>,
    /// The sentence encoder
    #[arg(long, value_name = "MODEL", default_value = Encoder::DEFAULT)]
    encoder: String,
    /// The metric of the rewards; may be repeated
    #[arg(long, value_enum, default_value = "chrf")]
    metric: Vec<AnyMetric>,
    /// Only reward the finished memory's hypotheses by this metric too; nothing is generated or embedded
    #[arg(long, value_enum, value_name = "METRIC")]
    add_metric: Option<AnyMetric>,
    #[command(flatten)]
    metric_model: MetricModelFlag,
    /// What cbdt will compare candidates and hypotheses by; chrf stores no vectors of hypotheses
    #[arg(long, value_enum, default_value_t)]
    similarity: Similarity,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    compute: ComputeFlags,
}

impl Build {
    pub fn run(self, timings: &Timings) -> Result<()> {
        protect(&[
            self.source.as_deref(),
            self.reference.as_deref(),
            Some(&self.out),
            self.hypotheses.as_deref(),
        ])?;
        match self.add_metric {
            Some(metric) => self.add(metric, timings),
            None => self.build(timings),
        }
    }

    fn add(self, metric: AnyMetric, timings: &Timings) -> Result<()> {
        let (model, mut progress) =
            (self.metric_model.for_one_of(&[metric])?, Progress { lacks_size: true, ..Progress::default() });
        let compute = self.compute.compute();
        let memory = add_metric(&self.out, (metric, model.as_deref()), &compute, timings, |event| {
            progress.show(event)
        })?;
        note(format_args!(
            "{}: rewards by {}",
            self.out.display(),
            memory.manifest().settings.metrics.join(", ")
        ));
        Ok(())
    }

    fn build(self, timings: &Timings) -> Result<()> {
        let (source, reference) = self.source.zip(self.reference).context("give --source and --reference")?;
        let (pairs, count) = (read_parallel(&source, &reference)?, self.hypotheses_per_pair);
        let metric_model = self.metric_model.for_one_of(&self.metric)?;
        let samples = count > 0 && self.hypotheses.is_none();
        let generator = self.generator.or(samples.then(|| Generator::DEFAULT.into()));
        let languages = match &generator {
            Some(model) => self.sampling.languages.for_generator(None, model),
            None => self.sampling.languages.or_those_of(None),
        };
        let hypotheses = match (generator, self.hypotheses) {
            (Some(model), _) if samples => {
                Hypotheses::Generated { model, sampling: self.sampling.sampling(count) }
            }
            (_, Some(path)) if count > 0 => Hypotheses::Imported { path, count },
            (generator, _) => Hypotheses::None { generator },
        };
        let recipe = Recipe {
            hypotheses,
            encoder: self.encoder,
            languages,
            metrics: self.metric,
            metric_model,
            similarity: self.similarity,
            compute: self.compute.compute(),
        };
        let mut progress = Progress::default();
        let memory = build(&pairs, &recipe, &self.out, timings, |event| progress.show(event))?;
        let (counts, size) = (memory.manifest().counts, HumanBytes(memory.manifest().bytes()));
        let (folder, left_out) = (self.out.display(), pairs.len() as u64 - counts.cases);
        note(format_args!(
            "{folder}: {} cases ({left_out} left out), {} distinct hypotheses, {size}",
            counts.cases, counts.hypotheses
        ));
        Ok(())
    }
}

#[derive(Default)]
struct Progress {
    /// The bar, and the number of cases that an earlier run left.
    started: Option<(ProgressBar, u64)>,
    last_line: Option<Instant>,
    /// Whether no estimate of the size will come.
    lacks_size: bool,
}

impl Progress {
    fn show(&mut self, event: Event) {
        match event {
            Event::LeftOut { id, reason } => note(format_args!("left out line {}: {reason}", id + 1)),
            Event::FittingBasis => note("fitting the basis of the hypothesis codes"),
            Event::Progress { done, total, expected_bytes } => self.advance(done, total, expected_bytes),
            Event::Cut { hypotheses_stopped, texts_cut } => {
                self.started.take().inspect(|(bar, _)| bar.finish_and_clear());
                note_cuts(hypotheses_stopped, texts_cut);
            }
            Event::Indexing => note("building the index"),
            _ => {}
        }
    }

    fn advance(&mut self, done: u64, total: u64, expected_bytes: Option<u64>) {
        let (bar, resumed) = self.started.get_or_insert_with(|| {
            if done > 0 {
                note(format_args!("resuming after {done} of {total} cases"));
            }
            let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
            (ProgressBar::new(total).with_style(style), done)
        });
        let mut message = format!("{done}/{total} cases");
        if done > *resumed {
            let left = bar.elapsed().mul_f64((total - done) as f64 / (done - *resumed) as f64);
            message += &format!(", {} left", HumanDuration(left));
        }
        if let Some(bytes) = expected_bytes {
            message += &format!(", about {} on disk when done", HumanBytes(bytes));
        }
        if bar.is_hidden() && self.last_line.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            note(&message);
            // The first line with all estimates is never held back.
            let is_complete = done > *resumed && (expected_bytes.is_some() || self.lacks_size);
            self.last_line = is_complete.then(Instant::now);
        }
        bar.set_position(done);
        bar.set_message(message);
    }
}
