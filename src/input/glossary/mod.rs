//! Glossary files: TSV, CSV, MUSE pairs, Moses lexical tables and TBX.

mod table;
mod tbx;

use std::path::Path;

use super::text::read_whole;
use crate::words::Entry;
use crate::{Error, Languages, Result};

/// A term may be this long, in bytes. That is a long phrase.
const MAX_TERM_BYTES: usize = 1024;

/// What is wrong, and on which line (from 1).
type Malformed = (usize, String);

/// Reads the entries for `languages`. The format is told from the contents.
pub fn read_glossary(path: &Path, languages: &Languages) -> Result<Vec<Entry>> {
    languages.resolve()?;
    let text = read_whole(path)?;
    let is_xml = ["<?xml", "<!", "<tbx", "<martif"].iter().any(|start| text.trim_start().starts_with(start));
    let entries = if is_xml { tbx::parse(&text, languages) } else { table::parse(&text, languages) };
    match entries.map_err(|(line, problem)| Error::Line { path: path.into(), line, problem })? {
        entries if entries.is_empty() => {
            Err(Error::File { path: path.into(), problem: "it has no entries".into() })
        }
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
