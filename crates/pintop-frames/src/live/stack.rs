//! The words of a thread's stack: from a copy of its top, and beyond that from the process itself,
//! since outer frames hold still.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use rustc_hash::FxHashMap;

const BLOCK: u64 = 4096;

/// Bytes of a stack, as they were at one moment.
#[derive(Clone, Default)]
pub struct Copied {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Copied {
    /// As much of the range as can be read.
    pub fn read(memory: &File, range: Range<u64>) -> Self {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        let length = memory.read_at(&mut bytes, range.start).unwrap_or(0);
        bytes.truncate(length);
        Self {
            start: range.start,
            bytes,
        }
    }

    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        Some(u64::from_ne_bytes(
            *self.bytes.get(offset..)?.first_chunk()?,
        ))
    }

    /// The addresses of the words that differ in another copy of the same range, the outermost first.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = u64> {
        const STRETCH: usize = 256;
        let pairs = self
            .bytes
            .chunks(STRETCH)
            .zip(earlier.bytes.chunks(STRETCH));
        let changed = pairs
            .enumerate()
            .rev()
            .filter(|(_, (now, then))| now != then);
        let offsets = changed.flat_map(|(index, _)| {
            (0..STRETCH)
                .step_by(8)
                .rev()
                .map(move |it| index * STRETCH + it)
        });
        let addresses = offsets.map(|it| self.start + it as u64);
        addresses.filter(|it| self.word(*it) != earlier.word(*it))
    }

    /// The address of each word, the outermost first.
    pub fn slots(&self) -> impl Iterator<Item = u64> + use<> {
        let start = self.start;
        (0..self.bytes.len() as u64 / 8)
            .rev()
            .map(move |index| start + index * 8)
    }
}

pub struct Stack<'a> {
    pub copied: Copied,
    pub memory: Option<&'a File>,
    blocks: FxHashMap<u64, Copied>,
}

impl<'a> Stack<'a> {
    pub fn new(copied: Copied, memory: Option<&'a File>) -> Self {
        Self {
            copied,
            memory,
            blocks: FxHashMap::default(),
        }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.copied.word(address).or_else(|| {
            let (start, memory) = (address / BLOCK * BLOCK, self.memory?);
            let read = || Copied::read(memory, start..start.saturating_add(BLOCK));
            self.blocks.entry(start).or_insert_with(read).word(address)
        })
    }
}
