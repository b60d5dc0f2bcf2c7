//! The few bytes by which a text is looked for, in every way that a log may space them.

use std::ops::Range;

/// The bytes of a key. No shorter text can be looked for.
pub const KEY: usize = 5;
/// The search reads a log in pieces of this size.
pub const PIECE: usize = 4;
/// A log may have any run of these where a text has one space.
pub const BLANKS: &[u8] = b" \t\r\n";

/// The bits of a byte that count in a key or a piece. Upper and lower case have the same.
pub const COUNTED_BITS: u8 = 0x5f;

/// One byte for each value of the bits that count.
static ANY_BYTE: [u8; 64] = {
    let (mut all, mut index) = ([0; 64], 0);
    while index < all.len() {
        all[index] = (index % 32 + index / 32 * 64) as u8;
        index += 1;
    }
    all
};

/// A key with one more byte on either side, as the bytes that may stand in each place. However it
/// lies in a log, one of its four pieces begins at a multiple of four.
pub struct Window([&'static [u8]; KEY + 2]);

/// Where in a text its key may begin. Those that need the fewest spellings come first; of equals
/// the last, since texts tend to begin with common words.
pub fn offsets(text: &[u8]) -> Vec<usize> {
    let places = (0..(text.len() + 1).saturating_sub(KEY)).rev();
    let mut offsets = Vec::from_iter(places.filter(|offset| text[*offset] != b' '));
    offsets.sort_by_key(|&offset| {
        let open_ends = usize::from(offset == 0) + usize::from(offset + KEY == text.len());
        let window = &text[offset.saturating_sub(1)..text.len().min(offset + KEY + 1)];
        (
            open_ends,
            window.iter().filter(|byte| **byte == b' ').count(),
        )
    });
    offsets
}

/// The windows that cover every spelling of the key at this offset.
pub fn windows(text: &'static [u8], offset: usize) -> Vec<Window> {
    let before = match offset {
        0 => &ANY_BYTE,
        _ => bytes_for(&text[offset - 1..]),
    };
    let mut found = Vec::new();
    fill([before; KEY + 2], 1, &text[offset..], &mut found);
    found
}

/// What a log may have for the first byte of this text.
fn bytes_for(text: &'static [u8]) -> &'static [u8] {
    match text {
        [] => &ANY_BYTE,
        [b' ', ..] => BLANKS,
        _ => &text[..1],
    }
}

fn fill(
    mut window: [&'static [u8]; KEY + 2],
    place: usize,
    text: &'static [u8],
    found: &mut Vec<Window>,
) {
    window[place] = bytes_for(text);
    if place == KEY + 1 {
        return found.push(Window(window));
    }
    if text.len() > 1 && text[0] == b' ' {
        // The gap may go on.
        fill(window, place + 1, text, found);
    }
    fill(window, place + 1, text.get(1..).unwrap_or(&[]), found);
}

impl Window {
    /// Calls `with` for each piece, as a little-endian number.
    pub fn pieces(&self, mut with: impl FnMut(u64)) {
        for places in self.0.array_windows::<PIECE>() {
            spell(places, &mut with);
        }
    }

    /// Calls `with` for each key, as a little-endian number.
    pub fn keys(&self, mut with: impl FnMut(u64)) {
        let [_, places @ .., _] = &self.0;
        spell(places, &mut with);
    }
}

/// Calls `with` for each choice of one byte in every place, counting as an odometer does.
fn spell<const N: usize>(places: &[&[u8]; N], with: &mut impl FnMut(u64)) {
    let mut chosen = [0; N];
    loop {
        with((0..N).fold(0, |word, at| {
            word | u64::from(places[at][chosen[at]]) << (8 * at)
        }));
        let Some(at) = (0..N).find(|at| chosen[*at] + 1 < places[*at].len()) else {
            return;
        };
        chosen[..at].fill(0);
        chosen[at] += 1;
    }
}

/// Where the text lies, if the log has it with its byte at `offset` in the place `at`.
pub fn place_of(text: &[u8], offset: usize, log: &[u8], at: usize) -> Option<Range<usize>> {
    let (before, from_key) = text.split_at(offset);
    let earlier = length_in(before.iter().rev(), log[..at].iter().rev())?;
    Some(at - earlier..at + length_in(from_key.iter(), log[at..].iter())?)
}

/// How many of the log's bytes spell the text, if they do.
#[inline]
fn length_in<'a>(
    text: impl Iterator<Item = &'a u8>,
    log: impl Iterator<Item = &'a u8>,
) -> Option<usize> {
    let (mut log, mut length) = (log.peekable(), 0);
    for byte in text {
        if *byte == b' ' {
            log.next_if(|it| BLANKS.contains(it))?;
            while log.next_if(|it| BLANKS.contains(it)).is_some() {
                length += 1;
            }
        } else {
            log.next_if(|it| it.eq_ignore_ascii_case(byte))?;
        }
        length += 1;
    }
    Some(length)
}
