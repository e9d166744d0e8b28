//! `cbdt build` and `cbdt merge`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cbdt::build::{Hypotheses, Recipe, Scope, Share, add_metric, build_part};
use cbdt::input::read_parallel;
use cbdt::{AnyMetric, Decoding, Encoder, Generator, Memory, Sampling, Similarity, Timings};
use clap::{Args, ValueEnum};
use indicatif::HumanBytes;

use super::flags::{ComputeFlags, MetricModelFlag, SamplingFlags};
use super::output::{note, protect};
use super::progress::Progress;

const USUAL_HYPOTHESES: usize = 256;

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
    /// Hypotheses per pair; 0 stores only the pairs, which is enough for tm, mbr-tm and --memory-words [default: 256]
    #[arg(short = 'H', value_name = "H")]
    hypotheses_per_pair: Option<usize>,
    /// The translation model to sample from: a hub name or a folder [default: facebook/m2m100_418M]
    #[arg(long, value_name = "MODEL")]
    generator: Option<String>,
    /// Import the hypotheses instead: H consecutive lines per pair
    #[arg(long, value_name = "FILE", conflicts_with = "generator")]
    hypotheses: Option<PathBuf>,
    /// The sentence encoder [default: sentence-transformers/LaBSE]
    #[arg(long, value_name = "MODEL")]
    encoder: Option<String>,
    /// The metric of the rewards; may be repeated [default: chrf]
    #[arg(long, value_enum)]
    metric: Vec<AnyMetric>,
    /// Only write every N-th shard, from the I-th (counting from 0); cbdt merge then finishes the memory
    #[arg(long, value_name = "I/N")]
    shard: Option<Share>,
    /// Add the pairs to the finished memory. Its settings become the defaults
    #[arg(long)]
    append: bool,
    /// Only reward the finished memory's hypotheses by this metric too; nothing is generated or embedded
    #[arg(long, value_enum, value_name = "METRIC", conflicts_with_all = ["shard", "append"])]
    add_metric: Option<AnyMetric>,
    #[command(flatten)]
    metric_model: MetricModelFlag,
    /// What cbdt will compare candidates and hypotheses by; chrf stores no vectors of hypotheses [default: embedding]
    #[arg(long, value_enum)]
    similarity: Option<Similarity>,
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
        let (model, mut progress) = (self.metric_model.for_one_of(&[metric])?, Progress::without_size());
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
        let files = self.source.as_ref().zip(self.reference.as_ref());
        let (source, reference) = files.context("give --source and --reference")?;
        let (pairs, scope) =
            (read_parallel(source, reference)?, Scope { append: self.append, share: self.shard });
        let earlier = self.append.then(|| Memory::open(&self.out)).transpose()?;
        let (recipe, mut progress) = (self.recipe(earlier.as_ref())?, Progress::default());
        build_part(&pairs, &recipe, (&self.out, scope), timings, |event| progress.show(event))?;
        if self.shard.is_some() {
            note(format_args!("this share is done; when all are, run: cbdt merge {}", self.out.display()));
        } else {
            summarize(&self.out, &Memory::open(&self.out)?);
        }
        Ok(())
    }

    /// The flags, with the gaps filled from the memory that is appended to.
    fn recipe(&self, earlier: Option<&Memory>) -> Result<Recipe> {
        let stored = earlier.map(|memory| &memory.manifest().settings);
        let count =
            self.hypotheses_per_pair.or_else(|| stored?.hypotheses_per_case).unwrap_or(USUAL_HYPOTHESES);
        let generation = stored.and_then(|stored| stored.generator.as_ref());
        let samples = count > 0 && self.hypotheses.is_none();
        let generator = match self.generator.clone().or(generation.map(|it| it.model.pinned_name())) {
            None if samples && stored.is_some() => {
                bail!("this memory's hypotheses are imported; give --hypotheses")
            }
            None if samples => Some(Generator::DEFAULT.into()),
            generator => generator,
        };
        let languages = match &generator {
            Some(model) => self.sampling.languages.for_generator(earlier, model),
            None => self.sampling.languages.or_those_of(earlier),
        };
        let usual = Sampling { count, ..Sampling::default() };
        let usual = generation.map_or(usual, |it| Sampling { count, epsilon: it.epsilon, seed: it.seed });
        let hypotheses = match (generator, self.hypotheses.clone()) {
            (Some(model), _) if samples => Hypotheses::Generated { model, sampling: self.sampling.or(usual) },
            (_, Some(path)) if count > 0 => Hypotheses::Imported { path, count },
            (generator, _) => Hypotheses::None { generator },
        };
        let names = stored.iter().flat_map(|stored| &stored.metrics);
        let mut metrics: Vec<_> = names.filter_map(|name| AnyMetric::from_str(name, false).ok()).collect();
        metrics.extend(self.metric.iter().filter(|metric| !metrics.contains(metric)).collect::<Vec<_>>());
        if metrics.is_empty() {
            metrics.push(cbdt::Metric::Chrf.into());
        }
        let stored_model = || Some(stored?.reward_models.values().next()?.pinned_name());
        Ok(Recipe {
            hypotheses,
            encoder: (self.encoder.clone().or(stored.map(|stored| stored.encoder.pinned_name())))
                .unwrap_or(Encoder::DEFAULT.into()),
            languages,
            metric_model: self.metric_model.for_one_of(&metrics)?.or_else(stored_model),
            metrics,
            similarity: self
                .similarity
                .or(earlier.map(|it| Decoding::suiting(it).similarity))
                .unwrap_or_default(),
            compute: self.compute.or_at(stored.map(|stored| stored.precision).unwrap_or_default()),
        })
    }
}

/// Check the shards of build --shard, and make them a memory
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt merge memory")]
pub struct Merge {
    /// The folder that the shares were built in, or copied to
    memory: PathBuf,
}

impl Merge {
    pub fn run(self, timings: &Timings) -> Result<()> {
        summarize(&self.memory, &timings.time("index", || Memory::merge(&self.memory))?);
        Ok(())
    }
}

fn summarize(folder: &Path, memory: &Memory) {
    let (manifest, folder) = (memory.manifest(), folder.display());
    let (counts, size) = (manifest.counts, HumanBytes(manifest.bytes()));
    let left_out = u64::from(manifest.id_count()).saturating_sub(counts.cases);
    note(format_args!(
        "{folder}: {} cases ({left_out} left out), {} distinct hypotheses, {size}",
        counts.cases, counts.hypotheses
    ));
}
