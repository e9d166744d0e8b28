//! Which two of a file's columns, fields or languages are the source and the reference.

use crate::model::Language;
use crate::{Languages, Result};

const ROLES: [&[&str]; 2] = [
    &["source", "src", "original", "msgid", "input"],
    &["target", "tgt", "trg", "reference", "ref", "translation", "msgstr", "output"],
];
/// A column's name may add these to its role or language, as in `source_text` and `sentence_de`.
const FILLERS: [&str; 4] = ["text", "sentence", "segment", "string"];
/// Far more often a row's number than Indonesian or Norwegian.
const NUMBERINGS: [&str; 2] = ["id", "no"];

/// What is wanted from a corpus. What is left open is taken from the file.
#[derive(Clone, Debug, Default)]
pub struct Sides {
    /// The languages of the sources and of the references.
    pub languages: [Option<String>; 2],
    /// The two columns by name, or by number from 1, whatever they are called.
    pub columns: Option<[String; 2]>,
}

/// The words of a column's name that are not fillers.
fn words(name: &str) -> Vec<String> {
    let name = name.to_lowercase();
    let words = name.split([' ', '_', '.', '(', ')', '[', ']', ':']);
    words.filter(|word| !word.is_empty() && !FILLERS.contains(word)).map(String::from).collect()
}

fn has_role(name: &str, side: usize) -> bool {
    matches!(&words(name)[..], [word] if ROLES[side].contains(&word.as_str()))
}

/// The language tag in a name such as `de-DE`, `German`, `translation.de` or `Target (de)`, or else the name.
fn tag(name: &str) -> String {
    let mut words = words(name);
    words.retain(|word| !ROLES.concat().contains(&word.as_str()));
    match &words[..] {
        [_] | [_, _] if Language::named(&words.join("-")).is_some() => words.join("-"),
        _ if name.contains('(') => name.into(),
        _ => String::new(),
    }
}

/// The language of a `tag` that is unlikely to mean anything else. Most three letters are some language's code.
fn evident(tag: &str) -> Option<Language> {
    Language::named(tag).filter(|language| language.code.len() == 2 && !NUMBERINGS.contains(&tag))
}

fn differ(a: &str, b: Option<&str>) -> bool {
    b.is_none_or(|b| Language::named(a) != Language::named(b))
}

/// Whether `name` reads like a column's name. `To` and `An` are words, where `to` and `AN` may be codes.
pub(super) fn is_label(name: &str) -> bool {
    let is_word = name.len() <= 3 && name != name.to_lowercase() && name != name.to_uppercase();
    has_role(name, 0) || has_role(name, 1) || !is_word && evident(&tag(name)).is_some()
}

/// Whether two of `names` are labels with different meanings, unlike `German` and `Deutsch`.
pub(super) fn is_header(names: &[String]) -> bool {
    let meaning = |name: &String| (has_role(name, 0), evident(&tag(name)));
    let mut meanings = names.iter().filter(|name| is_label(name)).map(meaning);
    meanings.next().is_some_and(|first| meanings.any(|other| other != first))
}

impl Sides {
    pub(super) fn check(&self) -> Result<()> {
        self.languages(self).resolve().map(drop)
    }

    /// The columns from 0, if both are given by number.
    pub(super) fn numbers(&self) -> Option<[usize; 2]> {
        let [source, reference] =
            self.columns.as_ref()?.each_ref().map(|text| text.parse::<usize>().ok()?.checked_sub(1));
        Some([source?, reference?])
    }

    /// The languages to record: as they were `asked` for, or else without a region that no model knows.
    pub(super) fn languages(&self, asked: &Self) -> Languages {
        let code = |side: usize| {
            let tag = self.languages[side].as_ref()?;
            let has_script =
                |code| code == "zh" || tag.split(['-', '_']).nth(1).is_some_and(|part| part.len() == 4);
            let code = Language::named(tag)?.code;
            Some(if has_script(code) && tag.to_lowercase().starts_with(code) {
                tag.clone()
            } else {
                code.into()
            })
        };
        let [source, target] = [0, 1].map(|side| asked.languages[side].clone().or_else(|| code(side)));
        let usual = Languages::default();
        Languages { source: source.unwrap_or(usual.source), target: target.unwrap_or(usual.target) }
    }

    /// Follows the direction that a file `declared`, where none was asked for.
    pub(super) fn prefer(&mut self, declared: [Option<&str>; 2]) {
        let is_open = self.languages == [None, None];
        for (side, tag) in declared.into_iter().enumerate() {
            let fits = |tag: &&str| {
                Language::named(tag).is_some()
                    && (is_open || differ(tag, self.languages[1 - side].as_deref()))
            };
            self.languages[side] = self.languages[side].clone().or(tag.filter(fits).map(String::from));
        }
    }

