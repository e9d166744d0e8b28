//! An encoder-decoder model, set up for one language pair.

use cbdt_indexer::ModelId;
use xxhash_rust::xxh3::Xxh3;

use super::files::ModelFiles;
use super::ops::Linear;
use super::tokenizer::Tokenizer;
use super::transformer::Stack;
use super::weights::Weights;
use super::{Compute, t5};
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

pub(super) struct Language {
    /// Two letters if the language has such a code, else three.
    pub code: &'static str,
    /// In English.
    pub name: &'static str,
}

impl Languages {
    pub(super) fn resolve(&self) -> Result<[Language; 2]> {
        let resolve = |setting, tag: &str| {
            let code = tag.split(['-', '_']).next().unwrap_or_default().to_lowercase();
            let language =
                isolang::Language::from_639_1(&code).or_else(|| isolang::Language::from_639_3(&code));
            let requirement = "an ISO 639 code such as en, de or ja".into();
            let language = language.ok_or(Error::Setting { setting, requirement, value: tag.into() })?;
            let code = language.to_639_1().unwrap_or(language.to_639_3());
            Ok::<_, Error>(Language { code, name: language.to_name() })
        };
        Ok([resolve("the source language", &self.source)?, resolve("the target language", &self.target)?])
    }
}

/// The weights and special tokens of an encoder-decoder model.
pub(super) struct Network {
    pub encoder: Stack,
    pub decoder: Stack,
    pub head: Box<dyn Linear>,
    pub start_token: u32,
    pub end_token: u32,
    pub max_source_tokens: usize,
}

pub(crate) struct Translator {
    pub id: ModelId,
    pub(super) network: Network,
    tokenizer: Tokenizer,
    prompt: String,
}

impl Translator {
    pub fn load(model: &str, languages: &Languages, compute: &Compute) -> Result<Self> {
        let files = ModelFiles::open(model, "config.json")?;
        let architecture = files.architecture()?;
        if architecture != "t5" {
            let problem =
                format!("it is a {architecture} model, and a generator must be a T5 or Flan-T5 model");
            return Err(files.unusable(problem));
        }
        let prompt = t5::prompt(&files, languages)?;
        let weights = Weights::open(&files, "", compute.ops())?;
        let (network, tokenizer) = rayon::join(|| t5::load(&files, &weights), || Tokenizer::load(&files));
        let mut fingerprint = Xxh3::new();
        weights.fingerprint(&mut fingerprint);
        Ok(Self { id: files.id(fingerprint.digest()), network: network?, tokenizer: tokenizer?, prompt })
    }

    /// What the encoder reads for `source`, however long.
    pub fn source_tokens(&self, source: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode(&format!("{}{}", self.prompt, source.trim()))?.ids)
    }

    pub fn text(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens)
    }

    pub fn end_token(&self) -> u32 {
        self.network.end_token
    }

    pub fn max_source_tokens(&self) -> usize {
        self.network.max_source_tokens
    }
}
