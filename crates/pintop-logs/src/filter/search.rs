//! Finds hundreds of texts at once, in any case and with any white space between their words.
//!
//! It is written by hand because aho-corasick's SIMD search takes at most 64 texts, slows down on
//! every word that begins like one of them, and took 28 times ripgrep's time on a log that says
//! `memory` on each line.
//!
//! Each text has a key of five bytes. The search looks at every fourth position only. A first pass
//! notes the positions whose 4-byte piece is in a table, and a second looks the keys around them up
//! in another. Neither has a branch that a log's words could make hard to predict. After many false
//! alarms the keys are chosen anew, as the parts of their texts that this log has least of.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::keys::{self, COUNTED_BITS, KEY, PIECE};

/// The first pass takes this many bytes at a time, and has a bit of a `u64` for each piece.
const SPAN: usize = 64 * PIECE;
const SLOT_BITS: u32 = 19;
const KEY_BITS: u32 = 18;
/// False alarms before the keys are first chosen anew. The number grows each time.
const FIRST_TUNING: u64 = 2000;
/// The bytes of a log by which they are chosen.
const SAMPLE: usize = 32 << 10;

/// Fewer false alarms than one in so many bytes are not worth the search for a better key.
const RARE: u32 = 8 << 10;

/// 1 in each slot that is taken. The first pass adds these up.
type Pieces = [u8; 1 << SLOT_BITS];

/// The same for keys.
type Keys = [u8; 1 << KEY_BITS];

/// Where a key lies in a text.
#[derive(Clone, Copy, PartialEq)]
struct Anchor {
    text: usize,
    offset: usize,
}

#[derive(Clone)]
pub struct Search {
    texts: Vec<&'static [u8]>,
    /// Of each text's key. `None` for a text that is no longer looked for.
    offsets: Vec<Option<usize>>,
    has_piece: Box<Pieces>,
    keys: Box<Keys>,
    anchors: FxHashMap<u64, Vec<Anchor>>,
    counts: Counts,
    false_alarms: u64,
    next_tuning: u64,
}

/// Letters in one case, and all else as either a digit or a gap. A log's numbers so take few slots,
/// which stay in the processor's first cache.
#[inline(always)]
fn coarse(byte: u8) -> u8 {
    let counted = byte & COUNTED_BITS;
    if counted & 0x50 == 0x10 {
        0x10
    } else {
        counted
    }
}

#[inline(always)]
fn coarse_slot(piece: [u8; PIECE]) -> usize {
    (u32::from_le_bytes(piece).wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
}

fn piece_slot(piece: u32) -> usize {
    coarse_slot(piece.to_le_bytes().map(coarse))
}

/// The key in the low bytes of a word.
#[inline(always)]
fn key_in(word: u64) -> u64 {
    word & u64::from_le_bytes([COUNTED_BITS; 8]) >> (64 - 8 * KEY)
}

fn key_at(bytes: &[u8], at: usize) -> Option<u64> {
    let [a, b, c, d, e] = *bytes.get(at..)?.first_chunk::<KEY>()?;
    Some(key_in(u64::from_le_bytes([a, b, c, d, e, 0, 0, 0])))
}

#[inline(always)]
fn key_slot(word: u64) -> usize {
    (key_in(word).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - KEY_BITS)) as usize
}

/// How often the samples of a log had each key, and the pieces of each slot.
#[derive(Clone, Default)]
struct Counts {
    bytes: u32,
    pieces: Vec<u32>,
    keys: FxHashMap<u64, u32>,
}

impl Counts {
    fn add(&mut self, sample: &[u8]) {
        self.bytes += sample.len() as u32;
        self.pieces.resize(1 << SLOT_BITS, 0);
        for key in (0..sample.len()).filter_map(|at| key_at(sample, at)) {
            self.pieces[piece_slot(key as u32)] += 1;
            *self.keys.entry(key).or_default() += 1;
        }
    }

