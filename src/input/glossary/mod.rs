//! Glossary files: TSV, CSV, MUSE pairs, Moses lexical tables and TBX.

mod table;
mod tbx;

use std::path::Path;

use super::source::Source;
use super::xml::is_xml;
use crate::words::Entry;
use crate::{Languages, Result};

/// A term may be this long, in bytes. That is a long phrase.
const MAX_TERM_BYTES: usize = 1024;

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

fn entry(source: &str, target: &str, probability: Option<f32>) -> Result<Entry, String> {
    let term = |text: &str, side| match text.split_whitespace().collect::<Vec<_>>().join(" ") {
        term if term.is_empty() => Err(format!("its {side} term is empty")),
        term if term.len() > MAX_TERM_BYTES => {
            Err(format!("its {side} term is longer than {MAX_TERM_BYTES} bytes"))
        }
        term => Ok(term),
    };
    Ok(Entry { source: term(source, "source")?, target: term(target, "target")?, probability })
}
