//! Bytes as they were saved or mailed, to one run of words. Line breaks become spaces, so that a
//! message reads the same however it was wrapped; a table keeps where each line began and what its
//! launcher put before it.

use std::{ops::Range, sync::LazyLock};

use memchr::memmem::{self, Finder};

use crate::prefix::{self, Tag};

/// What has been done to a file's lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    quoted_printable: bool,
    /// A terminal broke them at this column, in the middle of words.
    folded_at: Option<usize>,
}

impl Form {
    pub fn of(sample: &[u8]) -> Self {
        let sample = &sample[..sample.len().min(64 << 10)];
        let lines: Vec<&[u8]> = sample
            .split(|byte| *byte == b'\n')
            .map(without_cr)
            .collect();
        let soft_break = |line: &&[u8]| {
            (72..=76).contains(&line.len()) && line.ends_with(b"=") && !line.ends_with(b"==")
        };
        let quoted_printable = memmem::find(sample, b"=3D")
            .is_some_and(|at| !sample[at..].starts_with(b"=3D ") || sample[..at].ends_with(b" "))
            && memmem::find_iter(sample, b"=3D").count() * 4
                >= lines.iter().filter(|line| line.contains(&b'=')).count()
            || lines.iter().any(soft_break)
                && lines.iter().filter(|line| line.len() > 76).count() * 4 < lines.len();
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
        let folded = [72, 80, 100, 120, 132].contains(&width) && full >= 2 && full > 2 * short;
        Self {
            quoted_printable,
            folded_at: folded.then_some(width),
        }
    }

    /// Whether words may be split between lines.
    pub fn splits_words(self) -> bool {
        self != Self::default()
    }
}

fn without_cr(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    /// Where it begins in the text.
    pub start: usize,
    pub number: u64,
    pub rank: Option<u32>,
    /// In `Text::hosts`.
    host: Range<usize>,
}

#[derive(Default)]
pub struct Text {
    /// Printable ASCII, with single spaces.
    pub bytes: Vec<u8>,
    pub lines: Vec<Line>,
    hosts: Vec<u8>,
    joined: Vec<u8>,
}

impl Text {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.lines.clear();
        self.hosts.clear();
    }

    pub fn host(&self, line: &Line) -> &[u8] {
        &self.hosts[line.host.clone()]
    }

    /// Where the line after this one begins.
    pub fn end_of(&self, line: usize) -> usize {
        self.lines
            .get(line + 1)
            .map_or(self.bytes.len(), |next| next.start)
    }

    /// Appends raw bytes whose first line has this number.
    pub fn push(&mut self, raw: &[u8], form: Form, mut number: u64) {
        let mut joined = std::mem::take(&mut self.joined);
        let (mut start, mut first) = (0, number);
        for end in memchr::memchr_iter(b'\n', raw).chain([raw.len()]) {
            let line = without_cr(&raw[start..end]);
            (start, number) = (end + 1, number + 1);
            if !form.splits_words() {
                self.push_line(line, number - 1);
                continue;
            }
            let goes_on = match form.quoted_printable {
                true => decode(line, &mut joined),
                false => {
                    joined.extend_from_slice(line);
                    Some(line.len()) == form.folded_at
                }
            };
            if !goes_on || end == raw.len() {
                self.push_line(&joined, first);
                joined.clear();
                first = number;
            }
        }
        self.joined = joined;
    }

    fn push_line(&mut self, raw: &[u8], number: u64) {
        let start = self.bytes.len();
        words(raw, &mut self.bytes);
        let mut line = Line {
            start,
            number,
            ..Line::default()
        };
        let mut cut = start;
        while let Some((length, tag)) = prefix::launcher_tag(&self.bytes[cut..]) {
            match tag {
                Tag::Rank(rank) => line.rank = Some(rank),
                Tag::Host(name) => {
                    line.host = self.hosts.len()..self.hosts.len() + name.len();
                    self.hosts.extend_from_slice(name);
                }
                Tag::Other => {}
            }
            cut += length + usize::from(self.bytes.get(cut + length) == Some(&b' '));
        }
        self.bytes.drain(start..cut);
        if self.bytes.len() > start {
            self.lines.push(line);
        }
    }
}

