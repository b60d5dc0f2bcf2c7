//! Finds hundreds of texts at once, in any case.
//!
//! It is written by hand because aho-corasick's SIMD search takes at most 64 texts, slows down on
//! every word that begins like one of them, and took 28 times ripgrep's time on a log that says
//! `memory` on each line.
//!
//! The filter looks at every fourth position only. Wherever a text lies, one of any four successive
//! 4-byte pieces of it begins at such a position, so four pieces of each text go into a table. The
//! filter counts which entries raise false alarms, and moves to other pieces of their texts. So it
//! settles on pieces that this log does not have, where a text is long enough to have any.

use std::ops::Range;

use rustc_hash::FxHashMap;

const PIECE: usize = 4;
/// The length of four successive pieces.
pub const SHORTEST: usize = 2 * PIECE - 1;
/// The bytes that are looked up between two branches.
const BLOCK: usize = 64;
const SLOT_BITS: u32 = 17;
/// False alarms before the pieces are first chosen anew. The number doubles each time.
const FIRST_TUNING: u64 = 200;

/// A piece of a text.
#[derive(Clone, Copy)]
struct Anchor {
    text: usize,
    offset: usize,
}

pub struct Filter {
    texts: Vec<&'static [u8]>,
    is_anchor: Box<[u8; 1 << SLOT_BITS]>,
    anchors: FxHashMap<usize, Vec<Anchor>>,
    false_alarms: FxHashMap<usize, u64>,
    until_tuning: u64,
    tunings: u32,
}

fn slot(piece: [u8; PIECE]) -> usize {
    let in_lower_case = u32::from_le_bytes(piece) | 0x2020_2020;
    (in_lower_case.wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
}

fn slots(text: &[u8]) -> impl Iterator<Item = usize> {
    text.array_windows().map(|piece| slot(*piece))
}

impl Filter {
    /// Each text has at least `SHORTEST` bytes.
    pub fn new(texts: Vec<&'static [u8]>) -> Self {
        let mut filter = Self {
            texts,
            is_anchor: Box::new([0; 1 << SLOT_BITS]),
            anchors: FxHashMap::default(),
            false_alarms: FxHashMap::default(),
            until_tuning: 0,
            tunings: 0,
        };
        filter.tune();
        filter
    }

    fn tune(&mut self) {
        self.is_anchor.fill(0);
        self.anchors.clear();
        for (index, text) in self.texts.iter().enumerate() {
            let alarms = |slot| self.false_alarms.get(&slot).copied().unwrap_or(0);
            let cost = |start: &usize| slots(&text[*start..][..SHORTEST]).map(alarms).sum::<u64>();
            // Texts tend to begin with common words, so the last of equals is taken.
            let start = (0..=text.len() - SHORTEST)
                .rev()
                .min_by_key(cost)
                .unwrap_or(0);
            for (slot, offset) in slots(&text[start..][..SHORTEST]).zip(start..) {
                self.is_anchor[slot] = 1;
                let anchor = Anchor {
                    text: index,
                    offset,
                };
                self.anchors.entry(slot).or_default().push(anchor);
            }
        }
        self.until_tuning = FIRST_TUNING << self.tunings.min(10);
        self.tunings += 1;
    }

    /// Where the first text in the range that `accept` takes begins. It gets the text's index and
    /// that place. Texts that overlap may come in any order.
    pub fn find(
        &mut self,
        bytes: &[u8],
        range: Range<usize>,
        mut accept: impl FnMut(usize, usize) -> bool,
    ) -> Option<usize> {
        // Not in the middle of a search, where a text could move behind the place reached.
        if self.until_tuning == 0 {
            self.tune();
        }
        let searched = &bytes[range.clone()];
        let mut from = 0;
        while from < searched.len() {
            from += self.quiet_length(&searched[from..]);
            let block = &searched[from..searched.len().min(from + BLOCK)];
            for (piece, at) in block.as_chunks().0.iter().zip((from..).step_by(PIECE)) {
                let slot = slot(*piece);
                if self.is_anchor[slot] == 0 {
                    continue;
                }
                let found = self.anchors[&slot].iter().find_map(|anchor| {
                    let (text, start) = (self.texts[anchor.text], at.checked_sub(anchor.offset)?);
                    let is_there = searched[start..]
                        .get(..text.len())?
                        .eq_ignore_ascii_case(text);
                    (is_there && accept(anchor.text, range.start + start)).then_some(start)
                });
                if let Some(start) = found {
                    return Some(range.start + start);
                }
                *self.false_alarms.entry(slot).or_default() += 1;
                self.until_tuning = self.until_tuning.saturating_sub(1);
            }
            from += BLOCK;
        }
        None
    }

    /// The length of the whole blocks at the start that have no anchor.
    fn quiet_length(&self, bytes: &[u8]) -> usize {
        let is_anchor = &*self.is_anchor;
        let is_quiet = |block: &&[u8; BLOCK]| {
            let pieces = block.as_chunks().0.iter();
            pieces.fold(0, |any, piece| any | is_anchor[slot(*piece)]) == 0
        };
        bytes.as_chunks().0.iter().take_while(is_quiet).count() * BLOCK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXTS: [&[u8]; 2] = [b"failed to pin the memory", b"SIGSEGV"];

    #[test]
    fn a_text_is_found_at_every_place_and_in_any_case() {
        let mut filter = Filter::new(TEXTS.to_vec());
        for text in TEXTS {
            for at in 0..2 * BLOCK {
                let bytes = [&vec![b'.'; at][..], &text.to_ascii_uppercase()].concat();
                assert_eq!(filter.find(&bytes, 0..bytes.len(), |_, _| true), Some(at));
                assert_eq!(filter.find(&bytes, at + 1..bytes.len(), |_, _| true), None);
            }
        }
    }

    #[test]
    fn a_logs_own_words_stop_raising_alarms_and_the_texts_are_still_found() {
        let mut filter = Filter::new(TEXTS.to_vec());
        let log = b"step: the memory is 812 MB\n".repeat(1000);
        let mut alarms = || {
            assert_eq!(filter.find(&log, 0..log.len(), |_, _| true), None);
            filter.false_alarms.values().sum::<u64>()
        };
        let so_far: Vec<u64> = (0..8).map(|_| alarms()).collect();
        assert!(so_far[0] >= 1000 && so_far[6] == so_far[7], "{so_far:?}");
        assert_eq!(
            filter.find(TEXTS[0], 0..TEXTS[0].len(), |_, _| true),
            Some(0)
        );
    }
}
