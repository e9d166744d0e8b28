//! The settings that come from flags or from the file that `cbdt tune` writes.

use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};

use super::MetricModelOption;
use crate::input::TextFile;
use crate::{
    AnyMetric, Comet, Compute, Decoder, Decoding, Error, Memory, Mixing, Result, Similarity, Temperatures,
    Timings,
};

/// How to choose among candidates.
#[derive(Args)]
#[command(next_help_heading = "Choosing")]
pub struct DecodingOptions {
    /// The file that cbdt tune saved; other flags override it
    #[arg(long = "settings", value_name = "FILE")]
    pub settings_file: Option<PathBuf>,
    #[command(flatten)]
    given: Settings,
    #[command(flatten)]
    model: MetricModelOption,
}

/// What `cbdt tune` saves. Any setting may be left open.
#[derive(Args, Clone, Copy, Default, Deserialize, Serialize)]
#[command(next_help_heading = "Choosing")]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The rule for choosing [default: mbr-cbdt with a memory, mbr-tm if it has no hypotheses, else mbr]
    #[arg(long, value_enum)]
    #[serde(with = "by_name")]
    pub decoder: Option<Decoder>,
    /// The utility, and the rewards to use [default: chrf, or cometkiwi for rerank]
    #[arg(long, value_enum)]
    #[serde(with = "by_name")]
    pub metric: Option<AnyMetric>,
    /// How cbdt compares candidates with hypotheses [default: embedding, if the memory has their vectors]
    #[arg(long, value_enum)]
    #[serde(with = "by_name")]
    similarity: Option<Similarity>,
    /// Cases to retrieve [default: the decoder's own; 256 for the paper's]
    #[arg(short)]
    k: Option<usize>,
    /// The temperature over the cases [default: the decoder's own; 0.1 for the paper's]
    #[arg(long)]
    tau_x: Option<f32>,
    /// The temperature over one case's hypotheses [default: 0.01, or 0.1 with --similarity chrf]
    #[arg(long)]
    tau_y: Option<f32>,
    /// The memory's share of a combined score [default: the decoder's own; 0.5 for the paper's]
    #[arg(long)]
    mix: Option<f64>,
    /// Whether that share depends on the sentence [default: fixed, but adaptive for mbr-tm without --mix]
    #[arg(long, value_enum)]
    #[serde(with = "by_name")]
    mixing: Option<Mixing>,
    #[arg(skip)]
    pub(super) reward: Option<f32>,
    #[arg(skip)]
    pub(super) memory_words: bool,
    #[arg(skip)]
    pub(super) reward_repeats: bool,
}

impl DecodingOptions {
    /// The model of a learned `metric`: the one asked for, or that of the `memory`'s rewards, or the usual one.
    pub fn load_model(
        &self,
        metric: AnyMetric,
        memory: Option<&Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Option<Comet>> {
        let stored = memory.and_then(|memory| memory.manifest().settings.reward_models.get(metric.name()));
        let model = self.model.for_one_of(&[metric])?.or(stored.map(|model| model.pinned_name()));
        timings.time("load", || metric.load(model.as_deref(), compute))
    }

    /// [`Self::load_model`], if `decoding` computes its metric at all.
    pub fn model_for(
        &self,
        decoding: &Decoding,
        memory: Option<&Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Option<Comet>> {
        if decoding.decoder.runs_metric() {
            self.load_model(decoding.metric, memory, compute, timings)
        } else {
            Ok(None)
        }
    }

    /// The flags, with the gaps filled from the file.
    pub fn read(&self) -> Result<Settings> {
        let Some(path) = &self.settings_file else { return Ok(self.given) };
        let text = TextFile::open(Some(path))?.read()?.join("\n");
        let file: Settings = serde_json::from_str(&text)
            .map_err(|error| Error::File { path: path.clone(), problem: error.to_string() })?;
        Ok(Settings {
            decoder: self.given.decoder.or(file.decoder),
            metric: self.given.metric.or(file.metric),
            similarity: self.given.similarity.or(file.similarity),
            k: self.given.k.or(file.k),
            tau_x: self.given.tau_x.or(file.tau_x),
            tau_y: self.given.tau_y.or(file.tau_y),
            mix: self.given.mix.or(file.mix),
            mixing: self.given.mixing.or(file.mixing),
            ..file
        })
    }
}

impl Settings {
    pub(super) fn of_reward(reward: Option<f32>, memory_words: bool, reward_repeats: bool) -> Self {
        Self { reward, memory_words, reward_repeats, ..Self::default() }
    }

    /// These settings with those of a tuned `decoding`.
    pub fn with(self, decoding: &Decoding) -> Self {
        let Decoding { decoder, metric, similarity, k, temperatures, mix, mixing } = *decoding;
        Self {
            decoder: Some(decoder),
            metric: Some(metric),
            similarity: decoder.uses_similarity().then_some(similarity),
            k: Some(k),
            tau_x: Some(temperatures.source),
            tau_y: decoder.uses_similarity().then_some(temperatures.hypothesis),
            mix: decoder.is_combined().then_some(mix),
            mixing: decoder.is_combined().then_some(mixing),
            ..self
        }
    }

    /// Fills the gaps with what suits `memory`, and checks that it can serve.
    pub fn decoding(&self, memory: Option<&Memory>) -> Result<Decoding> {
        let suited = match self.metric {
            Some(metric) if !metric.needs_references() => Decoding::new(Decoder::Rerank),
            _ => memory.map_or(Decoding::new(Decoder::Mbr), Decoding::suiting),
        };
        let usual = Decoding::with(
            self.decoder.unwrap_or(suited.decoder),
            self.similarity.unwrap_or(suited.similarity),
        );
        let decoding = Decoding {
            metric: self.metric.unwrap_or(usual.metric),
            k: self.k.unwrap_or(usual.k),
            temperatures: Temperatures {
                source: self.tau_x.unwrap_or(usual.temperatures.source),
                hypothesis: self.tau_y.unwrap_or(usual.temperatures.hypothesis),
            },
            mix: self.mix.unwrap_or(usual.mix),
            mixing: self.mixing.or(self.mix.map(|_| Mixing::Fixed)).unwrap_or(usual.mixing),
            ..usual
        };
        decoding.check()?;
        decoding.check_memory(memory)?;
        Ok(decoding)
    }
}

/// A choice is stored by its name on the command line.
mod by_name {
    use clap::ValueEnum;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<T: ValueEnum, S: Serializer>(value: &Option<T>, to: S) -> Result<S::Ok, S::Error> {
        value.as_ref().and_then(T::to_possible_value).as_ref().map(|value| value.get_name()).serialize(to)
    }

    pub fn deserialize<'a, T: ValueEnum, D: Deserializer<'a>>(from: D) -> Result<Option<T>, D::Error> {
        let parse = |name: String| T::from_str(&name, true).map_err(de::Error::custom);
        Option::<String>::deserialize(from)?.map(parse).transpose()
    }
}
