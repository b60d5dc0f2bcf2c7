//! What was done to all the lines of a file.

use std::sync::LazyLock;

use regex::bytes::Regex;

const SAMPLE: usize = 64 << 10;
const TERMINAL_WIDTHS: [usize; 5] = [72, 80, 100, 120, 132];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Plain,
    /// A mail whose header declares this encoding.
    QuotedPrintable,
    /// A terminal broke the lines at this column, in the middle of words.
    FoldedAt(usize),
}

impl Form {
    pub fn of(start: &[u8]) -> Self {
        static HEADER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?mi-u)^Content-Transfer-Encoding: *quoted-printable")
                .expect("the pattern is fixed")
        });
        let sample = &start[..start.len().min(SAMPLE)];
        if HEADER.is_match(sample) {
            return Self::QuotedPrintable;
        }
        let lines: Vec<&[u8]> = sample
            .split(|byte| *byte == b'\n')
            .map(without_cr)
            .collect();
        let width = lines.iter().map(|line| line.len()).max().unwrap_or(0);
        let full = lines
            .windows(2)
            .filter(|pair| pair[0].len() == width && pair[0].first() != pair[1].first())
            .count();
        // Wrapping between words leaves most lines a little short.
        let short = lines
            .iter()
            .filter(|line| (width.saturating_sub(12)..width).contains(&line.len()))
            .count();
        match TERMINAL_WIDTHS.contains(&width) && full >= 2 && full > 2 * short {
            true => Self::FoldedAt(width),
            false => Self::Plain,
        }
    }

    /// Appends a line to `joined`, and says whether the next one continues it.
    pub fn join(self, line: &[u8], joined: &mut Vec<u8>) -> bool {
        if self == Self::QuotedPrintable {
            let decoded = quoted_printable::decode(line, quoted_printable::ParseMode::Robust);
            joined.extend(decoded.unwrap_or_else(|_| line.to_vec()));
            return line.ends_with(b"=");
        }
        joined.extend_from_slice(line);
        self == Self::FoldedAt(line.len())
    }
}

pub fn without_cr(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}