    /// Names for a file's source and target. One whose language is not `declared` is taken to be as wanted.
    pub(super) fn names_of(&self, declared: [Option<&str>; 2]) -> Vec<String> {
        let declared = declared.map(|tag| tag.filter(|tag| Language::named(tag).is_some()));
        let name = |side: usize| match (declared[side], declared[1 - side]) {
            (Some(tag), _) => tag.into(),
            (None, None) => ROLES[side][0].into(),
            (None, other) => {
                let mut guesses =
                    [side, 1 - side].into_iter().filter_map(|side| self.languages[side].clone());
                let usual = [usual(side), usual(1 - side)].into_iter().find(|tag| differ(tag, other));
                guesses.find(|tag| differ(tag, other)).or(usual).unwrap_or_default()
            }
        };
        vec![name(0), name(1)]
    }

    /// The places of the two sides among `names`, and these sides with the languages that they turned
    /// out to have. Fails if several fit.
    pub(super) fn find(&self, names: &[String]) -> Result<Option<([usize; 2], Self)>, String> {
        let tags: Vec<_> = names.iter().map(|name| tag(name)).collect();
        if let Some(columns) = &self.columns {
            let named = |wanted: &String| {
                let wanted = wanted.trim().to_lowercase();
                let fits = |name: &str| name == wanted || name.strip_prefix("translation.") == Some(&wanted);
                names.iter().position(|name| fits(&name.to_lowercase()))
            };
            let numbered =
                self.numbers().filter(|numbers| numbers.iter().all(|&number| number < names.len()));
            let places = named(&columns[0]).zip(named(&columns[1])).map(<[_; 2]>::from).or(numbered);
            return Ok(places.map(|places| {
                let mut found = self.clone();
                found.prefer(places.map(|place| evident(&tags[place]).map(|_| tags[place].as_str())));
                (places, found)
            }));
        }
        if let Some(Languages { source, target }) = self.infer(&tags) {
            let languages = Languages { source: source.clone(), target: target.clone() };
            let places = match (languages.find(0, &tags), languages.find(1, &tags)) {
                (Ok(None), _) | (_, Ok(None)) => None,
                (source, target) => source?.zip(target?).filter(|(source, target)| source != target),
            };
            if let Some(places) = places.map(<[_; 2]>::from) {
                places
                    .iter()
                    .try_for_each(|&place| only(names, |other| tags[other] == tags[place]).map(drop))?;
                return Ok(Some((places, Self { languages: [Some(source), Some(target)], columns: None })));
            }
        }
        match [0, 1].map(|side| only(names, |place| has_role(&names[place], side))) {
            [Ok(None), _] | [_, Ok(None)] => Ok(None),
            [source, target] => Ok(source?.zip(target?).map(|places| (places.into(), self.clone()))),
        }
    }

    /// The languages asked for, or else the usual ones if `tags` has them, or else its only other one.
    fn infer(&self, tags: &[String]) -> Option<Languages> {
        let offered: Vec<_> = tags.iter().filter(|tag| evident(tag).is_some()).collect();
        let mut chosen = self.languages.clone();
        for side in 0..2 {
            let is_offered = |usual: &String| offered.iter().any(|tag| !differ(tag, Some(usual)));
            let usual =
                Some(usual(side)).filter(|tag| is_offered(tag) && differ(tag, chosen[1 - side].as_deref()));
            chosen[side] = chosen[side].take().or(usual);
        }
        let or_other = |side: usize| {
            let mut others = offered.iter().filter(|tag| differ(tag, chosen[1 - side].as_deref()));
            chosen[side]
                .clone()
                .or_else(|| others.next().filter(|_| others.next().is_none()).map(|tag| tag.to_string()))
        };
        Some(Languages { source: or_other(0)?, target: or_other(1)? })
    }

    /// Says what was not found.
    pub(super) fn lack(&self) -> String {
        match (&self.columns, &self.languages) {
            (Some([source, reference]), _) | (None, [Some(source), Some(reference)]) => {
                format!("it does not have both {source} and {reference}")
            }
            (None, [Some(tag), None] | [None, Some(tag)]) => {
                format!("it does not have {tag} and just one other language")
            }
            (None, [None, None]) => "its names do not say which is the source and which the reference".into(),
        }
    }
}

fn usual(side: usize) -> String {
    let Languages { source, target } = Languages::default();
    if side == 0 { source } else { target }
}

/// The one place that `fits`, if any.
fn only(names: &[String], fits: impl Fn(usize) -> bool) -> Result<Option<usize>, String> {
    match Vec::from_iter((0..names.len()).filter(|&place| fits(place)))[..] {
        [first, second, ..] => Err(format!("{} and {} both fit", names[first], names[second])),
        ref places => Ok(places.first().copied()),
    }
}
