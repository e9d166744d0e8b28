//! The word reward: which next tokens are helped, after each prefix.
//!
//! A form is helped along the pieces that the generator's tokenizer gives it, from the first on. It
//! counts as produced once its text is in the output, however that was pieced together.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::Result;
use crate::error::require;
use crate::model::{Choice, Translator};
use crate::split::{is_joining, is_unspaced};
use crate::words::WordSet;

/// A form that was begun and dropped this often is no longer helped, so that its start cannot loop.
const MAX_FALSE_STARTS: u8 = 3;
/// A word produced this many times more than expected shows that the model is looping.
const LOOPING: u32 = 2;
/// A form of more bytes than this counts as produced in any case, and as the start of a compound.
/// A shorter one may then be another word.
const SHORT_BYTES: usize = 4;
/// A word may follow these without a space.
const OPENING: &str = "([{<\"'„“‚‘«»‹›¿¡-/";
/// These follow a word without a space.
const CLOSING: &str = ".,;:!?)]}";

/// The words to help, and by how much.
#[derive(Clone, Copy, Debug)]
pub struct Reward<'a> {
    /// One set per source.
    pub words: &'a [WordSet],
    /// λ, which is added to the log-probability of each helped piece.
    pub strength: f32,
    /// Whether a word is helped again after it has been produced as often as expected.
    pub repeats: bool,
}

impl Reward<'_> {
    /// The λ that suits glossaries, lexicons and a memory's words.
    pub const DEFAULT_STRENGTH: f32 = 5.0;
    /// Above this, the model no longer has a say.
    const MAX_STRENGTH: f32 = 100.0;

    /// Refuses a strength that is out of range, or a number of sets other than `sources`.
    pub fn check(&self, sources: usize) -> Result<()> {
        let range = 0.0..=Self::MAX_STRENGTH;
        require(
            range.contains(&self.strength),
            "the reward",
            format!("from 0 to {}", range.end()),
            self.strength,
        )?;
        require(
            self.words.len() == sources,
            "the number of word sets",
            format!("that of the sources, {sources}"),
            self.words.len(),
        )
    }
}

/// One way to write a form.
struct Spelling {
    word: usize,
    tokens: Vec<u32>,
    bonus: f32,
    /// Whether it starts with the space before the word.
    is_spaced: bool,
    /// Without that space.
    text: String,
    lowercase: String,
}

impl Spelling {
    fn may_follow(&self, last: Option<char>) -> bool {
        let first = self.text.chars().next().unwrap_or(' ');
        match last {
            None => self.is_spaced,
            Some(last) if self.is_spaced => {
                !(CLOSING.contains(first) || last == ' ' || is_unspaced(first) && is_unspaced(last))
            }
            Some(last) => !is_joining(first) || is_unspaced(last) || OPENING.contains(last),
        }
    }

    /// Whether the output ends with this form, as a word of its own.
    fn ends(&self, progress: &Progress) -> bool {
        let before = match self.text.len() > SHORT_BYTES {
            true => progress.lowercase.strip_suffix(&self.lowercase),
            false => progress.text.strip_suffix(&self.text),
        };
        before.is_some_and(|before| !(before.ends_with(is_joining) && self.text.starts_with(is_joining)))
    }
}

/// The tokens of forms, with and without a space before them. Sources share most of their words.
pub(super) type Spelled<'a> = HashMap<&'a str, Vec<(Vec<u32>, bool)>>;

/// One source's word set, in the generator's tokens.
#[derive(Default)]
pub(super) struct Guide {
    spellings: Vec<Spelling>,
    expected: Vec<u32>,
    repeats: bool,
}

/// What one prefix has done with its guide's words.
#[derive(Clone, Default)]
pub(super) struct Progress {
    text: String,
    lowercase: String,
    /// Per word, how often it has been produced.
    produced: Vec<u32>,
    /// Per spelling, how often it was begun and dropped.
    false_starts: Vec<u8>,
    /// The spellings under way, each with its number of pieces so far.
    under_way: Vec<(usize, usize)>,
    /// The short spellings that the last token completed. They do not count if the word goes on.
    unconfirmed: Vec<usize>,
    /// The reward for the forms produced, and for the pieces of those under way.
    kept: f32,
    advanced: f32,
}

impl Progress {
    /// The reward so far. What was given for a form that was then dropped is taken back.
    pub fn reward(&self) -> f32 {
        self.kept + self.advanced
    }
}

/// Spells every form of `sets`, and adds those that the vocabulary cannot spell to `unspellable`.
pub(super) fn spell<'a>(
    translator: &Translator,
    sets: &'a [WordSet],
    unspellable: &mut BTreeSet<String>,
) -> Result<Spelled<'a>> {
    let forms: foldhash::HashSet<&str> =
        sets.iter().flatten().flat_map(|word| &word.forms).map(|form| form.0.as_str()).collect();
    let spelled = Vec::from_iter(forms).into_par_iter().map(|form| Ok((form, translator.spellings(form)?)));
    let spelled: Spelled = spelled.collect::<Result<Vec<_>>>()?.into_iter().collect();
    unspellable.extend(spelled.iter().filter(|(_, ways)| ways.is_empty()).map(|(form, _)| form.to_string()));
    Ok(spelled)
}

