//! Language codes and names.

use std::collections::BTreeSet;

use crate::error::require;
use crate::{Error, Result};

/// A language, and the code that some models have in its place: mostly that of its standard variety.
#[rustfmt::skip]
const STAND_INS: [(&str, &str); 24] = [
    ("ar", "arb"), ("ay", "ayr"), ("az", "azj"), ("fa", "pes"), ("ff", "fuv"), ("kr", "knc"), ("ku", "kmr"), ("lv", "lvs"),
    ("mg", "plt"), ("mn", "khk"), ("ms", "zsm"), ("nb", "no"), ("ne", "npi"), ("no", "nob"), ("nso", "ns"), ("om", "gaz"),
    ("or", "ory"), ("ps", "pbt"), ("qu", "quy"), ("sq", "als"), ("sw", "swh"), ("uz", "uzn"), ("yi", "ydd"), ("zh", "cmn"),
];

/// The direction of translation, as ISO 639 codes such as `en`, `DE` or `pt-BR`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Languages {
    /// The language of the sources.
    pub source: String,
    /// The language of the translations.
    pub target: String,
}

impl Default for Languages {
    /// English to German.
    fn default() -> Self {
        Self { source: "en".into(), target: "de".into() }
    }
}

impl Languages {
    /// These, but for the source and the target that are `known`.
    pub(crate) fn but(self, known: [Option<String>; 2]) -> Self {
        let [source, target] = known;
        Self { source: source.unwrap_or(self.source), target: target.unwrap_or(self.target) }
    }

    /// Refuses a target language other than that of a `memory`. Its sources are found across languages.
    pub fn check_same(&self, memory: &Self) -> Result<()> {
        let is_same = self.resolve()?[1] == memory.resolve()?[1];
        require(is_same, "the target language", format!("the memory's, {}", memory.target), &self.target)
    }

    /// Which of a file's language `tags` is the source (`side` 0) or the target (1): the very same
    /// tag, or else the only one for that language which names no other region or script.
    fn find(&self, side: usize, tags: &[impl AsRef<str>]) -> Result<Option<usize>, String> {
        let wanted = [&self.source, &self.target][side];
        let variety =
            |tag: &str| tag.split_once(['-', '_']).map(|parts| parts.1.to_lowercase().replace('_', "-"));
        let (language, own) = (Language::named(wanted), variety(wanted));
        let tag = |at: usize| tags[at].as_ref();
        let mut found: Vec<_> = (0..tags.len()).filter(|&at| Language::named(tag(at)) == language).collect();
        let is_exact = |&at: &usize| variety(tag(at)) == own;
        let has_exact = found.iter().any(is_exact);
        found
            .retain(|at| if has_exact { is_exact(at) } else { own.is_none() || variety(tag(*at)).is_none() });
        match found[..] {
            [first, second, ..] if !has_exact => {
                Err(format!("{} and {} both fit {wanted}; ask for one of them", tag(first), tag(second)))
            }
            _ => Ok(found.first().copied()),
        }
    }

    /// [`Self::find`] for both sides. Several fitting one side matter only if the other is there too.
    pub(crate) fn find_both(&self, tags: &[impl AsRef<str>]) -> Result<Option<[usize; 2]>, String> {
        Ok(match (self.find(0, tags), self.find(1, tags)) {
            (Ok(None), _) | (_, Ok(None)) => None,
            (source, target) => source?.zip(target?).map(Into::into),
        })
    }

    /// The entry of a model's `codes` for the source (`side` 0) or the target (1), or else a message
    /// that lists them.
    pub(crate) fn choose<'a, T>(
        &self,
        side: usize,
        codes: &'a [(String, T)],
    ) -> Result<&'a (String, T), String> {
        let wanted = [&self.source, &self.target][side];
        let listed = |codes: Vec<&(String, T)>| {
            let codes = BTreeSet::from_iter(codes.iter().map(|entry| entry.0.as_str()));
            Vec::from_iter(codes).join(", ")
        };
        let (kind, language) = (["source", "target"][side], Language::named(wanted));
        let same = |code: &str| code.eq_ignore_ascii_case(&wanted.replace('-', "_"));
        let own = |code: &str| language.is_some() && Language::named(code) == language;
        let stands_in = |code: &str| {
            STAND_INS.iter().any(|&(of, by)| {
                language.is_some_and(|it| it.code == of) && code.split('_').next() == Some(by)
            })
        };
        let tests: [&dyn Fn(&str) -> bool; 3] = [&same, &own, &stands_in];
        let mut fitting =
            tests.iter().map(|fits| codes.iter().filter(|entry| fits(&entry.0)).collect::<Vec<_>>());
        let Some(found) = fitting.find(|found| !found.is_empty()) else {
            return Err(format!(
                "it has no {kind} language {wanted}; it has {}",
                listed(codes.iter().collect())
            ));
        };
        let variety = wanted.split(['-', '_']).nth(1).unwrap_or_default().to_lowercase();
        let script = match variety.as_str() {
            "tw" | "hk" | "mo" => "_hant",
            "" | "cn" | "sg" => "_hans",
            other => &format!("_{other}"),
        };
        let in_script = found.iter().find(|entry| entry.0.to_lowercase().ends_with(script));
        // A script, unlike a region, has four letters. Another one is no stand-in for it.
        let takes_any = found.len() == 1 && variety.len() != 4;
        match in_script.or_else(|| found.iter().find(|entry| takes_any || !entry.0.contains('_'))) {
            Some(entry) => Ok(entry),
            None => Err(format!(
                "it has other varieties of the {kind} language {wanted}; ask for one of {}",
                listed(found)
            )),
        }
    }

    pub(crate) fn resolve(&self) -> Result<[Language; 2]> {
        let resolve = |setting, tag: &str| {
            let requirement = "an ISO 639 code such as en, de or ja".into();
            Language::named(tag).ok_or(Error::Setting { setting, requirement, value: tag.into() })
        };
        Ok([resolve("the source language", &self.source)?, resolve("the target language", &self.target)?])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Language {
    /// Two letters if the language has such a code, else three.
    pub code: &'static str,
    /// In English.
    pub name: &'static str,
}

impl Language {
    /// From a code, or the English or own name of a major language. Case and region are ignored.
    pub fn named(tag: &str) -> Option<Self> {
        use isolang::Language as Iso;
        let word = tag.split(['-', '_', '(']).next()?.trim().to_lowercase();
        // A region or script has at most four characters; `de_comment` is not German.
        if !tag.contains('(') && tag.split(['-', '_']).skip(1).any(|part| part.len() > 4) {
            return None;
        }
        let is_called = |language: &Iso| {
            [Some(language.to_name()), language.to_autonym()]
                .iter()
                .flatten()
                .any(|name| name.to_lowercase() == word)
        };
        let by_name =
            || isolang::languages().filter(|language| language.to_639_1().is_some()).find(is_called);
        let language = Iso::from_639_1(&word).or_else(|| Iso::from_639_3(&word)).or_else(by_name)?;
        Some(Self { code: language.to_639_1().unwrap_or(language.to_639_3()), name: language.to_name() })
    }
}
