//! Making hypotheses, for `generate` and `translate`.

use anyhow::{Result, bail, ensure};
use cbdt::input::TextFile;
use cbdt::{
    Beam, CaseBase, Compute, Error, Generator, Hypothesis, Memory, Sampling, Sentence, Strategy, Timings,
};
use clap::{Args, ValueEnum};
use rayon::prelude::*;

use super::flags::{SamplingFlags, languages_of};
use super::output::{note, note_cuts};
use super::reward::{Predictor, RewardFlags};
use super::step;

pub const USUAL_BEAM: usize = 5;
/// The flags that mean nothing when candidates are given.
pub const GENERATING: [&str; 9] = [
    "generator",
    "method",
    "beam_size",
    "max_length",
    "source_lang",
    "target_lang",
    "epsilon",
    "seed",
    "RewardFlags",
];

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// Epsilon sampling
    Eps,
    /// Beam search
    Beam,
}

#[derive(Args)]
#[command(next_help_heading = "Generating")]
pub struct GenerationFlags {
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
    sampling: SamplingFlags,
    #[command(flatten)]
    pub reward: RewardFlags,
}

/// Sources that have been checked, and the means to translate them.
pub struct Job {
    pub generator: Generator,
    strategy: Strategy,
    pub predictor: Predictor,
    sources: Vec<String>,
}

impl GenerationFlags {
    /// With no `count`, as many hypotheses as there usually are: the paper's N, or the whole beam.
    pub fn strategy(&self, count: Option<usize>) -> Result<Strategy> {
        self.strategy_or(count, Sampling::default().count)
    }

    /// With no `count`, the `usual` number of samples or the whole beam.
    pub fn strategy_or(&self, count: Option<usize>, usual: usize) -> Result<Strategy> {
        let strategy = match (self.method, self.beam_size) {
            (Some(Method::Eps), Some(_)) => bail!("--beam-size is for --sampling beam"),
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

    /// Loads the generator, and refuses any source that is too long for it.
    pub fn prepare(
        &self,
        mut file: TextFile,
        strategy: Strategy,
        memory: Option<&Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Job> {
        let stored = || Some(memory?.manifest().settings.generator.as_ref()?.model.pinned_name());
        let model = self.generator.clone().or_else(stored).unwrap_or(Generator::DEFAULT.into());
        let languages = self.sampling.languages.for_generator(memory, &model);
        memory.map(|memory| languages.check_same(&languages_of(memory))).transpose()?;
        ensure!(
            memory.is_some() || !self.reward.memory_words,
            "the settings ask for the words of a --memory"
        );
        let predictor = self.reward.read(file.line_count(), &languages, timings)?;
        let generator = timings.time("load", || Generator::load(&model, &languages, compute))?;
        let generator = match self.max_length {
            Some(length) => generator.with_max_length(length)?,
            None => generator,
        };
        let sources = checked_sources(&mut file, &generator)?;
        predictor.note_unused(&sources);
        Ok(Job { generator, strategy, predictor, sources })
    }
}

/// The lines of `file`, none of which is too long for `generator`.
pub fn checked_sources(file: &mut TextFile, generator: &Generator) -> Result<Vec<String>> {
    let sources = file.read()?;
    match sources
        .par_iter()
        .enumerate()
        .find_map_first(|(index, source)| generator.check_length(index, source).err())
    {
        Some(Error::SourceTooLong { index, tokens, limit }) => {
            let problem =
                format!("it has {tokens} tokens, and the generator takes at most {limit}; split it");
            Err(Error::Line { path: file.path().into(), line: index + 1, problem }.into())
        }
        Some(error) => Err(error.into()),
        None => Ok(sources),
    }
}

/// Says what the generator could not do.
pub fn note_generator(generator: &Generator) {
    note_cuts(generator.hypotheses_stopped(), 0);
    let words: Vec<_> = generator.unspellable_words().into_iter().collect();
    if !words.is_empty() {
        note(format_args!("warning: the generator cannot spell these, so they got no reward: {words:?}"));
    }
}

impl Job {
    /// Passes on a few sources at a time: the first one's index, the sources and their hypotheses.
    pub fn run(
        &self,
        cases: Option<&CaseBase>,
        timings: &Timings,
        mut consume: impl FnMut(usize, &[String], Vec<Vec<Hypothesis>>) -> Result<()>,
    ) -> Result<()> {
        let size = step(self.strategy.count().max(32), 8192);
        for (first, sources) in (0..).step_by(size).zip(self.sources.chunks(size)) {
            let words = self.predictor.predict(first, sources, cases, timings)?;
            let generate =
                || self.generator.generate(sources, &self.strategy, Some(&self.predictor.reward(&words)));
            consume(first, sources, timings.time("generate", generate)?)?;
        }
        note_generator(&self.generator);
        Ok(())
    }

    /// All sources with their hypotheses.
    pub fn sentences(&self, cases: Option<&CaseBase>, timings: &Timings) -> Result<Vec<Sentence>> {
        let mut all = Vec::new();
        self.run(cases, timings, |_, sources, hypotheses| {
            all.extend(as_sentences(sources, hypotheses));
            Ok(())
        })?;
        Ok(all)
    }
}

pub fn as_sentences(sources: &[String], hypotheses: Vec<Vec<Hypothesis>>) -> Vec<Sentence> {
    sources.iter().zip(hypotheses).map(|(source, made)| Sentence::generated(source, made)).collect()
}
