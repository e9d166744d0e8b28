//! The word reward's options, and the word sets that they ask for.

use std::path::{Path, PathBuf};

use clap::Args;

use super::Settings;
use crate::error::{needs, require};
use crate::input::{TextFile, read_glossary};
use crate::words::{self, Entry, Glossary, WordSet};
use crate::{CaseBase, Languages, Result, Reward, Timings};

/// Which words to steer generation toward, and how strongly.
#[derive(Args)]
#[command(next_help_heading = "Word reward")]
pub struct RewardOptions {
    /// Terms to use: TSV, CSV, TBX, MUSE pairs, a Moses table or a learned lexicon; may be repeated
    #[arg(long, value_name = "FILE")]
    glossary: Vec<PathBuf>,
    /// Words to use: one line of them for each source, separated by spaces
    #[arg(long, value_name = "FILE")]
    words: Option<PathBuf>,
    /// Use the words of the nearest cases' references
    #[arg(long)]
    pub memory_words: bool,
    /// How much to add to the log-probability of each piece of those words [default: 5]
    #[arg(long, value_name = "λ")]
    pub reward: Option<f32>,
    /// Go on rewarding a word after it has been produced, as the paper does; words may loop
    #[arg(long)]
    reward_repeats: bool,
    /// A glossary that is not in a file.
    #[arg(skip)]
    pub terms: Vec<Entry>,
}

/// All that predicts words, read and checked.
pub(super) struct Predictor {
    glossaries: Vec<Glossary>,
    lines: Option<Vec<String>>,
    memory_words: bool,
    settings: Reward<'static>,
}

impl RewardOptions {
    /// The files that these flags name, and `others`.
    pub(crate) fn inputs_with<'a>(&'a self, others: &[&'a Option<PathBuf>]) -> Vec<Option<&'a Path>> {
        let others = others.iter().copied().flatten();
        self.glossary.iter().chain(&self.words).chain(others).map(|path| Some(path.as_path())).collect()
    }

    /// Whether any words are asked for.
    pub fn has_words(&self) -> bool {
        self.memory_words || !self.terms.is_empty() || !self.inputs_with(&[]).is_empty()
    }

    pub(crate) fn default_to_memory_words(&mut self) {
        self.memory_words |= !self.has_words();
    }

    /// Takes from tuned `settings` what the flags leave open.
    pub fn fill_from(&mut self, settings: &Settings) {
        self.reward = self.reward.or(settings.reward);
        self.memory_words |= settings.memory_words;
        self.reward_repeats |= settings.reward_repeats;
    }

    /// The settings for a `reward` that was tuned with these flags.
    pub(crate) fn tuned(&self, reward: Option<f32>) -> Settings {
        let is_on = reward.is_some_and(|reward| reward > 0.0);
        Settings::of_reward(reward, is_on && self.memory_words, is_on && self.reward_repeats)
    }

    pub(super) fn read(
        &self,
        sources: Option<usize>,
        languages: &Languages,
        timings: &Timings,
    ) -> Result<Predictor> {
        let settings = Reward {
            words: &[],
            strength: self.reward.unwrap_or(Reward::DEFAULT_STRENGTH),
            repeats: self.reward_repeats,
        };
        settings.check(0)?;
        needs(
            self.has_words() || self.reward.unwrap_or(0.0) == 0.0,
            "--reward",
            "--glossary, --words or --memory-words",
        )?;
        let mut lines = None;
        if let Some(path) = &self.words {
            let mut file = TextFile::open(Some(path))?;
            sources.map(|sources| file.expect_lines(sources, 1, "sources")).transpose()?;
            lines = Some(file.read()?);
        }
        let read = |path: &PathBuf| read_glossary(path, languages).map(Glossary::new);
        let own = (!self.terms.is_empty()).then(|| Ok(Glossary::new(self.terms.clone())));
        let glossaries =
            timings.time("words", || self.glossary.iter().map(read).chain(own).collect::<Result<_>>())?;
        Ok(Predictor { glossaries, lines, memory_words: self.memory_words, settings })
    }
}

impl Predictor {
    /// The word sets of `sources`, the first of which has the index `first`.
    pub fn predict(
        &self,
        first: usize,
        sources: &[String],
        cases: Option<&CaseBase>,
        timings: &Timings,
    ) -> Result<Vec<WordSet>> {
        let mut sets = match cases.filter(|_| self.memory_words && self.settings.strength > 0.0) {
            Some(cases) => words::from_nearest_cases(cases, sources, timings)?,
            None => vec![WordSet::new(); sources.len()],
        };
        timings.time("words", || {
            for ((index, source), set) in (first..).zip(sources).zip(&mut sets) {
                set.extend(self.glossaries.iter().flat_map(|glossary| glossary.words(source)));
                set.extend(words::listed(
                    self.lines
                        .iter()
                        .filter_map(|lines| lines.get(index))
                        .flat_map(|line| line.split_whitespace()),
                ));
            }
        });
        Ok(sets)
    }

    pub fn check(&self, sources: usize) -> Result<()> {
        let lines = self.lines.as_ref().map_or(sources, Vec::len);
        require(lines == sources, "the number of lines of --words", sources, lines)
    }

    /// Names each glossary that cannot do anything for `sources`.
    pub fn warnings(&self, sources: &[String]) -> Vec<String> {
        let unused = (1..).zip(&self.glossaries).filter(|(_, glossary)| !glossary.applies_to(sources));
        unused
            .map(|(number, _)| {
                format!("no source has a term of glossary {number}; is its source column first?")
            })
            .collect()
    }

    pub fn set_strength(&mut self, strength: f32) {
        self.settings.strength = strength;
    }

    pub fn reward<'a>(&self, words: &'a [WordSet]) -> Reward<'a> {
        Reward { words, ..self.settings }
    }
}
