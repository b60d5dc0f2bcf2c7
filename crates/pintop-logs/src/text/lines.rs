//! Lines to one run of words. Line breaks become spaces, so that a message reads the same however
//! it was wrapped. A table keeps where each line began, and what its prefixes said.

use std::{ops::Range, sync::LazyLock};

use memchr::memmem::{self, Finder};
use pintop_core::platform::Platform;

use super::{
    escapes,
    form::{Form, without_cr},
    json, tags,
};

/// A collector's JSON may hold a logger's, and no more.
const MAX_JSON_LAYERS: usize = 2;
const MAX_TAGS: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Line {
    /// Where it begins in the text.
    pub start: usize,
    pub number: u64,
    pub rank: Option<u32>,
    /// It stands under a headline of pintop's own, among the facts and the advice.
    pub is_own_output: bool,
    /// In `Text::hosts`.
    host: Range<usize>,
}

#[derive(Default)]
pub struct Text {
    /// Printable ASCII, with single spaces.
    pub bytes: Vec<u8>,
    pub lines: Vec<Line>,
    /// What the prefixes of all lines so far have shown.
    pub platform: Platform,
    hosts: Vec<u8>,
    /// The last headline of pintop's own, until a line of its rank is no longer indented.
    headline: Option<Line>,
}

impl Text {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.lines.clear();
        self.hosts.clear();
        self.headline = None;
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

    pub fn range_of(&self, line: usize) -> Range<usize> {
        self.lines[line].start..self.end_of(line)
    }

    /// Appends raw bytes whose first line has this number.
    pub fn push(&mut self, raw: &[u8], form: Form, first_number: u64) {
        let (mut start, mut joined, mut joined_from) = (0, Vec::new(), first_number);
        let ends = memchr::memchr_iter(b'\n', raw).chain([raw.len()]);
        for (end, number) in ends.zip(first_number..) {
            let line = without_cr(&raw[start..end]);
            start = end + 1;
            if form == Form::Plain {
                self.push_line(line, number, MAX_JSON_LAYERS);
            } else if !form.join(line, &mut joined) || end == raw.len() {
                self.push_line(&joined, joined_from, MAX_JSON_LAYERS);
                joined.clear();
                joined_from = number + 1;
            }
        }
    }

    fn push_line(&mut self, raw: &[u8], number: u64, json_layers: usize) {
        if json_layers > 0
            && let Some(inner) = json::unwrap(raw)
        {
            self.platform = self.platform.or(inner.platform);
            for line in inner.text.split(|byte| *byte == b'\n') {
                self.push_line(line, number, json_layers - 1);
            }
            return;
        }
        let plain = escapes::plain(raw);
        let mut line = Line {
            number,
            ..Line::default()
        };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &plain).chain([plain.len()]) {
            self.push_plain(tags::without_line_number(&plain[start..end]), &mut line);
            start = end + 1;
        }
    }

    /// Takes the prefixes off, and notes in `line` what they say.
    fn push_plain(&mut self, plain: &[u8], line: &mut Line) {
        line.start = self.bytes.len();
        match memchr::memchr(b'\t', plain) {
            None => squeeze(plain, &mut self.bytes),
            Some(_) => plain
                .split(|byte| *byte == b'\t')
                .for_each(|cell| squeeze(cell, &mut self.bytes)),
        }
        let mut cut = line.start;
        for _ in 0..MAX_TAGS {
            let Some(tag) = tags::first(&self.bytes[cut..]) else {
                break;
            };
            line.rank = tag.rank.or(line.rank);
            if let Some(host) = tag.host {
                line.host = self.hosts.len()..self.hosts.len() + host.len();
                self.hosts.extend_from_slice(host);
            }
            self.platform = self.platform.or(tag.platform);
            cut += tag.length + usize::from(self.bytes.get(cut + tag.length) == Some(&b' '));
        }
        self.bytes.drain(line.start..cut);
        let words = &self.bytes[line.start..];
        if words.is_empty() {
            return;
        }
        let is_under_a_headline = self
            .headline
            .as_ref()
            .is_some_and(|it| it.rank == line.rank);
        line.is_own_output = is_under_a_headline && is_indented(plain, words);
        if is_pintops_headline(words) {
            self.headline = Some(line.clone());
        } else if is_under_a_headline && !line.is_own_output {
            self.headline = None;
        }
        self.lines.push(line.clone());
    }
}

fn is_pintops_headline(words: &[u8]) -> bool {
    let openings: [&[u8]; 4] = [b"pintop: ", b"error[", b"warning[", b"cannot tell"];
    openings.iter().any(|opening| words.starts_with(opening))
}

/// Whether two spaces come before the first of the words that are left of a line.
fn is_indented(plain: &[u8], words: &[u8]) -> bool {
    let first = words.split(|byte| *byte == b' ').next().unwrap_or(words);
    memmem::find_iter(plain, first).any(|at| plain[..at].ends_with(b"  "))
}

/// Appends a line's words, each with a space after it, and drops `>` quoting. It copies whole runs
/// of words that have single spaces between them, which is quicker than byte by byte.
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
