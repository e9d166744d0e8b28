//! The word reward's flags, and the word sets that they ask for.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cbdt::input::{TextFile, read_glossary};
use cbdt::words::{self, Glossary, WordSet};
use cbdt::{CaseBase, Languages, Reward, Timings};
use clap::Args;

use super::output::note;

#[derive(Args)]
#[command(next_help_heading = "Word reward")]
pub struct RewardFlags {
    /// Terms to use: TSV, CSV, TBX, MUSE pairs, a Moses table or a learned lexicon; may be repeated
    #[arg(long, value_name = "FILE")]
    glossary: Vec<PathBuf>,
    /// Words to use: one line of them for each source, separated by spaces
    #[arg(long, value_name = "FILE")]
    words: Option<PathBuf>,
    /// Use the words of the nearest cases' references
    #[arg(long, requires = "memory")]
    pub memory_words: bool,
    /// How much to add to the log-probability of each piece of those words [default: 5]
    #[arg(long, value_name = "λ")]
    reward: Option<f32>,
    /// Go on rewarding a word after it has been produced, as the paper does; words may loop
    #[arg(long)]
    reward_repeats: bool,
}

/// All that predicts words, read and checked.
pub struct Predictor {
    glossaries: Vec<Glossary>,
    lines: Vec<String>,
    memory_words: bool,
    settings: Reward<'static>,
}

impl RewardFlags {
    pub fn inputs(&self) -> impl Iterator<Item = Option<&Path>> {
        self.glossary.iter().chain(&self.words).map(|path| Some(path.as_path()))
    }

    pub fn read(&self, sources: usize, languages: &Languages, timings: &Timings) -> Result<Predictor> {
        let settings = Reward {
            words: &[],
            strength: self.reward.unwrap_or(Reward::DEFAULT_STRENGTH),
            repeats: self.reward_repeats,
        };
        settings.check(0)?;
        let has_words = self.memory_words || self.inputs().next().is_some();
        ensure!(
            has_words || self.reward.unwrap_or(0.0) == 0.0,
            "--reward needs --glossary, --words or --memory-words"
        );
        let mut lines = Vec::new();
        if let Some(path) = &self.words {
            let mut file = TextFile::open(Some(path))?;
            file.expect_lines(sources, 1, "sources")?;
            lines = file.read()?;
        }
        let read = |path: &PathBuf| read_glossary(path, languages).map(Glossary::new);
        let glossaries =
            timings.time("words", || self.glossary.iter().map(read).collect::<Result<_, _>>())?;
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
        let mut sets = match cases.filter(|_| self.memory_words) {
            Some(cases) => words::from_nearest_cases(cases, sources, timings)?,
            None => vec![WordSet::new(); sources.len()],
        };
        timings.time("words", || {
            for ((index, source), set) in (first..).zip(sources).zip(&mut sets) {
                set.extend(self.glossaries.iter().flat_map(|glossary| glossary.words(source)));
                set.extend(words::listed(
                    self.lines.get(index).into_iter().flat_map(|line| line.split_whitespace()),
                ));
            }
        });
        Ok(sets)
    }

    /// Warns of a glossary that cannot do anything for `sources`.
    pub fn note_unused(&self, sources: &[String]) {
        for number in
            (0..self.glossaries.len()).filter(|&number| !self.glossaries[number].applies_to(sources))
        {
            note(format_args!(
                "warning: no source has a term of glossary {}; is its source column first?",
                number + 1
            ));
        }
    }

    pub fn reward<'a>(&self, words: &'a [WordSet]) -> Reward<'a> {
        Reward { words, ..self.settings }
    }
}
