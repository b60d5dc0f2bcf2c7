//! A message whose text and patterns all match.

use std::ops::Range;

use regex::bytes::Captures;

use crate::{
    catalog::{ENTRIES, Entry},
    context::Context,
    prefix::opens_message,
    text::Text,
    words::string,
};

/// How far a message's patterns look, on either side of its text.
pub const PATTERN_BYTES: usize = 400;
/// The length of Open MPI's longest block of help.
pub const BLOCK: usize = 1300;
const MAX_QUOTE_BYTES: usize = 200;

pub struct Match<'a> {
    /// In `ENTRIES`.
    pub index: usize,
    pub entry: &'static Entry,
    pub text: &'a Text,
    pub line: usize,
    pub start: usize,
    pub text_end: usize,
    /// The end of what its pattern matched after the text.
    pub end: usize,
    captures: [Option<Captures<'a>>; 2],
}

impl<'a> Match<'a> {
    pub fn new(index: usize, text: &'a Text, line: usize, at: Range<usize>) -> Option<Self> {
        let entry = &ENTRIES[index];
        let (mut end, mut captures) = (at.end, [None, None]);
        if let Some(then) = entry.then() {
            let following = &text.bytes[at.end..text.bytes.len().min(at.end + PATTERN_BYTES)];
            end += then.find(following)?.end();
            captures[0] = (then.captures_len() > 1)
                .then(|| then.captures(following))
                .flatten();
        }
        if let Some(after) = entry.after() {
            captures[1] = Some(
                after
                    .captures(&text.bytes[at.start.saturating_sub(PATTERN_BYTES / 2)..at.start])?,
            );
        }
        Some(Self {
            index,
            entry,
            text,
            line,
            start: at.start,
            text_end: at.end,
            end,
            captures,
        })
    }

    pub fn group(&self, name: &str) -> Option<&'a [u8]> {
        self.captures
            .iter()
            .flatten()
            .find_map(|captures| captures.name(name))
            .map(|group| group.as_bytes())
    }

    /// Where the statement begins: at its call, if that is named before its text.
    pub fn beginning(&self) -> usize {
        let call = self.captures[1]
            .as_ref()
            .and_then(|before| before.name("call"));
        call.map_or(self.start, |call| {
            self.start.saturating_sub(PATTERN_BYTES / 2) + call.start()
        })
    }

    /// The line of a place at or before its text.
    pub fn line_of(&self, at: usize) -> usize {
        let later = self.text.lines[..=self.line].iter().rev();
        self.line
            .saturating_sub(later.take_while(|line| line.start > at).count())
    }

    /// Its own line, before its text and after `end`.
    pub fn context(&self, end: usize) -> Context<'a> {
        let line = self.text.range_of(self.line);
        Context {
            before: &self.text.bytes[line.start..self.start],
            following: &self.text.bytes[end.min(line.end)..line.end.min(end + PATTERN_BYTES)],
        }
    }

    pub fn quote(&self, from: usize, to: usize) -> String {
        let begins_a_word = |at: &usize| *at == from || self.text.bytes[at - 1] == b' ';
        let earliest = from.max(self.start.saturating_sub(MAX_QUOTE_BYTES / 2));
        let from = (earliest..self.start)
            .find(begins_a_word)
            .unwrap_or(earliest);
        let mut quote = string(self.text.bytes[from..to.min(from + MAX_QUOTE_BYTES)].trim_ascii());
        quote += if to > from + MAX_QUOTE_BYTES {
            "..."
        } else {
            ""
        };
        quote
    }

    /// The fields of a help block, up to the dashes that close it.
    pub fn block(&self) -> &'a [u8] {
        let reach = if self.entry.message.block { BLOCK } else { 0 };
        until_next_message(&self.text.bytes[self.end..self.text.bytes.len().min(self.end + reach)])
    }
}

pub fn until_next_message(bytes: &[u8]) -> &[u8] {
    let opens = |gap: &usize| {
        opens_message(
            bytes[gap + 1..]
                .split(|byte| *byte == b' ')
                .next()
                .unwrap_or_default(),
        )
    };
    &bytes[..memchr::memchr_iter(b' ', bytes)
        .find(opens)
        .unwrap_or(bytes.len())]
}
