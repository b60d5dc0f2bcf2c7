//! Finds the literal texts of all messages at once.

use std::{cmp::Reverse, ops::Range, sync::LazyLock};

use aho_corasick::{
    Anchored,
    automaton::{Automaton, StateID},
    dfa::DFA,
    nfa::noncontiguous::NFA,
};

use crate::catalog::TEXTS;

/// Each step of an automaton waits for the one before, so several walk side by side over parts of
/// the text.
const LANES: usize = 4;

static SMALL: LazyLock<NFA> = LazyLock::new(|| {
    NFA::builder()
        .ascii_case_insensitive(true)
        .prefilter(false)
        .build(TEXTS.iter().map(|(text, _)| text))
        .expect("the tables are small")
});
static FAST: LazyLock<DFA> = LazyLock::new(|| {
    DFA::builder()
        .build_from_noncontiguous(&SMALL)
        .expect("the tables are small")
});

/// The two find the same texts.
#[derive(Clone, Copy)]
pub enum Finder {
    QuickToBuild,
    QuickToRun,
}

/// Ordered by place, and the longer first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub start: usize,
    pub end: Reverse<usize>,
    /// In `ENTRIES`.
    pub entry: usize,
}

impl Finder {
    /// Every text that lies within the range and begins a word, in order.
    pub fn find(self, bytes: &[u8], range: Range<usize>) -> Vec<Hit> {
        match self {
            Self::QuickToBuild => find(&*SMALL, bytes, range),
            Self::QuickToRun => find(&*FAST, bytes, range),
        }
    }
}

fn find(automaton: &impl Automaton, bytes: &[u8], range: Range<usize>) -> Vec<Hit> {
    let (searched, share) = (&bytes[range.clone()], range.len().div_ceil(LANES));
    // A lane has the texts that end in its share, and so starts this much earlier.
    let lead = automaton.max_pattern_len();
    let mut states = [automaton
        .start_state(Anchored::No)
        .expect("it is built unanchored"); LANES];
    let mut found: [Vec<Hit>; LANES] = Default::default();
    for step in 0..lead + share {
        for (lane, state) in states.iter_mut().enumerate() {
            let at = (lane * share + step).wrapping_sub(lead);
            *state =
                automaton.next_state(Anchored::No, *state, searched.get(at).copied().unwrap_or(0));
            if automaton.is_match(*state) && step >= lead {
                note(
                    automaton,
                    *state,
                    bytes,
                    range.start + at + 1,
                    &mut found[lane],
                );
            }
        }
    }
    let mut hits = found.concat();
    // Only at the seams are they out of order.
    hits.sort();
    hits
}

#[inline(never)]
fn note(automaton: &impl Automaton, state: StateID, bytes: &[u8], end: usize, hits: &mut Vec<Hit>) {
    for index in 0..automaton.match_len(state) {
        let pattern = automaton.match_pattern(state, index);
        let start = end - automaton.pattern_len(pattern);
        if start == 0
            || !bytes[start].is_ascii_alphabetic()
            || !bytes[start - 1].is_ascii_alphabetic()
        {
            let hit = Hit {
                start,
                end: Reverse(end),
                entry: TEXTS[pattern.as_usize()].1,
            };
            hits.insert(
                hits.iter()
                    .rposition(|earlier| *earlier <= hit)
                    .map_or(0, |place| place + 1),
                hit,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lanes_find_what_one_walk_finds_wherever_their_seams_fall() {
        let text = Vec::from_iter(TEXTS.iter().map(|(text, _)| *text)).join(" ");
        for range in (0..40)
            .map(|cut| cut * 3..text.len() - cut * 7)
            .chain([0..0, 0..1, 5..60])
        {
            let input = aho_corasick::Input::new(&text).range(range.clone());
            let whole = SMALL.try_find_overlapping_iter(input).unwrap();
            let within_a_word =
                |at: usize| at > 0 && text[at - 1..=at].chars().all(char::is_alphabetic);
            let mut expected: Vec<Hit> = whole
                .filter(|hit| !within_a_word(hit.start()))
                .map(|hit| Hit {
                    start: hit.start(),
                    end: Reverse(hit.end()),
                    entry: TEXTS[hit.pattern().as_usize()].1,
                })
                .collect();
            expected.sort();
            assert!(range.len() < 100 || expected.len() > TEXTS.len() / 2);
            for finder in [Finder::QuickToBuild, Finder::QuickToRun] {
                assert_eq!(finder.find(text.as_bytes(), range.clone()), expected);
            }
        }
    }
}