impl Guide {
    pub fn new(translator: &Translator, words: &WordSet, spelled: &Spelled, reward: &Reward) -> Self {
        let mut spellings = Vec::new();
        for (word, forms) in words.iter().map(|word| &word.forms).enumerate() {
            for (form, share) in forms.iter().filter(|(_, share)| *share > 0.0) {
                for (tokens, is_spaced) in spelled[form.as_str()].iter().cloned() {
                    let text = tokens
                        .iter()
                        .map(|&token| translator.piece(token))
                        .collect::<String>()
                        .trim_start()
                        .to_owned();
                    let bonus = reward.strength * share.min(1.0);
                    spellings.push(Spelling {
                        word,
                        tokens,
                        bonus,
                        is_spaced,
                        lowercase: text.to_lowercase(),
                        text,
                    });
                }
            }
        }
        Self { spellings, expected: words.iter().map(|word| word.count).collect(), repeats: reward.repeats }
    }

    pub fn start(&self) -> Progress {
        Progress {
            produced: vec![0; self.expected.len()],
            false_starts: vec![0; self.spellings.len()],
            ..Progress::default()
        }
    }

    /// Each spelling that the next token could start or continue, with the number of its next piece.
    fn offers<'a>(&'a self, progress: &'a Progress) -> impl Iterator<Item = (usize, usize)> + 'a {
        let last = progress.text.chars().next_back();
        let is_due = |word: usize| self.repeats || progress.produced[word] < self.expected[word];
        let starts = self.spellings.iter().enumerate().filter(move |(number, spelling)| {
            progress.false_starts[*number] < MAX_FALSE_STARTS && spelling.may_follow(last)
        });
        let all = progress.under_way.iter().copied().chain(starts.map(|(number, _)| (number, 0)));
        all.filter(move |&(number, _)| is_due(self.spellings[number].word))
    }

    /// The helped next tokens with their bonuses, in order of token. Words forced on a model can
    /// derail it, so the `end` token is helped too once the output repeats one or `is_overlong`.
    pub fn bonuses(&self, progress: &Progress, end: u32, is_overlong: bool) -> Vec<(u32, f32)> {
        // Starting a form must not tie with finishing the one under way, or only starts would come out.
        let unfinished = progress.under_way.iter().filter(|_| progress.advanced > 0.0);
        let rival = unfinished.map(|&(number, _)| self.spellings[number].bonus).fold(0.0, f32::max);
        let offer = |(number, piece): (usize, usize)| {
            let Spelling { tokens, bonus, .. } = &self.spellings[number];
            (tokens[piece], if piece == 0 { (bonus - rival).max(0.0) } else { *bonus })
        };
        let mut bonuses: Vec<_> = self.offers(progress).map(offer).collect();
        let loops = |word: usize| progress.produced[word] >= self.expected[word].saturating_add(LOOPING);
        let culprits =
            self.spellings.iter().filter(|spelling| !self.repeats && (is_overlong || loops(spelling.word)));
        bonuses.extend(culprits.map(|spelling| (end, spelling.bonus)));
        bonuses.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        bonuses.dedup_by_key(|bonus| bonus.0);
        bonuses
    }

    /// The state after `token`, which was given `bonus`.
    pub fn advance(&self, translator: &Translator, progress: &Progress, token: u32, bonus: f32) -> Progress {
        if self.spellings.is_empty() {
            return Progress::default();
        }
        let (mut next, piece) = (progress.clone(), translator.piece(token));
        next.text.push_str(&piece);
        next.lowercase.push_str(&piece.to_lowercase());
        let (taken, others): (Vec<_>, Vec<_>) =
            self.offers(progress).partition(|&(number, at)| self.spellings[number].tokens[at] == token);
        let goes_on = taken.iter().any(|&(_, at)| at > 0);
        for &(number, _) in others.iter().filter(|&&(_, at)| at > 0 && !goes_on) {
            next.false_starts[number] = next.false_starts[number].saturating_add(1);
        }
        next.advanced =
            if taken.is_empty() { 0.0 } else { bonus } + if goes_on { progress.advanced } else { 0.0 };
        if taken.iter().any(|&(number, at)| at + 1 == self.spellings[number].tokens.len()) {
            next.kept += std::mem::take(&mut next.advanced);
        }
        next.under_way = taken.into_iter().map(|(number, at)| (number, at + 1)).collect();
        next.under_way.retain(|&(number, at)| at < self.spellings[number].tokens.len());
        if !piece.is_empty() {
            self.count_produced(&mut next, &piece);
        }
        next
    }

    /// Counts the words that the output ends with, now that it has gained `piece`.
    fn count_produced(&self, progress: &mut Progress, piece: &str) {
        for number in
            std::mem::take(&mut progress.unconfirmed).into_iter().filter(|_| piece.starts_with(is_joining))
        {
            progress.produced[self.spellings[number].word] -= 1;
            progress.false_starts[number] = progress.false_starts[number].saturating_add(1);
        }
        let mut counted = None;
        for (number, spelling) in self.spellings.iter().enumerate() {
            if counted != Some(spelling.word) && spelling.ends(progress) {
                counted = Some(spelling.word);
                progress.produced[spelling.word] += 1;
                if spelling.text.len() <= SHORT_BYTES && spelling.text.ends_with(is_joining) {
                    progress.unconfirmed.push(number);
                }
            }
        }
    }
}

/// A possible next token, with the reward that it would get.
#[derive(Clone, Copy)]
pub(super) struct Helped {
    pub choice: Choice,
    pub bonus: f32,
}

impl Helped {
    pub fn all(choices: Vec<Choice>, bonuses: &[(u32, f32)]) -> Vec<Self> {
        let bonus =
            |token| bonuses.binary_search_by_key(&token, |bonus| bonus.0).map_or(0.0, |at| bonuses[at].1);
        choices.into_iter().map(|choice| Self { choice, bonus: bonus(choice.token) }).collect()
    }

    pub fn score(&self) -> f32 {
        self.choice.log_prob + self.bonus
    }
}
