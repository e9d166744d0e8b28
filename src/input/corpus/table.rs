//! TSV and CSV.

use super::Collector;
use super::sides::{is_header, is_label};
use crate::input::rows::{FIRST_ROWS, Row, Rows, find_header, separator, unquoted};
use crate::input::source::{MAX_RECORD_BYTES, Source};
use crate::{Error, Result};

struct Layout {
    /// The number of the first row of pairs.
    start: usize,
    places: [usize; 2],
    width: usize,
}

pub(super) fn read(source: &Source, start: &str, collector: &mut Collector) -> Result<()> {
    let lines: Vec<_> = start.lines().filter(|line| !line.trim().is_empty()).take(FIRST_ROWS).collect();
    // Texts of several lines can leave the first line as the only sure one.
    let separator = separator(&lines).or_else(|| separator(&lines[..1]));
    let mut rows = Rows::new(source.lines(MAX_RECORD_BYTES)?, &source.path, separator.unwrap_or('\t'));
    let first = rows.by_ref().take(FIRST_ROWS).collect::<Result<Vec<_>>>()?;
    let Some(top) = first.iter().position(|row| row.fields.len() > 1) else {
        return Err(source.failure(
            "it has one column, and is no TMX, XLIFF, PO, JSON Lines or Parquet; give line-aligned files as \
             --source and --reference",
        ));
    };
    // In a TSV, marks around a text are its own, unless all texts have them or inner ones are doubled.
    let is_tsv = separator.is_none_or(|separator| separator == '\t');
    let is_bare = |field: &String| unquoted(field).is_none() && field.contains(char::is_alphabetic);
    let quotes_all = !first[top..].iter().any(|row| row.fields.iter().any(is_bare));
    let unquote = |mut row: Row| {
        for field in row.fields.iter_mut().filter(|field| is_tsv && (quotes_all || field.contains("\"\""))) {
            *field = unquoted(field).unwrap_or_else(|| std::mem::take(field));
        }
        row
    };
    let first: Vec<_> = first.into_iter().map(unquote).collect();
    let Layout { start, places, width } = layout(&first, top, source, collector)?;
    for row in first.into_iter().skip(start).map(Ok).chain(rows.map(|row| row.map(unquote))) {
        let row = row?;
        let is_piece = is_tsv && row.width < width && row.fields.concat().matches('"').count() % 2 == 1;
        let pushed = match row.check_width(width) {
            Ok(()) if is_piece => {
                Err("it seems part of a text of several lines; save such a table as CSV".into())
            }
            checked => checked.and_then(|()| collector.push(places.map(|place| row.field(place)))),
        };
        pushed.map_err(Error::line(&source.path, row.line))?;
    }
    Ok(())
}

/// `top` is the number of the first of `rows` that has several fields.
fn layout(rows: &[Row], top: usize, source: &Source, collector: &mut Collector) -> Result<Layout> {
    let (first, numbers) = (&rows[top], collector.sides.numbers());
    let is_named = |row: &Row| {
        let is_found = numbers.is_none() && !matches!(collector.sides.find(&row.fields), Ok(None));
        let is_labelled =
            numbers.map_or(is_header(&row.fields), |places| places.iter().all(|&at| is_label(row.field(at))));
        Ok((is_found || is_labelled && row.line == first.line).then_some(()))
    };
    let (header, above, width) = match (find_header(rows, &source.path, is_named)?, numbers) {
        (Some((number, ())), _) => (Some(&rows[number]), number, rows[number].width),
        (None, Some(_)) => (None, top, first.width),
        (None, None) if first.fields.len() == 2 && collector.sides.columns.is_none() => (None, top, 2),
        (None, None) => (Some(first), top, first.width),
    };
    collector.leave_out("title rows", above);
    let places = match (header, numbers) {
        (Some(header), _) => collector.columns(&header.fields),
        (None, Some(_)) => collector.columns(&Vec::from_iter((1..=width).map(|number| number.to_string()))),
        (None, None) => Ok([0, 1]),
    };
    let places = places.map_err(Error::line(&source.path, rows[above].line))?;
    Ok(Layout { start: above + usize::from(header.is_some()), places, width })
}
