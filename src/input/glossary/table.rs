//! Glossaries of one entry a row.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::{Malformed, entry};
use crate::Languages;
use crate::model::Language;
use crate::words::Entry;

/// The separator and the header are looked for in this many rows.
const FIRST_ROWS: usize = 20;
const ROLES: [&[&str]; 2] =
    [&["source", "src", "source term", "term"], &["target", "tgt", "trg", "target term", "translation"]];
const WEIGHTS: [&str; 3] = ["probability", "prob", "weight"];

struct Row<'a> {
    line: usize,
    /// Trimmed, and without empty ones at the end.
    fields: Vec<Cow<'a, str>>,
}

struct Columns {
    source: usize,
    target: usize,
    probability: Option<usize>,
    /// More fields than this mean that a term holds an unquoted separator.
    most: usize,
}

pub(super) fn parse(text: &str, languages: &Languages) -> Result<Vec<Entry>, Malformed> {
    if let Some((line, _)) = (1..).zip(text.lines()).find(|(_, line)| line.trim_end().contains('\r')) {
        return Err((line, "it has a lone carriage return; end lines with LF or CRLF".into()));
    }
    let is_remark = |line: &str| line.starts_with("# ") && !is_moses_row(line) || line.starts_with("sep=");
    let text: String =
        text.lines().flat_map(|line| [if is_remark(line) { "" } else { line }, "\n"]).collect();
    let separator = separator(&text);
    let mut rows = match separator {
        ',' | ';' => quoted_rows(&text, separator)?,
        _ => plain_rows(&text, separator),
    };
    for row in &mut rows {
        while row.fields.pop_if(|field| field.is_empty()).is_some() {}
    }
    rows.retain(|row| !row.fields.is_empty());
    let header = |(row, next): (&Row, usize)| {
        named_columns(row, languages)
            .map(|columns| Some((next, columns?)))
            .map_err(|problem| (row.line, problem))
            .transpose()
    };
    let (start, columns) = match rows.iter().zip(1..=FIRST_ROWS).find_map(header).transpose()? {
        Some(found) if rows[..found.0].iter().filter(|row| row.fields.len() > 1).count() <= 3 => found,
        _ => (0, unnamed_columns(&rows, separator, languages)?),
    };

    let is_moses = columns.source > columns.target && start == 0;
    let rows =
        rows[start..].iter().filter(|row| !(is_moses && row.fields.iter().any(|field| field == "NULL")));
    let read = |row: &Row| {
        let field = |column: usize| row.fields.get(column).map_or("", |field| field);
        if row.fields.len() > columns.most {
            return Err(format!(
                "it has {} fields instead of {}; quote a term that holds the separator, or add a header",
                row.fields.len(),
                columns.most
            ));
        }
        if field(columns.source).contains('\n') || field(columns.target).contains('\n') {
            return Err("a quotation mark is not closed".into());
        }
        let given = columns.probability.map(field).filter(|text| !text.is_empty() || is_moses);
        let probability =
            given.map(|text| probability(text).ok_or(format!("{text:?} is not a probability from 0 to 1")));
        entry(field(columns.source), field(columns.target), probability.transpose()?)
    };
    rows.map(|row| read(row).map_err(|problem| (row.line, problem))).collect()
}

/// Whichever of tab, semicolon and comma most of the first rows have; else spaces.
fn separator(text: &str) -> char {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).take(FIRST_ROWS).collect();
    let rows_with = |separator: char| lines.iter().filter(|line| line.contains(separator)).count();
    // In a Moses table, a comma is a word like any other.
    let moses = lines.iter().filter(|line| is_moses_row(line));
    let counts =
        [(',', rows_with(',')), (';', rows_with(';')), (' ', moses.count()), ('\t', rows_with('\t'))];
    counts
        .into_iter()
        .filter(|&(_, rows)| 2 * rows >= lines.len())
        .max_by_key(|&(_, rows)| rows)
        .map_or(' ', |best| best.0)
}

fn is_moses_row(line: &str) -> bool {
    matches!(line.split(' ').collect::<Vec<_>>()[..], [_, _, last] if probability(last).is_some())
}

fn unquoted(field: &str) -> Cow<'_, str> {
    let inner = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner
        .filter(|inner| !inner.replace("\"\"", "").contains('"'))
        .map_or(field.into(), |inner| inner.replace("\"\"", "\"").into())
}

/// Here a quotation mark is special only around a whole field, so it cannot swallow rows.
fn plain_rows(text: &str, separator: char) -> Vec<Row<'_>> {
    let fields = |line| match separator {
        ' ' => str::split_ascii_whitespace(line).map(Cow::from).collect(),
        _ => line.split(separator).map(|field| unquoted(field.trim())).collect(),
    };
    (1..).zip(text.lines()).map(|(line, text)| Row { line, fields: fields(text) }).collect()
}

