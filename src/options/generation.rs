//! How hypotheses are generated.

use clap::{Args, ValueEnum};

use super::RewardOptions;
use super::reward::Predictor;
use super::shared::{SamplingOptions, languages_of};
use crate::error::needs;
use crate::sizes::step;
use crate::{
    Beam, CaseBase, Compute, Error, Generator, Hypothesis, Memory, Result, Sampling, Strategy, Timings,
};

pub(crate) const USUAL_BEAM: usize = 5;
/// Each thread works on about this many hypotheses, of at most this many sources, between two results.
const STEP_HYPOTHESES: usize = 8192;
const STEP_SOURCES: usize = 256;

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// Epsilon sampling
    Eps,
    /// Beam search
    Beam,
}

/// The model, the way to search and the word reward.
#[derive(Args)]
#[command(next_help_heading = "Generating")]
pub struct GenerationOptions {
    /// The translation model: a hub name or a folder [default: the memory's, or facebook/m2m100_418M]
    #[arg(long, value_name = "MODEL")]
    generator: Option<String>,
    /// How hypotheses are found [default: eps, or beam if --beam-size is given]
    #[arg(long = "sampling", value_enum)]
    method: Option<Method>,
    /// Paths that beam search keeps; 1 is greedy search [default: 5]
    #[arg(long, value_name = "N")]
    beam_size: Option<usize>,
    /// Stop hypotheses at this many tokens, the decoder's start and language tokens included
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    #[command(flatten)]
    sampling: SamplingOptions,
    /// The word reward.
    #[command(flatten)]
    pub reward: RewardOptions,
}

/// A generator with its strategy and its words.
pub struct Proposer {
    generator: Generator,
    strategy: Strategy,
    predictor: Predictor,
}

impl GenerationOptions {
    /// With no `count`, as many hypotheses as there usually are: the paper's N, or the whole beam.
    pub fn strategy(&self, count: Option<usize>) -> Result<Strategy> {
        self.strategy_or(count, Sampling::default().count)
    }

    /// With no `count`, the `usual` number of samples or the whole beam.
    pub fn strategy_or(&self, count: Option<usize>, usual: usize) -> Result<Strategy> {
        let strategy = match (self.method, self.beam_size) {
            (Some(Method::Eps), Some(_)) => {
                return Err(Error::Needs { user: "--beam-size".into(), missing: "--sampling beam" });
            }
            (Some(Method::Eps) | None, None) => Strategy::Sample(
                self.sampling.or(Sampling { count: count.unwrap_or(usual), ..Sampling::default() }),
            ),
            (_, size) => {
                let size = size.unwrap_or(USUAL_BEAM);
                Strategy::Search(Beam { size, count: count.unwrap_or(size) })
            }
        };
        strategy.check()?;
        Ok(strategy)
    }

    /// Reads the words and loads the generator. Knowing the number of `sources` gets errors sooner.
    pub fn load(
        &self,
        sources: Option<usize>,
        strategy: Strategy,
        memory: Option<&Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Proposer> {
        let stored = || Some(memory?.manifest().settings.generator.as_ref()?.model.pinned_name());
        let model = self.generator.clone().or_else(stored).unwrap_or(Generator::DEFAULT.into());
        let languages = self.sampling.languages.for_generator(memory, &model);
        memory.map(|memory| languages.check_same(&languages_of(memory))).transpose()?;
        needs(memory.is_some() || !self.reward.memory_words, "--memory-words", "a --memory")?;
        let predictor = self.reward.read(sources, &languages, timings)?;
        let generator = timings.time("load", || Generator::load(&model, &languages, compute))?;
        let generator = match self.max_length {
            Some(length) => generator.with_max_length(length)?,
            None => generator,
        };
        Ok(Proposer { generator, strategy, predictor })
    }
}

impl Proposer {
    /// The model.
    pub fn generator(&self) -> &Generator {
        &self.generator
    }

    /// Refuses `sources` that it cannot take, and warns of a glossary that does not fit them.
    pub fn check(&self, sources: &[String]) -> Result<Vec<String>> {
        self.predictor.check(sources.len())?;
        self.generator.check_lengths(sources).map(|()| self.predictor.warnings(sources))
    }

    pub(crate) fn set_reward(&mut self, strength: f32) {
        self.predictor.set_strength(strength);
    }

    /// Passes on a few `sources` at a time: the first one's index, the sources and their hypotheses.
    /// The memory's words come from `cases`.
    pub fn run<E: From<Error>>(
        &self,
        sources: &[String],
        cases: Option<&CaseBase>,
        timings: &Timings,
        mut consume: impl FnMut(usize, &[String], Vec<Vec<Hypothesis>>) -> Result<(), E>,
    ) -> Result<(), E> {
        let size = step(self.strategy.count().max(STEP_HYPOTHESES / STEP_SOURCES), STEP_HYPOTHESES);
        for (first, sources) in (0..).step_by(size).zip(sources.chunks(size)) {
            let words = self.predictor.predict(first, sources, cases, timings)?;
            let generate =
                || self.generator.generate(sources, &self.strategy, Some(&self.predictor.reward(&words)));
            consume(first, sources, timings.time("generate", generate)?)?;
        }
        Ok(())
    }
}
