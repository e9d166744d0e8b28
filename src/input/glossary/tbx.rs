//! TermBase eXchange, versions 2 and 3. No entity other than XML's own is ever expanded.

use std::collections::BTreeSet;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::{Malformed, entry};
use crate::Languages;
use crate::words::Entry;

/// A term of one of these statuses is recognised in a source, but never asked for.
const DISCOURAGED: [&str; 4] = ["deprecated", "superseded", "notrecommended", "obsolete"];

#[derive(Default)]
struct Parser {
    /// The concept's languages so far, each with its terms and whether they may be used.
    tags: Vec<String>,
    terms: Vec<Vec<(String, bool)>>,
    /// The text of the term or status being read.
    text: Option<String>,
    languages_seen: BTreeSet<String>,
    entries: Vec<Entry>,
}

pub(super) fn parse(text: &str, languages: &Languages) -> Result<Vec<Entry>, Malformed> {
    let (mut reader, mut parser, mut depth) = (Reader::from_str(text), Parser::default(), 0usize);
    let line = |position: u64| 1 + text.bytes().take(position as usize).filter(|&byte| byte == b'\n').count();
    loop {
        let event =
            reader.read_event().map_err(|error| (line(reader.error_position()), error.to_string()))?;
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Eof if depth > 0 => {
                return Err((line(reader.buffer_position()), "the file ends too early".into()));
            }
            Event::Eof => break,
            _ => {}
        }
        parser.read(&event, languages).map_err(|problem| (line(reader.buffer_position()), problem))?;
    }
    if parser.entries.is_empty() {
        let (Languages { source, target }, seen) = (languages, Vec::from_iter(parser.languages_seen));
        return Err((
            1,
            format!(
                "no concept has terms in both {source} and {target}; its languages are: {}",
                seen.join(", ")
            ),
        ));
    }
    Ok(parser.entries)
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    element
        .attributes()
        .flatten()
        .find(|attribute| attribute.key.local_name().as_ref() == name)
        .map(|found| found.value.into_owned())
}

fn is_status(name: &str) -> bool {
    ["administrativeStatus", "normativeAuthorization", "usageStatus"].contains(&name)
}

impl Parser {
    fn read(&mut self, event: &Event, languages: &Languages) -> Result<(), String> {
        match (event, &mut self.text) {
            (Event::Text(part), Some(text)) => text.push_str(&part.xml10_content()),
            (Event::CData(part), Some(text)) => text.push_str(&part.xml10_content()),
            (Event::GeneralRef(name), Some(text)) => {
                let reference = format!("&{};", name.xml10_content());
                text.push_str(
                    &quick_xml::escape::unescape(&reference)
                        .map_err(|_| format!("the entity {reference} is not supported"))?,
                );
            }
            (Event::Start(element), _) => match element.local_name().as_ref() {
                "langSet" | "langSec" => {
                    let tag = attribute(element, "lang").unwrap_or_default();
                    self.tags.push(tag.clone());
                    self.terms.push(Vec::new());
                    self.languages_seen.insert(tag);
                }
                name if name == "term"
                    || is_status(name)
                    || attribute(element, "type").is_some_and(|kind| is_status(&kind)) =>
                {
                    self.text = Some(String::new());
                }
                _ => {}
            },
            (Event::End(element), _) => self.close(element.local_name().as_ref(), languages)?,
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, name: &str, languages: &Languages) -> Result<(), String> {
        if name == "termEntry" || name == "conceptEntry" {
            let (tags, terms) = (std::mem::take(&mut self.tags), std::mem::take(&mut self.terms));
            let (Some(source), Some(target)) = (languages.find(0, &tags)?, languages.find(1, &tags)?) else {
                return Ok(());
            };
            let (sources, targets) = (&terms[source], &terms[target]);
            for (target, _) in targets.iter().filter(|(_, is_usable)| *is_usable) {
                sources.iter().try_for_each(|(source, _)| {
                    entry(source, target, None).map(|entry| self.entries.push(entry))
                })?;
            }
        } else if (["term", "termNote", "admin"].contains(&name) || is_status(name))
            && let (Some(text), Some(terms)) = (self.text.take(), self.terms.last_mut())
        {
            if name == "term" {
                terms.push((text, true));
            } else if let Some((_, is_usable)) = terms.last_mut() {
                *is_usable &=
                    !DISCOURAGED.iter().any(|status| text.trim().to_lowercase().starts_with(status));
            }
        }
        Ok(())
    }
}
