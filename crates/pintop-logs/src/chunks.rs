//! A stream in chunks that overlap, so that a message at a seam has its context.

use std::{
    io::{self, Read},
    ops::Range,
};

use memchr::{memchr, memchr_iter, memrchr};

/// Small enough to stay in the processor's cache between reading and searching.
pub const CHUNK: usize = 512 << 10;
/// The context that a message may need on either side.
pub const MARGIN: usize = 2 << 10;

#[derive(Default)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The part whose messages are this chunk's to count.
    pub own: Range<usize>,
    /// Of the start of `own`.
    pub offset: u64,
    pub line: u64,
    pub is_last: bool,
}

pub struct Chunks<'a> {
    reader: &'a mut dyn Read,
    /// The end of the last chunk: a margin that has been dealt with, and then `unread` bytes that
    /// have not.
    carry: Vec<u8>,
    unread: usize,
    line: u64,
    has_ended: bool,
    pub offset: u64,
    /// The error that ended the stream early.
    pub damage: Option<io::Error>,
}

impl<'a> Chunks<'a> {
    pub fn new(reader: &'a mut dyn Read) -> Self {
        Self {
            reader,
            carry: Vec::new(),
            unread: 0,
            line: 1,
            has_ended: false,
            offset: 0,
            damage: None,
        }
    }

    /// The next chunk, in the buffer of a spent one.
    pub fn next(&mut self, spent: Chunk) -> Option<Chunk> {
        if self.has_ended {
            return None;
        }
        let mut bytes = match spent.bytes.len() {
            CHUNK => spent.bytes,
            _ => vec![0; CHUNK],
        };
        bytes[..self.carry.len()].copy_from_slice(&self.carry);
        let mut filled = self.carry.len();
        while filled < CHUNK && !self.has_ended {
            match self.reader.read(&mut bytes[filled..]) {
                Ok(0) => self.has_ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.has_ended, self.damage) = (true, Some(error)),
            }
        }
        bytes.truncate(filled);
        let end = match self.has_ended {
            true => filled,
            false => cut_before(&bytes, filled - MARGIN),
        };
        let own = self.carry.len() - self.unread..end;
        let (offset, line) = (self.offset, self.line);
        self.offset += own.len() as u64;
        self.line += newlines(&bytes[own.clone()]);
        bytes[end.saturating_sub(MARGIN)..].clone_into(&mut self.carry);
        self.unread = filled - end;
        Some(Chunk {
            bytes,
            own,
            offset,
            line,
            is_last: self.has_ended,
        })
    }
}

pub fn newlines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

/// The start of the line that `at` is on; of a word, where the line is long.
pub fn cut_before(bytes: &[u8], at: usize) -> usize {
    let from = at.saturating_sub(MARGIN / 2);
    let near = &bytes[from..at];
    memrchr(b'\n', near)
        .or_else(|| memchr(b' ', near).filter(|_| from > 0))
        .map_or(from, |index| from + index + 1)
}

/// The same for the end.
pub fn cut_after(bytes: &[u8], at: usize) -> usize {
    let at = at.min(bytes.len());
    let near = &bytes[at..bytes.len().min(at + MARGIN / 2)];
    let gap = memchr(b'\n', near).or_else(|| memrchr(b' ', near));
    at + gap.map_or(near.len(), |index| index + 1)
}
