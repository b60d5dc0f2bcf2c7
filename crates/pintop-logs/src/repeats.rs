//! Counts, without reading them again, the error lines that a process repeats.
//!
//! A job that retries for ever prints gigabytes of a few lines, with only the time, an address or
//! a size changing. Of a repeat the tally wants nothing but its count and its place.

use std::{hash::Hasher, ops::Range};

use memchr::memchr;
use pintop_core::log::Position;
use rustc_hash::{FxHashMap, FxHasher};

use crate::tally::{Journal, Key, Tally};

/// Lines that are remembered: a few for each of 10,000 processes.
const MAX_LINES: usize = 50_000;
const MAX_EFFECTS: usize = 256;
/// Shorter numbers may be errnos, statuses or devices.
const SIZE_DIGITS: usize = 4;
/// After a colon stands a pid, unless the number is this long: then it is libfabric's clock.
const CLOCK_DIGITS: usize = 9;

#[derive(Default)]
pub struct Repeats {
    /// By a line's shape, an index in `effects`.
    lines: FxHashMap<u64, u32>,
    /// What a line adds to the tally. Many processes' lines add the same.
    effects: Vec<Effect>,
}

struct Effect {
    keys: Vec<Key>,
    /// The repeats that the tally has not yet been told of, and the last of them.
    count: u64,
    last: Position,
}

/// A hash of the line without its addresses and large numbers, but with its host and pid.
fn shape(line: &[u8]) -> u64 {
    let (mut hasher, mut hashed, mut at) = (FxHasher::default(), 0, 0);
    while let Some(start) = long_number(line, at) {
        let is_hex = line[start + 1] == b'x';
        let digits = line[start + 2..].iter();
        at = start
            + 2
            + digits
                .take_while(|it| it.is_ascii_digit() || is_hex && it.is_ascii_hexdigit())
                .count();
        let is_a_name = match line[..start].last() {
            Some(b':') => at - start < CLOCK_DIGITS,
            before => before.is_some_and(|it| it.is_ascii_alphabetic() || b"-_".contains(it)),
        };
        if !is_a_name && at - start >= SIZE_DIGITS + 2 * usize::from(is_hex) {
            hasher.write(&line[hashed..start]);
            hashed = at;
        }
    }
    hasher.write(&line[hashed..]);
    hasher.finish()
}

/// Where the next number begins that has two digits or more, or is hexadecimal.
fn long_number(line: &[u8], from: usize) -> Option<usize> {
    let begins = |[a, b]: &[u8; 2]| a.is_ascii_digit() && (b.is_ascii_digit() || *b == b'x');
    Some(from + line[from..].array_windows().position(begins)?)
}

impl Repeats {
    /// Remembers what the tally got from each of these lines, of which the first has this number.
    /// Only a line that a library marked, with its pid, is a whole message of one process.
    pub fn learn(&mut self, bytes: &[u8], first: u64, mut journal: Journal) {
        journal.added.sort_unstable();
        journal.marked.dedup();
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').zip(first..);
        for number in journal.marked {
            let Some((line, _)) = lines
                .find(|(_, it)| *it >= number)
                .filter(|(_, it)| *it == number)
            else {
                continue;
            };
            let from = journal.added.partition_point(|(it, _)| *it < number);
            let own = journal.added[from..]
                .iter()
                .take_while(|(it, _)| *it == number);
            let keys = Vec::from_iter(own.map(|(_, key)| *key));
            if line.ends_with(b"\n")
                && self.lines.len() < MAX_LINES
                && self.effects.len() < MAX_EFFECTS
            {
                let index = self
                    .effects
                    .iter()
                    .position(|it| it.keys == keys)
                    .unwrap_or_else(|| {
                        self.effects.push(Effect {
                            keys,
                            count: 0,
                            last: Position::default(),
                        });
                        self.effects.len() - 1
                    });
                self.lines.insert(shape(line), index as u32);
            }
        }
    }

    /// Counts the known lines with which the range begins, and moves `place` past them. A line
    /// counts only if the next is known too, since otherwise that may be its rest. Returns their end.
    pub fn skip(&mut self, bytes: &[u8], range: Range<usize>, place: &mut Position) -> usize {
        let known_at = |start: usize| {
            let end = start + memchr(b'\n', &bytes[start..])? + 1;
            Some((*self.lines.get(&shape(&bytes[start..end]))?, end))
        };
        let (mut start, mut line) = (range.start, known_at(range.start));
        while let Some((effect, end)) = line.filter(|(_, end)| *end <= range.end) {
            line = known_at(end);
            if line.is_none() {
                break;
            }
            let effect = &mut self.effects[effect as usize];
            (effect.count, effect.last) = (effect.count + 1, *place);
            place.line += 1;
            place.offset += (end - start) as u64;
            start = end;
        }
        start
    }

    /// Hands the counts over.
    pub fn flush(&mut self, tally: &mut Tally) {
        for effect in self.effects.iter_mut().filter(|it| it.count > 0) {
            for key in &effect.keys {
                tally.repeat(*key, effect.count, effect.last);
            }
            effect.count = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_addresses_and_sizes_may_differ_but_not_processes_or_errnos() {
        let line = "[1700000000.000001] [cn1000:7001:0] UCX ERROR reg(0x7f00aa, 65536) errno 12\n";
        let is_alike =
            |from, to| shape(line.replace(from, to).as_bytes()) == shape(line.as_bytes());
        assert!(
            is_alike("000001", "999999")
                && is_alike("7f00aa", "7fffbb00")
                && is_alike("65536", "4096")
        );
        assert!(
            !is_alike("7001", "7002") && !is_alike("cn1000", "cn1001") && !is_alike("12", "14")
        );
    }
}
