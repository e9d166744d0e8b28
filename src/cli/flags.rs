//! Flags that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cbdt::{
    AnyMetric, Backend, CaseBase, Compute, Generator, Languages, Memory, Precision, Sampling, Timings,
};
use clap::{Args, ValueEnum};

use super::Output;

#[derive(Clone, Copy, ValueEnum)]
pub enum PrecisionFlag {
    /// Quantised arithmetic and approximate search
    Fast,
    /// f32 throughout and exhaustive search
    Exact,
}

impl From<PrecisionFlag> for Precision {
    fn from(flag: PrecisionFlag) -> Self {
        match flag {
            PrecisionFlag::Fast => Self::Fast,
            PrecisionFlag::Exact => Self::Exact,
        }
    }
}

/// `None` stands for `auto`.
#[derive(Clone, Copy)]
struct Device(Option<Backend>);

fn device(name: &str) -> Result<Device, &'static str> {
    match (name, name.strip_prefix("cuda:").and_then(|number| number.parse().ok())) {
        ("auto", _) => Ok(Device(None)),
        ("cpu", _) => Ok(Device(Some(Backend::Tuned))),
        ("cuda", _) => Ok(Device(Some(Backend::Cuda(0)))),
        (_, Some(number)) => Ok(Device(Some(Backend::Cuda(number)))),
        _ => Err("it must be auto, cpu, cuda or cuda:N"),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct ComputeFlags {
    /// How much accuracy may be traded for speed and size [default: fast]
    #[arg(long, value_enum)]
    precision: Option<PrecisionFlag>,
    /// Tokens per forward pass and thread [default: by the model, and by a GPU's free memory]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// Where the models run: cpu, cuda, cuda:N, or auto for a GPU if this build can use one
    #[arg(long, value_parser = device, default_value = "auto")]
    device: Device,
}

impl ComputeFlags {
    pub fn compute(&self) -> Compute {
        self.or_at(Precision::default())
    }

    pub fn or_at(&self, usual: Precision) -> Compute {
        let backend = self.device.0.unwrap_or_else(Backend::fastest);
        Compute {
            precision: self.precision.map_or(usual, Precision::from),
            backend,
            batch_size: self.batch_size,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Plain,
    /// One object a line
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Write the results here [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The form of the results
    #[arg(long, value_enum, default_value = "plain")]
    pub format: Format,
}

impl OutputFlags {
    pub fn create(&self, inputs: &[Option<&Path>]) -> Result<Output> {
        Output::create(self.output.as_deref(), inputs)
    }
}

#[derive(Args)]
pub struct LanguageFlags {
    /// The sources' language, as an ISO 639 code [default: the memory's, a Marian model's, or en]
    #[arg(long, value_name = "CODE")]
    source_lang: Option<String>,
    /// The translations' language [default: the memory's, a Marian model's, or de]
    #[arg(long, value_name = "CODE")]
    target_lang: Option<String>,
}

pub fn languages_of(memory: &Memory) -> Languages {
    let settings = &memory.manifest().settings;
    Languages { source: settings.source_language.clone(), target: settings.target_language.clone() }
}

impl LanguageFlags {
    pub fn or_those_of(&self, memory: Option<&Memory>) -> Languages {
        self.or(memory.map_or_else(Languages::default, languages_of))
    }

    /// Without a memory, a `generator` of one language pair supplies the defaults. One that cannot
    /// be read is reported when it is loaded, after the cheaper checks.
    pub fn for_generator(&self, memory: Option<&Memory>, generator: &str) -> Languages {
        self.or(
            memory.map_or_else(|| Generator::default_languages(generator).unwrap_or_default(), languages_of)
        )
    }

    fn or(&self, default: Languages) -> Languages {
        Languages {
            source: self.source_lang.clone().unwrap_or(default.source),
            target: self.target_lang.clone().unwrap_or(default.target),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Generating")]
pub struct SamplingFlags {
    #[command(flatten)]
    pub languages: LanguageFlags,
    /// Never sample a token less likely than this, unless it is the likeliest [default: 0.02]
    #[arg(long)]
    epsilon: Option<f32>,
    /// With a source's text, this fixes its samples [default: 0]
    #[arg(long)]
    seed: Option<u64>,
}

impl SamplingFlags {
    /// `usual`, but for what the flags say.
    pub fn or(&self, usual: Sampling) -> Sampling {
        Sampling {
            epsilon: self.epsilon.unwrap_or(usual.epsilon),
            seed: self.seed.unwrap_or(usual.seed),
            ..usual
        }
    }
}

#[derive(Args)]
pub struct MetricModelFlag {
    /// The model of comet or cometkiwi [default: the memory's, or Unbabel's wmt22 one]
    #[arg(long, value_name = "MODEL")]
    metric_model: Option<String>,
}

impl MetricModelFlag {
    /// The model, if one was given. Exactly one of `metrics` must then take it.
    pub fn for_one_of(&self, metrics: &[AnyMetric]) -> Result<Option<String>> {
        let learned = metrics.iter().filter(|metric| metric.is_learned()).count();
        ensure!(
            self.metric_model.is_none() || learned == 1,
            "--metric-model needs one --metric comet or cometkiwi"
        );
        Ok(self.metric_model.clone())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Memory")]
pub struct MemoryFlags {
    /// The memory's folder
    #[arg(long)]
    pub memory: Option<PathBuf>,
    /// Where the memory's encoder is now, if it has moved
    #[arg(long, value_name = "MODEL")]
    encoder: Option<String>,
}

impl MemoryFlags {
    pub fn open(&self) -> Result<Option<Memory>> {
        Ok(self.memory.as_ref().map(Memory::open).transpose()?)
    }

    /// Loads the encoder of `memory`, so that it can be searched.
    pub fn load(
        &self,
        memory: Option<Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Option<CaseBase>> {
        let load = |memory| timings.time("load", || CaseBase::new(memory, self.encoder.as_deref(), compute));
        Ok(memory.map(load).transpose()?)
    }
}
