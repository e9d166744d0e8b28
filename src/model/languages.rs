//! Language codes and names.

use crate::{Error, Result};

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
