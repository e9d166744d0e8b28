//! Text to token ids and back.

use std::path::PathBuf;

use serde::Deserialize;
use tokenizers::TruncationParams;

use super::files::ModelFiles;
use crate::{Error, Result};

/// What transformers joins to the word before, if a model asks for that.
const ATTACHED: [&str; 10] = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"];

/// The file `tokenizer_config.json`.
#[derive(Default, Deserialize)]
pub(super) struct TokenizerConfig {
    pub model_max_length: Option<f64>,
    clean_up_tokenization_spaces: Option<bool>,
}

pub(super) struct Tokenizer {
    pub config: TokenizerConfig,
    inner: tokenizers::Tokenizer,
    path: PathBuf,
}

/// A text's tokens, special ones included.
pub(super) struct Tokens {
    pub ids: Vec<u32>,
    pub was_cut: bool,
}

impl Tokenizer {
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let path = files.require("tokenizer.json")?;
        let config = files.json_or_default("tokenizer_config.json")?;
        match tokenizers::Tokenizer::from_file(&path) {
            Ok(inner) => Self { config, inner, path }.truncating(None),
            Err(error) => Err(Error::File { path, problem: error.to_string() }),
        }
    }

    /// Makes texts of more than `max_length` tokens lose their end.
    pub fn cutting_at(self, max_length: usize) -> Result<Self> {
        self.truncating(Some(TruncationParams { max_length, ..Default::default() }))
    }

    fn truncating(mut self, truncation: Option<TruncationParams>) -> Result<Self> {
        match self.inner.with_padding(None).with_truncation(truncation) {
            Ok(_) => Ok(self),
            Err(error) => Err(self.failure(error)),
        }
    }

    pub fn encode(&self, text: &str) -> Result<Tokens> {
        let encoding = self.inner.encode_fast(text, true).map_err(|error| self.failure(error))?;
        if encoding.is_empty() {
            return Err(self.failure("it gives no tokens for a text, not even special ones"));
        }
        Ok(Tokens { ids: encoding.get_ids().to_vec(), was_cut: !encoding.get_overflowing().is_empty() })
    }

    /// The text of `ids` without special tokens, on one line.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let text =
            self.inner.decode(ids, true).map_err(|error| self.failure(error))?.replace(['\n', '\r'], " ");
        let attached = ATTACHED.iter().filter(|_| self.config.clean_up_tokenization_spaces == Some(true));
        Ok(attached.fold(text, |text, part| text.replace(part, part.trim())))
    }

    /// The tokens of `text` within a sentence, or `None` if it needs a special one such as the unknown token.
    pub fn spell(&self, text: &str) -> Result<Option<Vec<u32>>> {
        let ids =
            self.inner.encode_fast(text, false).map_err(|error| self.failure(error))?.get_ids().to_vec();
        Ok((!ids.is_empty() && ids.iter().all(|&id| !self.piece(id).is_empty())).then_some(ids))
    }

    /// A token's text, with the space that it stands for; nothing for a special token.
    pub fn piece(&self, id: u32) -> String {
        let piece = self
            .inner
            .id_to_token(id)
            .filter(|piece| !self.inner.get_added_vocabulary().is_special_token(piece));
        piece.unwrap_or_default().replace('▁', " ")
    }

    fn failure(&self, problem: impl ToString) -> Error {
        Error::File { path: self.path.clone(), problem: problem.to_string() }
    }
}
