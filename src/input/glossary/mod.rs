//! Glossary files: TSV, CSV, MUSE pairs, Moses lexical tables and TBX.

mod table;
mod tbx;

use std::path::Path;

use super::source::Source;
use super::xml::is_xml;
use crate::{Languages, Result};

/// A term may be this long, in bytes. That is a long phrase.
const MAX_TERM_BYTES: usize = 1024;

/// One translation of a term.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The term in the source language.
    pub source: String,
    /// Its translation.
    pub target: String,
    /// How likely that is, if the entry was learned; `None` if someone chose it.
    pub probability: Option<f32>,
}

/// Reads the entries for `languages`. The format is told from the contents.
pub fn read_glossary(path: &Path, languages: &Languages) -> Result<Vec<Entry>> {
    languages.resolve()?;
    let source = Source::open(Some(path))?;
    let read = if is_xml(&source.start()?) { tbx::read } else { table::read };
    match read(&source, languages)? {
        entries if entries.is_empty() => Err(source.failure("it has no entries")),
        entries => Ok(entries),
    }
}

impl Entry {
    /// With its terms' spaces tidied, or else what is wrong with them.
    pub fn new(source: &str, target: &str, probability: Option<f32>) -> Result<Self, String> {
        let term = |text: &str, side| match text.split_whitespace().collect::<Vec<_>>().join(" ") {
            term if term.is_empty() => Err(format!("its {side} term is empty")),
            term if term.len() > MAX_TERM_BYTES => {
                Err(format!("its {side} term is longer than {MAX_TERM_BYTES} bytes"))
            }
            term => Ok(term),
        };
        Ok(Self { source: term(source, "source")?, target: term(target, "target")?, probability })
    }
}