    /// What the key at this offset would raise.
    fn false_alarms(&self, text: &'static [u8], offset: usize) -> u32 {
        let mut alarms = 0;
        for window in keys::windows(text, offset) {
            window.pieces(|piece| alarms += self.pieces[piece_slot(piece as u32)]);
            // A whole key costs far more than a piece.
            window.keys(|key| alarms += 64 * self.keys.get(&key_in(key)).unwrap_or(&0));
        }
        alarms
    }

    fn cheapest_key(&self, text: &'static [u8]) -> Option<usize> {
        let mut best: Option<(u32, usize)> = None;
        for offset in keys::offsets(text) {
            let alarms = self.false_alarms(text, offset);
            best = best
                .filter(|(fewest, _)| *fewest <= alarms)
                .or(Some((alarms, offset)));
            if alarms <= self.bytes / RARE {
                break;
            }
        }
        best.map(|(_, offset)| offset)
    }
}

impl Search {
    /// A text that is shorter than `KEY` is never found.
    pub fn new(texts: Vec<&'static [u8]>) -> Self {
        let mut search = Self {
            offsets: texts
                .iter()
                .map(|text| keys::offsets(text).first().copied())
                .collect(),
            texts,
            has_piece: Box::new([0; _]),
            keys: Box::new([0; _]),
            anchors: FxHashMap::default(),
            counts: Counts::default(),
            false_alarms: 0,
            next_tuning: FIRST_TUNING,
        };
        search.fill_tables();
        search
    }

    fn tune(&mut self, sample: &[u8]) {
        let counts = &mut self.counts;
        counts.add(sample);
        for (text, offset) in self.texts.iter().zip(&mut self.offsets) {
            if offset.is_some_and(|offset| counts.false_alarms(text, offset) > counts.bytes / RARE)
            {
                *offset = counts.cheapest_key(text);
            }
        }
        self.fill_tables();
    }

    fn fill_tables(&mut self) {
        self.has_piece.fill(0);
        self.keys.fill(0);
        self.anchors.clear();
        for (text, offset) in self.offsets.iter().enumerate() {
            let Some(offset) = *offset else {
                continue;
            };
            let anchor = Anchor { text, offset };
            for window in keys::windows(self.texts[text], offset) {
                window.pieces(|piece| self.has_piece[piece_slot(piece as u32)] = 1);
                window.keys(|key| {
                    self.keys[key_slot(key)] = 1;
                    let anchors = self.anchors.entry(key_in(key)).or_default();
                    if anchors.last() != Some(&anchor) {
                        anchors.push(anchor);
                    }
                });
            }
        }
    }

    /// Where the first text in the range that `accept` takes begins. It gets the text's index and
    /// its place. Texts that overlap may come in any order.
    pub fn find(
        &mut self,
        bytes: &[u8],
        range: Range<usize>,
        mut accept: impl FnMut(usize, Range<usize>) -> bool,
    ) -> Option<usize> {
        let searched = &bytes[range.clone()];
        // Not in the middle of a search, where a key could move behind the place reached.
        if self.false_alarms >= self.next_tuning && searched.len() >= SAMPLE {
            self.tune(&searched[searched.len() - SAMPLE..]);
            self.next_tuning = 8 * self.false_alarms + FIRST_TUNING;
        }
        let mut accept =
            |text, at: Range<usize>| accept(text, range.start + at.start..range.start + at.end);
        let (spans, rest) = searched.as_chunks();
        for (number, span) in spans.iter().enumerate() {
            let mut places = self.note_pieces(span);
            if places == 0 {
                continue;
            }
            self.false_alarms += u64::from(places.count_ones());
            let start = number * SPAN;
            if let Some(around) = start
                .checked_sub(2)
                .and_then(|it| searched[it..].first_chunk())
            {
                places = self.keep_keys(around, places);
            }
            while places != 0 {
                let at = start + places.trailing_zeros() as usize * PIECE;
                places &= places - 1;
                let mut keys = at.saturating_sub(2)..at + 2;
                if let Some(start) = keys.find_map(|it| self.text_at(searched, it, &mut accept)) {
                    return Some(range.start + start);
                }
            }
        }
        let mut last = (searched.len() - rest.len()).saturating_sub(2)..searched.len();
        last.find_map(|at| Some(range.start + self.text_at(searched, at, &mut accept)?))
    }