/// Appends a line of quoted-printable, and says whether the next one continues it.
fn decode(line: &[u8], out: &mut Vec<u8>) -> bool {
    let quoting = if out.is_empty() || !line.starts_with(b"> ") {
        0
    } else {
        2
    };
    let (mut rest, goes_on) = line[quoting..]
        .strip_suffix(b"=")
        .map_or((&line[quoting..], false), |rest| (rest, true));
    while let [byte, after @ ..] = rest {
        let code = after
            .get(..2)
            .filter(|_| *byte == b'=')
            .and_then(|hex| u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        // Encoders leave other printable characters alone, so `=64` is a value that somebody added
        // later.
        let code =
            code.filter(|code| matches!(code, b'=' | b' ' | b'\t' | b'\r' | b'\n' | 0x1b | 0xa0..));
        out.push(code.unwrap_or(*byte));
        rest = &after[if code.is_some() { 2 } else { 0 }..];
    }
    goes_on
}

/// What mail programs, web pages and JSON put in place of a character.
const STAND_INS: &[(&[u8], u8)] = &[
    ("\u{a0}".as_bytes(), b' '),
    ("\u{2018}".as_bytes(), b'\''),
    ("\u{2019}".as_bytes(), b'\''),
    ("\u{201c}".as_bytes(), b'"'),
    ("\u{201d}".as_bytes(), b'"'),
    ("\u{2013}".as_bytes(), b'-'),
    (b"&gt;", b'>'),
    (b"&lt;", b'<'),
    (b"&quot;", b'"'),
    (b"&#39;", b'\''),
    (b"&nbsp;", b' '),
    (b"\\n", b' '),
    (b"\\t", b' '),
    (b"\xa0", b' '),
];

/// Appends a line's words, each with a space after it. Colours, stray bytes and `>` quoting are
/// dropped.
fn words(raw: &[u8], out: &mut Vec<u8>) {
    // Folded without branches, so that it is vectorised: most lines need only their spaces
    // squeezed.
    let odd = raw.iter().fold(false, |odd, &byte| {
        odd | !(b' '..=b'~').contains(&byte) | matches!(byte, b'&' | b'\\')
    });
    if odd {
        let (mut rest, mut line) = (raw, Vec::with_capacity(raw.len()));
        while let [byte, after @ ..] = rest {
            let stand_in = || STAND_INS.iter().find(|(text, _)| rest.starts_with(text));
            let (length, plain) = match byte {
                0x1b if after.starts_with(b"[") => (
                    3 + after[1..]
                        .iter()
                        .take_while(|byte| (b'0'..=b'?').contains(byte))
                        .count(),
                    None,
                ),
                b'\t'..=b'\r' => (1, Some(b' ')),
                b'&' | b'\\' | 0xa0 | 0xc2 | 0xe2 if let Some((text, plain)) = stand_in() => {
                    (text.len(), Some(*plain))
                }
                b' '..=b'~' => (1, Some(*byte)),
                _ => (1, None),
            };
            line.extend(plain);
            rest = rest.get(length..).unwrap_or_default();
        }
        return squeeze(&line, out);
    }
    squeeze(raw, out);
}

/// Copies whole runs of words that have single spaces between them, which is quicker than byte by
/// byte.
fn squeeze(line: &[u8], out: &mut Vec<u8>) {
    static GAPS: LazyLock<[Finder; 2]> = LazyLock::new(|| [Finder::new("  "), Finder::new(" >")]);
    for run in split(line, &GAPS[0])
        .filter(|run| !run.is_empty())
        .flat_map(|run| split(run, &GAPS[1]))
    {
        if let Some(first) = run.iter().position(|byte| !matches!(byte, b' ' | b'>')) {
            out.extend_from_slice(run[first..].trim_ascii_end());
            out.push(b' ');
        }
    }
}

fn split<'a>(bytes: &'a [u8], gap: &'a Finder) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let (bytes, at) = (rest?, gap.find(rest?));
        rest = at.map(|at| &bytes[at + gap.needle().len()..]);
        Some(&bytes[..at.unwrap_or(bytes.len())])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_line_is_squeezed_to_its_words_without_quoting() {
        for code in 0..3usize.pow(8) {
            let line: String = (0..8)
                .map(|place| ['a', ' ', '>'][code / 3usize.pow(place) % 3])
                .collect();
            let each = line
                .split(' ')
                .map(|word| word.trim_start_matches('>'))
                .filter(|word| !word.is_empty());
            let mut squeezed = Vec::new();
            squeeze(line.as_bytes(), &mut squeezed);
            assert_eq!(
                squeezed,
                each.flat_map(|word| [word, " "])
                    .collect::<String>()
                    .as_bytes(),
                "{line:?}"
            );
        }
    }
}
