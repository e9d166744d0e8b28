//! Draws the result of `cbdt simulate` as SVG.

use std::io::{Result, Write};

use super::simulate::Cell;

const CELL: usize = 48;
const MARGIN: usize = 64;

/// `cells` has a row per recall and a column per precision, both in the order of `levels`.
pub fn write(svg: &mut impl Write, title: &str, levels: &[u8], cells: &[Vec<Cell>]) -> Result<()> {
    let side = levels.len() * CELL;
    let (width, height, bottom) = (side.max(8 * CELL) + 2 * MARGIN, side + 2 * MARGIN, MARGIN + side);
    let style = r#"font-family="sans-serif" font-size="13" text-anchor="middle""#;
    writeln!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {style}>"#)?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/><text x="50%" y="24">{title}</text>"#)?;
    writeln!(
        svg,
        r#"<text x="50%" y="46">Within the black border, the gain is significant at p &lt; 0.01</text>"#
    )?;
    writeln!(svg, r#"<text x="{}" y="{}">precision (%)</text>"#, MARGIN + side / 2, bottom + 44)?;
    writeln!(svg, r#"<text transform="translate(22 {}) rotate(-90)">recall (%)</text>"#, MARGIN + side / 2)?;
    for (middle, level) in (CELL / 2..).step_by(CELL).zip(levels) {
        writeln!(svg, r#"<text x="{}" y="{}">{level}</text>"#, MARGIN + middle, bottom + 20)?;
        writeln!(svg, r#"<text x="{}" y="{}">{level}</text>"#, MARGIN - 18, bottom - middle + 4)?;
    }

    let largest =
        cells.iter().flatten().fold(1e-9, |largest, cell| cell.comparison.difference.abs().max(largest));
    let is_outside = |row: usize, column: usize| {
        !cells.get(row).and_then(|row| row.get(column)).is_some_and(|cell| cell.significant)
    };
    let mut border = String::new();
    for (row, cells) in cells.iter().enumerate() {
        for (column, cell) in cells.iter().enumerate() {
            let (x, y, gain) =
                (MARGIN + column * CELL, bottom - (row + 1) * CELL, cell.comparison.difference);
            let fill = format!(
                "hsl({}, 75%, {:.0}%)",
                if gain > 0.0 { 210 } else { 15 },
                100.0 - 42.0 * gain.abs() / largest
            );
            write!(svg, r#"<rect x="{x}" y="{y}" width="{CELL}" height="{CELL}" fill="{fill}"/>"#)?;
            writeln!(svg, r#"<text x="{}" y="{}">{:.1}</text>"#, x + CELL / 2, y + CELL / 2 + 4, cell.score)?;
            let edges = [
                (is_outside(row + 1, column), x, y, 'h'),
                (is_outside(row.wrapping_sub(1), column), x, y + CELL, 'h'),
                (is_outside(row, column.wrapping_sub(1)), x, y, 'v'),
                (is_outside(row, column + 1), x + CELL, y, 'v'),
            ];
            let drawn = edges.into_iter().filter(|edge| edge.0 && cell.significant);
            border.extend(drawn.map(|(_, x, y, direction)| format!("M{x} {y}{direction}{CELL}")));
        }
    }
    writeln!(svg, r#"<path d="{border}" stroke="black" stroke-width="3" stroke-linecap="square"/></svg>"#)
}
