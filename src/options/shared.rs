//! Options that several jobs share.

use std::num::NonZeroUsize;

use clap::{Args, ValueEnum};

use crate::error::needs;
use crate::{AnyMetric, Backend, Compute, Generator, Languages, Memory, Precision, Result, Sampling};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum PrecisionOption {
    /// Quantised arithmetic and approximate search
    Fast,
    /// f32 throughout and exhaustive search
    Exact,
}

impl From<PrecisionOption> for Precision {
    fn from(flag: PrecisionOption) -> Self {
        match flag {
            PrecisionOption::Fast => Self::Fast,
            PrecisionOption::Exact => Self::Exact,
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

/// How the models run.
#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct ComputeOptions {
    /// How much accuracy may be traded for speed and size [default: fast]
    #[arg(long, value_enum)]
    precision: Option<PrecisionOption>,
    /// Tokens per forward pass and thread [default: by the model, and by a GPU's free memory]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// Where the models run: cpu, cuda, cuda:N, or auto for a GPU if this build can use one
    #[arg(long, value_parser = device, default_value = "auto")]
    device: Device,
}

impl ComputeOptions {
    /// What was asked for, or else the fastest.
    pub fn compute(&self) -> Compute {
        self.or_at(Precision::default())
    }

    pub(super) fn or_at(&self, usual: Precision) -> Compute {
        let backend = self.device.0.unwrap_or_else(Backend::fastest);
        Compute {
            precision: self.precision.map_or(usual, Precision::from),
            backend,
            batch_size: self.batch_size,
        }
    }
}

/// The direction of translation.
#[derive(Args)]
pub struct LanguageOptions {
    /// The sources' language, as an ISO 639 code [default: the memory's, a Marian model's, a corpus's, or en]
    #[arg(long, value_name = "CODE")]
    source_lang: Option<String>,
    /// The translations' language [default: the memory's, a Marian model's, a corpus's, or de]
    #[arg(long, value_name = "CODE")]
    target_lang: Option<String>,
}

pub(super) fn languages_of(memory: &Memory) -> Languages {
    let settings = &memory.manifest().settings;
    Languages { source: settings.source_language.clone(), target: settings.target_language.clone() }
}

impl LanguageOptions {
    /// The source and the target language, where they were asked for.
    pub fn asked(&self) -> [Option<String>; 2] {
        [self.source_lang.clone(), self.target_lang.clone()]
    }

    /// Those asked for, or else the memory's.
    pub fn or_those_of(&self, memory: Option<&Memory>) -> Languages {
        memory.map_or_else(Languages::default, languages_of).but(self.asked())
    }

    /// Without a memory, a `generator` of one language pair supplies the defaults. One that cannot
    /// be read is reported when it is loaded, after the cheaper checks.
    pub fn for_generator(&self, memory: Option<&Memory>, generator: &str) -> Languages {
        let own = || Generator::default_languages(generator).unwrap_or_default();
        memory.map_or_else(own, languages_of).but(self.asked())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Generating")]
pub(super) struct SamplingOptions {
    #[command(flatten)]
    pub languages: LanguageOptions,
    /// Never sample a token less likely than this, unless it is the likeliest [default: 0.02]
    #[arg(long)]
    epsilon: Option<f32>,
    /// With a source's text, this fixes its samples [default: 0]
    #[arg(long)]
    seed: Option<u64>,
}

impl SamplingOptions {
    /// `usual`, but for what the flags say.
    pub fn or(&self, usual: Sampling) -> Sampling {
        Sampling {
            epsilon: self.epsilon.unwrap_or(usual.epsilon),
            seed: self.seed.unwrap_or(usual.seed),
            ..usual
        }
    }
}

/// The model of a learned metric.
#[derive(Args)]
pub struct MetricModelOption {
    /// The model of comet or cometkiwi [default: the memory's, or Unbabel's wmt22 one]
    #[arg(long, value_name = "MODEL")]
    metric_model: Option<String>,
}

impl MetricModelOption {
    /// The model, if one was given. Exactly one of `metrics` must then take it.
    pub fn for_one_of(&self, metrics: &[AnyMetric]) -> Result<Option<String>> {
        let learned = metrics.iter().filter(|metric| metric.is_learned()).count();
        needs(
            self.metric_model.is_none() || learned == 1,
            "--metric-model",
            "one --metric comet or cometkiwi",
        )?;
        Ok(self.metric_model.clone())
    }
}
