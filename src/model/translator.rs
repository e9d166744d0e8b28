//! An encoder-decoder model, set up for one language pair.

use cbdt_indexer::ModelId;
use xxhash_rust::xxh3::Xxh3;

use super::files::ModelFiles;
use super::ops::Linear;
use super::tokenizer::Tokenizer;
use super::transformer::Stack;
use super::weights::Weights;
use super::{Compute, Languages, t5};
use crate::Result;

/// The weights and special tokens of an encoder-decoder model.
pub(super) struct Network {
    pub encoder: Stack,
    pub decoder: Stack,
    pub head: Box<dyn Linear>,
    pub start_token: u32,
    pub end_token: u32,
    pub vocabulary: usize,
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

    /// The tokens of a word or phrase after a space (true) and straight after other text (false).
    /// There are none if the vocabulary cannot spell it.
    pub fn spellings(&self, text: &str) -> Result<Vec<(Vec<u32>, bool)>> {
        let spell = |text: &str| -> Result<_> {
            Ok(self
                .tokenizer
                .spell(text)?
                .filter(|tokens| tokens.iter().all(|&token| (token as usize) < self.network.vocabulary)))
        };
        let Some(spaced) = spell(text)? else { return Ok(Vec::new()) };
        // A tokenizer puts a space first, so the bare form is spelled behind a mark that it keeps apart.
        let mut bare = None;
        for mark in ["?", "("] {
            if let (None, Some(mark), Some(both)) = (&bare, spell(mark)?, spell(&format!("{mark}{text}"))?) {
                bare = both.strip_prefix(&mark[..]).filter(|rest| !rest.is_empty()).map(<[_]>::to_vec);
            }
        }
        Ok([(spaced, true)].into_iter().chain(bare.map(|bare| (bare, false))).collect())
    }

    pub fn piece(&self, token: u32) -> String {
        self.tokenizer.piece(token)
    }

    pub fn end_token(&self) -> u32 {
        self.network.end_token
    }

    pub fn max_source_tokens(&self) -> usize {
        self.network.max_source_tokens
    }
}