    /// No longer looks for that text.
    pub fn forget(&mut self, text: usize) {
        self.offsets[text] = None;
        self.next_tuning = self.next_tuning.min(self.false_alarms + 256 * FIRST_TUNING);
    }

    /// A bit for each piece that some key has.
    #[inline(never)]
    fn note_pieces(&self, span: &[u8; SPAN]) -> u64 {
        // Apart from the look-ups, so that it is vectorised.
        let coarse: [u8; SPAN] = std::array::from_fn(|at| coarse(span[at]));
        let mut groups = [0u8; 8];
        for (bits, group) in groups
            .iter_mut()
            .zip(coarse.as_chunks().0.as_chunks::<8>().0)
        {
            *bits = (group.iter().rev()).fold(0u8, |bits, piece| {
                bits.wrapping_mul(2)
                    .wrapping_add(self.has_piece[coarse_slot(*piece)])
            });
        }
        u64::from_le_bytes(groups)
    }

    /// Keeps those of the places around which a key may lie. `around` begins two bytes before the
    /// span.
    #[inline(never)]
    fn keep_keys(&self, around: &[u8; SPAN + 8], mut places: u64) -> u64 {
        let mut kept = 0;
        while places != 0 {
            let place = places.trailing_zeros();
            let word = around[place as usize * PIECE..].first_chunk();
            let word = word.map_or(0, |it| u64::from_le_bytes(*it));
            let has = |skipped: u32| self.keys[key_slot(word >> skipped)];
            kept |= u64::from(has(0) | has(8) | has(16) | has(24)) << place;
            places &= places - 1;
        }
        kept
    }

    /// The start of an accepted text whose key is at this place.
    #[inline(always)]
    fn text_at(
        &self,
        bytes: &[u8],
        at: usize,
        mut accept: impl FnMut(usize, Range<usize>) -> bool,
    ) -> Option<usize> {
        let key = key_at(bytes, at).filter(|key| self.keys[key_slot(*key)] != 0)?;
        self.anchors.get(&key)?.iter().find_map(|anchor| {
            let place = keys::place_of(self.texts[anchor.text], anchor.offset, bytes, at)?;
            let is_wanted = self.offsets[anchor.text].is_some();
            (is_wanted && accept(anchor.text, place.clone())).then_some(place.start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXTS: [&str; 4] = ["failed to pin the memory", "SIGBUS", "mlock", "no qp is"];

    fn search() -> Search {
        Search::new(TEXTS.map(str::as_bytes).to_vec())
    }

    #[test]
    fn a_text_is_found_at_every_place_in_any_case_and_with_any_gaps() {
        let mut search = search();
        for text in TEXTS {
            for gap in [" ", "  ", "\t", "\r\n", " \n     "] {
                let spelt = text.to_ascii_uppercase().replace(' ', gap);
                for at in (0..9).chain(SPAN - 40..SPAN + 9) {
                    for after in [0, SPAN] {
                        let log = ".".repeat(at) + &spelt + &"\u{e9}".repeat(after);
                        let mut find =
                            |from| search.find(log.as_bytes(), from..log.len(), |_, _| true);
                        assert_eq!((find(0), find(at + 1)), (Some(at), None), "{spelt:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_logs_own_words_stop_raising_alarms_and_the_texts_are_still_found() {
        let mut search = search();
        let log = b"step: the memory is 812 MB, and has not failed\n".repeat(1000);
        let mut alarms = || {
            assert_eq!(search.find(&log, 0..log.len(), |_, _| true), None);
            search.false_alarms
        };
        let so_far: Vec<u64> = (0..8).map(|_| alarms()).collect();
        assert!(so_far[0] >= 900 && so_far[6] == so_far[7], "{so_far:?}");
        for gap in [" ", "   ", "\n"] {
            let log = TEXTS[0].replace(' ', gap) + &".".repeat(SPAN);
            assert_eq!(
                search.find(log.as_bytes(), 0..log.len(), |_, _| true),
                Some(0)
            );
        }
    }
}
