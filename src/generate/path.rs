//! A translation in the making, as sampling and beam search both extend it.

use super::Hypothesis;
use super::queue::Source;
use super::reward::{Helped, Progress};
use crate::Result;
use crate::model::{Keep, Prefix, PrefixTree, Translator};

/// The reward is divided by a blend of the path's length and the source's. At 1, the path's alone,
/// it pays to drop other words; at 0 it pays to ramble until every word has found a place.
const OWN_LENGTH_POWER: f32 = 0.4;

pub(super) struct Path<'a> {
    pub source: &'a Source<'a>,
    prefix: Prefix,
    log_prob: f32,
    progress: Progress,
    has_ended: bool,
}

impl<'a> Path<'a> {
    pub fn new(source: &'a Source<'a>, prefix: Prefix) -> Self {
        Self { source, prefix, log_prob: 0.0, progress: source.guide.start(), has_ended: false }
    }

    /// The tokens that may follow each path: those to `keep`, and those that the reward helps.
    pub fn step(
        paths: &[&Self],
        translator: &Translator,
        tree: &mut PrefixTree,
        keep: Keep,
    ) -> Result<Vec<Vec<Helped>>> {
        let bonuses: Vec<_> = paths
            .iter()
            .map(|path| path.source.guide.bonuses(&path.progress, translator.end_token(), path.is_overlong()))
            .collect();
        let asked: Vec<Vec<u32>> =
            bonuses.iter().map(|bonuses| bonuses.iter().map(|bonus| bonus.0).collect()).collect();
        let choices = tree.step(&paths.iter().map(|path| &path.prefix).collect::<Vec<_>>(), keep, &asked)?;
        Ok(choices
            .into_iter()
            .zip(&bonuses)
            .map(|(choices, bonuses)| Helped::all(choices, bonuses))
            .collect())
    }

    pub fn then(&self, translator: &Translator, Helped { choice, bonus }: Helped) -> Self {
        Self {
            source: self.source,
            prefix: self.prefix.then(choice.token),
            log_prob: self.log_prob + choice.log_prob,
            progress: self.source.guide.advance(translator, &self.progress, choice.token, bonus),
            has_ended: choice.token == translator.end_token(),
        }
    }

    /// The number of tokens.
    pub fn len(&self) -> usize {
        self.prefix.len()
    }

    /// The log-probability plus the reward.
    pub fn score(&self) -> f32 {
        self.log_prob + self.progress.reward()
    }

    /// What finished paths are ranked by: the log-probability and the reward, each per token.
    pub fn mean_score(&self) -> f32 {
        let (own, source) = (self.len() as f32, self.source.tokens.len() as f32);
        let reward = self.progress.reward() / (source * (own / source).powf(OWN_LENGTH_POWER));
        self.log_prob / (self.source.forced + self.len()) as f32 + reward
    }

    /// Whether it is within a third of the length limit.
    fn is_overlong(&self) -> bool {
        3 * self.len() > 2 * self.source.limit
    }

    /// Whether it has ended or may not grow.
    pub fn is_finished(&self) -> bool {
        self.has_ended || self.len() >= self.source.limit
    }

    pub fn hypothesis(&self, translator: &Translator) -> Result<Hypothesis> {
        let tokens = self.prefix.tokens();
        Ok(Hypothesis {
            text: translator.text(&tokens)?,
            tokens,
            log_prob: self.log_prob,
            ended: self.has_ended,
        })
    }
}
