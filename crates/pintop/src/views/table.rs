//! Columns of plain text.

use pintop_core::text::printable;
use unicode_width::UnicodeWidthStr;

/// Lays rows out under their headings. A heading that begins with `>` is aligned to the right.
pub fn table(
    indent: usize,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let titles = headings
        .iter()
        .map(|heading| heading.trim_start_matches('>').to_owned())
        .collect();
    let cells = rows.into_iter().map(|row| {
        row.iter()
            .map(|cell| printable(cell).into_owned())
            .collect()
    });
    let rows: Vec<Vec<String>> = std::iter::once(titles).chain(cells).collect();
    let widest = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.width())
            .max()
    };
    let widths: Vec<usize> = (0..headings.len())
        .map(|column| widest(column).unwrap_or(0))
        .collect();
    let mut text = String::new();
    for row in &rows {
        let padded = row
            .iter()
            .zip(headings)
            .zip(&widths)
            .map(|((cell, heading), width)| {
                let padding = " ".repeat(width - cell.width());
                if heading.starts_with('>') {
                    padding + cell
                } else {
                    format!("{cell}{padding}")
                }
            });
        let line = padded.collect::<Vec<_>>().join("  ");
        if !line.trim().is_empty() {
            text += &format!("{:indent$}{}\n", "", line.trim_end());
        }
    }
    text
}
