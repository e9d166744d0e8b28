//! Flags that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cbdt::{AnyMetric, CaseBase, Compute, Generator, Languages, Memory, Precision, Sampling, Timings};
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

#[derive(Clone, Copy, ValueEnum)]
enum Device {
    Auto,
    Cpu,
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct ComputeFlags {
    /// How much accuracy may be traded for speed and size
    #[arg(long, value_enum, default_value = "fast")]
    precision: PrecisionFlag,
    /// Tokens per forward pass and thread; changes speed and RAM, never a result
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// Where the models run; this build has only the CPU
    #[arg(long, value_enum, default_value = "auto")]
    device: Device,
}

impl ComputeFlags {
    pub fn compute(&self) -> Compute {
        match self.device {
            Device::Auto | Device::Cpu => Compute {
                precision: self.precision.into(),
                batch_size: self.batch_size,
                ..Compute::default()
            },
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
    /// Never sample a token less likely than this, unless it is the likeliest
    #[arg(long, default_value_t = Sampling::default().epsilon)]
    epsilon: f32,
    /// With a source's text, this fixes its samples
    #[arg(long, default_value_t = Sampling::default().seed)]
    seed: u64,
}

impl SamplingFlags {
    pub fn sampling(&self, count: usize) -> Sampling {
        Sampling { count, epsilon: self.epsilon, seed: self.seed }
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
