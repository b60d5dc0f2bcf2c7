//! Finds hundreds of texts at once, in any case.
//!
//! It is written by hand because aho-corasick's SIMD search takes at most 64 texts, slows down on
//! every word that begins like one of them, and took 28 times ripgrep's time on a log that says
//! `memory` on each line.
//!
//! Seven bytes of each text are its key. The filter looks at every fourth position only: wherever a
//! key lies, one of its four 4-byte pieces begins at such a position. A first pass notes the
//! positions whose piece is in a table, and a second looks the keys around them up in another.
//! Neither has a branch that a log's words could make hard to predict. After many false alarms the
//! keys are chosen anew, as the parts of their texts that this log has least of.

use std::ops::Range;

use rustc_hash::FxHashMap;

const PIECE: usize = 4;
/// The length of a key: four successive pieces.
pub const SHORTEST: usize = 2 * PIECE - 1;
/// The first pass takes this many bytes at a time, in whole groups. A `u8` counts their pieces.
const SPAN: usize = 31 * GROUP * PIECE;
/// The pieces in one turn of its loop.
const GROUP: usize = 8;
const SLOT_BITS: u32 = 17;
/// False alarms before the keys are first chosen anew. The number doubles each time.
const FIRST_TUNING: u64 = 200;
/// The bytes of a log by which they are chosen.
const SAMPLE: usize = 16 << 10;

/// 1 in each slot that is taken.
type Table = [u8; 1 << SLOT_BITS];

/// Where a key lies in a text.
#[derive(Clone, Copy)]
struct Anchor {
    text: usize,
    offset: usize,
}

pub struct Filter {
    texts: Vec<&'static [u8]>,
    has_piece: Box<Table>,
    has_key: Box<Table>,
    anchors: FxHashMap<u64, Vec<Anchor>>,
    false_alarms: u64,
    next_tuning: u64,
}

