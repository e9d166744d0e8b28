//! Heat maps and line charts as SVG. Their labels are ours, never a user's text.

use std::io::{Result, Write};

const CELL: usize = 48;
const MARGIN: usize = 64;
const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];

/// An axis of evenly spaced ticks.
pub struct Axis<'a> {
    pub name: &'a str,
    pub ticks: Vec<String>,
}

impl<'a> Axis<'a> {
    pub fn new(name: &'a str, ticks: &[impl ToString]) -> Self {
        Self { name, ticks: ticks.iter().map(ToString::to_string).collect() }
    }
}

/// One square of a heat map.
pub struct Square {
    pub score: f64,
    /// Decides its colour.
    pub gain: f64,
    /// Whether it lies within the border.
    pub significant: bool,
}

/// Opens a picture whose plot has the given size, and draws its titles and its horizontal axis.
fn start(svg: &mut impl Write, titles: [&str; 2], x: &Axis, y_name: &str, size: [usize; 2]) -> Result<()> {
    let (width, bottom) = (size[0].max(9 * CELL) + 2 * MARGIN, MARGIN + size[1]);
    let style = r#"font-family="sans-serif" font-size="13" text-anchor="middle""#;
    let height = bottom + MARGIN;
    writeln!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {style}>"#)?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(svg, r#"<text x="50%" y="24">{}</text><text x="50%" y="46">{}</text>"#, titles[0], titles[1])?;
    writeln!(svg, r#"<text x="{}" y="{}">{}</text>"#, MARGIN + size[0] / 2, bottom + 44, x.name)?;
    writeln!(svg, r#"<text transform="translate(16 {}) rotate(-90)">{y_name}</text>"#, MARGIN + size[1] / 2)?;
    x.ticks.iter().enumerate().try_for_each(|(number, tick)| {
        writeln!(svg, r#"<text x="{}" y="{}">{tick}</text>"#, middle(number, x, size[0]), bottom + 20)
    })
}

/// Where a tick lies on a horizontal axis of `width`.
fn middle(tick: usize, axis: &Axis, width: usize) -> usize {
    MARGIN + (2 * tick + 1) * width / (2 * axis.ticks.len())
}

fn label_y(svg: &mut impl Write, y: f64, label: &str) -> Result<()> {
    writeln!(svg, r#"<text x="{}" y="{:.0}" text-anchor="end">{label}</text>"#, MARGIN - 6, y + 4.0)
}

/// `squares` has a row per tick of `y`, lowest first, and a column per tick of `x`.
pub fn heat_map(
    svg: &mut impl Write,
    titles: [&str; 2],
    x: &Axis,
    y: &Axis,
    squares: &[Vec<Square>],
) -> Result<()> {
    start(svg, titles, x, y.name, [x.ticks.len() * CELL, y.ticks.len() * CELL])?;
    let largest = squares.iter().flatten().fold(1e-9, |largest, square| square.gain.abs().max(largest));
    let is_outside = |row: usize, column: usize| {
        !squares.get(row).and_then(|row| row.get(column)).is_some_and(|square| square.significant)
    };
    let mut border = String::new();
    for (row, (squares, tick)) in squares.iter().zip(&y.ticks).enumerate() {
        let top = MARGIN + (y.ticks.len() - row - 1) * CELL;
        label_y(svg, (top + CELL / 2) as f64, tick)?;
        for (column, square) in squares.iter().enumerate() {
            let (left, hue) = (MARGIN + column * CELL, if square.gain > 0.0 { 210 } else { 15 });
            let fill = format!("hsl({hue}, 75%, {:.0}%)", 100.0 - 42.0 * square.gain.abs() / largest);
            write!(svg, r#"<rect x="{left}" y="{top}" width="{CELL}" height="{CELL}" fill="{fill}"/>"#)?;
            let (x, y) = (left + CELL / 2, top + CELL / 2 + 4);
            writeln!(svg, r#"<text x="{x}" y="{y}">{:.1}</text>"#, square.score)?;
            let edges = [
                (is_outside(row + 1, column), left, top, 'h'),
                (is_outside(row.wrapping_sub(1), column), left, top + CELL, 'h'),
                (is_outside(row, column.wrapping_sub(1)), left, top, 'v'),
                (is_outside(row, column + 1), left + CELL, top, 'v'),
            ];
            let drawn = edges.into_iter().filter(|edge| edge.0 && square.significant);
            border.extend(drawn.map(|(_, x, y, direction)| format!("M{x} {y}{direction}{CELL}")));
        }
    }
    writeln!(svg, r#"<path d="{border}" stroke="black" stroke-width="3" stroke-linecap="square"/></svg>"#)
}

/// Each of `lines` has a name and a value per tick of `x`.
pub fn line_chart(
    svg: &mut impl Write,
    titles: [&str; 2],
    x: &Axis,
    y_name: &str,
    lines: &[(String, Vec<f64>)],
) -> Result<()> {
    const GRID_LINES: usize = 4;
    let (width, height) = (7 * CELL, 6 * CELL);
    start(svg, titles, x, y_name, [width, height])?;
    let values = || lines.iter().flat_map(|line| line.1.iter().copied());
    let low = values().fold(f64::MAX, f64::min).floor();
    let high = values().fold(low + 1.0, f64::max).ceil();
    let level = |value: f64| MARGIN as f64 + (high - value) / (high - low) * height as f64;
    for value in (0..=GRID_LINES).map(|line| low + (high - low) * line as f64 / GRID_LINES as f64) {
        writeln!(svg, r#"<path d="M{MARGIN} {:.0}h{width}" stroke="lightgrey"/>"#, level(value))?;
        label_y(svg, level(value), &format!("{value:.2}"))?;
    }
    for (number, ((name, values), colour)) in lines.iter().zip(COLOURS.iter().cycle()).enumerate() {
        let mut points = String::new();
        for (tick, &value) in values.iter().enumerate() {
            let (x, y) = (middle(tick, x, width), level(value));
            points += &format!("{x},{y:.1} ");
            write!(svg, r#"<circle cx="{x}" cy="{y:.1}" r="3" fill="{colour}"/>"#)?;
        }
        writeln!(svg, r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#)?;
        let (x, y) = (MARGIN + width + 8, MARGIN + 20 * number + 4);
        writeln!(svg, r#"<text x="{x}" y="{y}" text-anchor="start" fill="{colour}">{name}</text>"#)?;
    }
    writeln!(svg, "</svg>")
}
