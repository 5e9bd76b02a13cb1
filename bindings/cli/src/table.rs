//! Aligned columns. Every cell is escaped here, so nothing read from Redis drives the terminal.

use anstyle::Style;
use reapkit::{ListError, printable};
use unicode_width::UnicodeWidthStr;

use crate::console::{BAD, DIM, PLAIN};
use crate::words::count;

/// A longer cell sticks out, instead of pushing every other row apart.
const WIDEST_COLUMN: usize = 60;

pub struct Cell(String, Style);

pub fn cell(text: impl AsRef<str>) -> Cell {
    styled(text, PLAIN)
}

pub fn styled(text: impl AsRef<str>, style: Style) -> Cell {
    Cell(printable(text.as_ref()), style)
}

pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> String {
    let headings = headings.map(|heading| styled(heading, DIM));
    columns([headings].into_iter().chain(rows))
}

pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [Cell; N]>) -> String {
    let (rows, mut widths) = (Vec::from_iter(rows), [0; N]);
    for row in &rows {
        for (width, Cell(text, _)) in widths.iter_mut().zip(row) {
            *width = text.width().min(WIDEST_COLUMN).max(*width);
        }
    }
    let line = |row: &[Cell; N]| {
        let padded = row.iter().zip(widths).map(|(Cell(text, style), width)| {
            let padding = " ".repeat(width.saturating_sub(text.width()));
            format!("  {style}{text}{style:#}{padding}")
        });
        format!("{}\n", padded.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// The section on lists that could not be read or moved, if there are any.
pub fn left_alone(errors: &[ListError]) -> String {
    if errors.is_empty() {
        return String::new();
    }
    let rows = errors
        .iter()
        .map(|error| [cell(&error.key), cell(&error.message)]);
    format!(
        "\n{BAD}{} left alone{BAD:#}\n{}",
        count(errors.len() as u64, "list"),
        table(["KEY", "WHY"], rows)
    )
}