#[inline(always)]
fn piece_slot(piece: [u8; PIECE]) -> usize {
    let in_lower_case = u32::from_le_bytes(piece) | 0x2020_2020;
    (in_lower_case.wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
}

const IN_LOWER_CASE: u64 = 0x0020_2020_2020_2020;

/// The key that begins at this place, or 0 if the bytes end too soon.
fn key_at(bytes: &[u8], at: usize) -> u64 {
    match bytes.get(at..).and_then(<[u8]>::first_chunk) {
        Some(&[a, b, c, d, e, f, g]) => {
            u64::from_le_bytes([a, b, c, d, e, f, g, 0]) | IN_LOWER_CASE
        }
        None => 0,
    }
}

#[inline(always)]
fn key_slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

fn piece_slots(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.array_windows().map(|piece| piece_slot(*piece))
}

impl Filter {
    /// Each text has at least `SHORTEST` bytes.
    pub fn new(texts: Vec<&'static [u8]>) -> Self {
        let mut filter = Self {
            texts,
            has_piece: Box::new([0; _]),
            has_key: Box::new([0; _]),
            anchors: FxHashMap::default(),
            false_alarms: 0,
            next_tuning: FIRST_TUNING,
        };
        filter.tune(&[]);
        filter
    }

    fn tune(&mut self, sample: &[u8]) {
        let mut seen = vec![0u32; 1 << SLOT_BITS];
        piece_slots(sample).for_each(|slot| seen[slot] += 1);
        // A key that the log has whole costs far more than a piece.
        let cost = |key: &[u8]| {
            let counts = || piece_slots(key).map(|slot| seen[slot]);
            counts().sum::<u32>() + 32 * counts().min().unwrap_or(0)
        };
        self.has_piece.fill(0);
        self.has_key.fill(0);
        self.anchors.clear();
        for (index, text) in self.texts.iter().enumerate() {
            // Texts tend to begin with common words, so the last of equals is taken.
            let keys = text.windows(SHORTEST).enumerate().rev();
            let Some((offset, bytes)) = keys.min_by_key(|(_, key)| cost(key)) else {
                continue;
            };
            piece_slots(bytes).for_each(|slot| self.has_piece[slot] = 1);
            let key = key_at(text, offset);
            self.has_key[key_slot(key)] = 1;
            let anchor = Anchor {
                text: index,
                offset,
            };
            self.anchors.entry(key).or_default().push(anchor);
        }
    }

    /// Where the first text in the range that `accept` takes begins. It gets the text's index and
    /// that place. Texts that overlap may come in any order.
    pub fn find(
        &mut self,
        bytes: &[u8],
        range: Range<usize>,
        mut accept: impl FnMut(usize, usize) -> bool,
    ) -> Option<usize> {
        let searched = &bytes[range.clone()];
        // Not in the middle of a search, where a key could move behind the place reached.
        if self.false_alarms >= self.next_tuning && searched.len() >= SAMPLE {
            self.tune(&searched[..SAMPLE]);
            self.next_tuning = 2 * self.false_alarms + FIRST_TUNING;
        }
        let mut accept = |text, start| accept(text, range.start + start);
        let (spans, rest) = searched.as_chunks();
        let mut places = [0; 256];
        for (number, span) in spans.iter().enumerate() {
            let count = self.note_pieces(span, &mut places);
            self.false_alarms += u64::from(count);
            for place in &places[..count.into()] {
                let at = number * SPAN + usize::from(*place) * PIECE;
                if let Some(start) = self.around(searched, at, &mut accept) {
                    return Some(range.start + start);
                }
            }
        }
        let places = (searched.len() - rest.len()..).step_by(PIECE);
        let pieces = places.zip(rest.as_chunks().0);
        let mut known = pieces.filter(|(_, piece)| self.has(**piece) != 0);
        known.find_map(|(at, _)| Some(range.start + self.around(searched, at, &mut accept)?))
    }

    /// No longer looks for that text.
    pub fn forget(&mut self, text: usize) {
        self.texts[text] = &[];
        self.next_tuning = self.next_tuning.min(self.false_alarms);
    }

    #[inline(always)]
    fn has(&self, piece: [u8; PIECE]) -> u8 {
        self.has_piece[piece_slot(piece)]
    }

    /// Fills `places` with the numbers of the pieces that some key has, and says how many they are.
    #[inline(never)]
    fn note_pieces(&self, span: &[u8; SPAN], places: &mut [u8; 256]) -> u8 {
        let mut count = 0u8;
        let groups = span.as_chunks().0.as_chunks::<GROUP>().0;
        for (number, group) in groups.iter().enumerate() {
            for (within, piece) in group.iter().enumerate() {
                places[usize::from(count)] = (number * GROUP + within) as u8;
                count = count.wrapping_add(self.has(*piece));
            }
        }
        count
    }

    /// The start of an accepted text whose key has the piece at this place.
    #[inline(always)]
    fn around(
        &self,
        bytes: &[u8],
        at: usize,
        accept: &mut impl FnMut(usize, usize) -> bool,
    ) -> Option<usize> {
        if !self.may_have_a_key(bytes, at) {
            return None;
        }
        (at.saturating_sub(PIECE - 1)..at + 1).find_map(|it| self.text_at(bytes, it, &mut *accept))
    }

    /// Looks up the four keys that the piece at this place may be a part of.
    #[inline(always)]
    fn may_have_a_key(&self, bytes: &[u8], at: usize) -> bool {
        let eight = |back| {
            let bytes = bytes.get(at.checked_sub(back)?..)?.first_chunk()?;
            Some(u64::from_le_bytes(*bytes))
        };
        let (Some(early), Some(late)) = (eight(3), eight(1)) else {
            return true;
        };
        let has = |word: u64| self.has_key[key_slot(word & (u64::MAX >> 8) | IN_LOWER_CASE)];
        has(early) | has(early >> 8) | has(late) | has(late >> 8) != 0
    }

    /// The start of an accepted text whose key is at this place.
    fn text_at(
        &self,
        bytes: &[u8],
        at: usize,
        mut accept: impl FnMut(usize, usize) -> bool,
    ) -> Option<usize> {
        let key = Some(key_at(bytes, at)).filter(|key| self.has_key[key_slot(*key)] != 0)?;
        self.anchors.get(&key)?.iter().find_map(|anchor| {
            let (text, start) = (self.texts[anchor.text], at.checked_sub(anchor.offset)?);
            let is_there = bytes[start..].get(..text.len())?.eq_ignore_ascii_case(text);
            (is_there && !text.is_empty() && accept(anchor.text, start)).then_some(start)
        })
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
            for at in 0..SPAN + 40 {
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
            filter.false_alarms
        };
        let so_far: Vec<u64> = (0..8).map(|_| alarms()).collect();
        assert!(so_far[0] >= 900 && so_far[6] == so_far[7], "{so_far:?}");
        assert_eq!(
            filter.find(TEXTS[0], 0..TEXTS[0].len(), |_, _| true),
            Some(0)
        );
    }
}