/// `text` ends with a line break.
fn quoted_rows(text: &str, separator: char) -> Result<Vec<Row<'_>>, Malformed> {
    let mut reader = ReaderBuilder::new().delimiter(separator as u8).build();
    let (mut input, mut buffer, mut filled) = (text.as_bytes(), vec![0; text.len() + 1], 0);
    let (mut rows, mut row) = (Vec::new(), Row { line: 0, fields: Vec::new() });
    loop {
        if row.line == 0 {
            let blank = input.iter().take_while(|byte| b"\r\n".contains(byte));
            row.line = reader.line() as usize + blank.filter(|&&byte| byte == b'\n').count();
        }
        let (result, read, written) = reader.read_field(input, &mut buffer[filled..]);
        (input, filled) = (&input[read..], filled + written);
        match result {
            ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            ReadFieldResult::End => return Ok(rows),
            ReadFieldResult::Field { .. } if read == 0 => {
                return Err((row.line, "a quotation mark is not closed".into()));
            }
            ReadFieldResult::Field { record_end } => {
                let field = String::from_utf8_lossy(&buffer[..std::mem::take(&mut filled)]);
                // The reader takes a quotation mark after a space for text.
                let field = if field.starts_with(' ') {
                    unquoted(field.trim())
                } else {
                    field.trim_end_matches(' ').into()
                };
                row.fields.push(field.into_owned().into());
                if record_end {
                    rows.push(std::mem::replace(&mut row, Row { line: 0, fields: Vec::new() }));
                }
            }
        }
    }
}

/// With a point or a comma.
fn probability(text: &str) -> Option<f32> {
    text.replace(',', ".").parse().ok().filter(|number| (0.0..=1.0).contains(number))
}

/// The columns that `row` names, if it is a header: by language, or else by role.
fn named_columns(row: &Row, languages: &Languages) -> Result<Option<Columns>, String> {
    let names: Vec<_> = row.fields.iter().map(|field| field.to_lowercase().replace('_', " ")).collect();
    let by_role = |roles: &[&str]| names.iter().position(|name| roles.contains(&name.as_str()));
    // A row with only one of the languages is an entry, such as "German, Deutsch".
    let by_language = match (languages.find(0, &row.fields), languages.find(1, &row.fields)) {
        (Ok(None), _) | (_, Ok(None)) => None,
        (source, target) => source?.zip(target?),
    };
    let found =
        by_language.or(by_role(ROLES[0]).zip(by_role(ROLES[1]))).filter(|(source, target)| source != target);
    Ok(found.map(|(source, target)| Columns {
        source,
        target,
        probability: by_role(&WEIGHTS),
        most: names.len(),
    }))
}

/// Source, target and perhaps a probability; but a Moses table has the target first.
fn unnamed_columns(rows: &[Row], separator: char, languages: &Languages) -> Result<Columns, Malformed> {
    let Some(first) = rows.first() else {
        return Ok(Columns { source: 0, target: 1, probability: None, most: 2 });
    };
    let named: Vec<_> = first.fields.iter().take(2).filter_map(|field| Language::named(field)).collect();
    let is_code = |field: &Cow<str>| field.len() != 3;
    let is_asked_for = |own: &Language| {
        [&languages.source, &languages.target].iter().any(|tag| Language::named(tag) == Some(*own))
    };
    let names_languages = named.len() == 2
        && named[0] != named[1]
        && first.fields.iter().take(2).all(is_code)
        && named.iter().any(is_asked_for);
    if names_languages
        || first.fields.iter().skip(2).any(|field| WEIGHTS.contains(&field.to_lowercase().as_str()))
    {
        let Languages { source, target } = languages;
        return Err((
            first.line,
            format!("its columns are {}, not {source} and {target}", first.fields.join(" and ")),
        ));
    }
    if first.fields.len() < 2 {
        return Err((
            first.line,
            "it has one field; give a source and a target term, and put a header below any title".into(),
        ));
    }
    let is_weighted = first.fields.len() == 3 && probability(&first.fields[2]).is_some();
    let (source, target) = if is_weighted && separator == ' ' { (1, 0) } else { (0, 1) };
    let most = if separator == ' ' {
        2 + usize::from(is_weighted)
    } else {
        rows.iter().take(2).map(|row| row.fields.len().max(2)).min().unwrap_or(2)
    };
    Ok(Columns { source, target, probability: is_weighted.then_some(2), most })
}
