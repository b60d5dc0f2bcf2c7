//! Whether a line on which a row's text was found has to be read.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use pintop_core::{
    mark::Level,
    stacks::message::{Fact, Message, Role},
};
use regex_automata::{
    Anchored,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson,
    util::{start, syntax},
};

use super::search::Search;
use crate::{
    calls,
    catalog::{ENTRIES, TEXTS},
    chunks::{cut_after, cut_before},
    context::has_an_rdma_word,
    prefix::has_a_debugging_level,
    statement::next_word_of_failure,
    text::{is_left_as_it_is, plain},
};

/// Settings, harmless warnings and debugging output fill every line of some logs, and none of them
/// is an error. The filter stops at each such text only this often.
const MAX_REPEATS: u8 = 16;
/// How far from a call's name the word may be that says that it failed.
const WORD_BEFORE: usize = 200;
const WORD_AFTER: usize = 800;

/// The indexes in `TEXTS`, with those of equal texts together.
static DISTINCT: LazyLock<Vec<Vec<usize>>> = LazyLock::new(|| {
    let mut by_text = BTreeMap::<_, Vec<_>>::new();
    for (index, (text, _)) in TEXTS.iter().enumerate() {
        by_text
            .entry(text.to_ascii_lowercase())
            .or_default()
            .push(index);
    }
    by_text.into_values().collect()
});

pub struct Filter {
    search: Search,
    rows: Rows,
}

impl Default for Filter {
    fn default() -> Self {
        static SEARCH: LazyLock<Search> = LazyLock::new(|| {
            Search::new(
                DISTINCT
                    .iter()
                    .map(|it| TEXTS[it[0]].0.as_bytes())
                    .collect(),
            )
        });
        Self {
            search: SEARCH.clone(),
            rows: Rows {
                repeats: vec![0; TEXTS.len()],
                last_not_about_rdma: vec![Vec::new(); TEXTS.len()],
                continuations: ENTRIES.iter().map(|_| None).collect(),
            },
        }
    }
}

impl Filter {
    /// A place on the first line in the range that may have a message.
    pub fn find(&mut self, bytes: &[u8], range: Range<usize>) -> Option<usize> {
        let mut log = Searched {
            bytes,
            without_failure: 0..0,
        };
        let mut spent = None;
        let found = self.search.find(bytes, range, |distinct, place| {
            let (rows, texts) = (&mut self.rows, &DISTINCT[distinct]);
            let is_wanted = texts
                .iter()
                .any(|text| rows.wants(*text, place.clone(), &mut log));
            spent =
                (is_wanted && texts.iter().all(|text| rows.is_spent(*text))).then_some(distinct);
            is_wanted
        });
        spent.into_iter().for_each(|text| self.search.forget(text));
        found
    }
}

/// Whether the message is no error, and says nothing new when it is repeated. Limits and ports
/// differ from rank to rank and from one time to another.
fn is_background(message: &Message) -> bool {
    match message.role {
        Role::Fact(Fact::Memlock(..) | Fact::Nofile(_) | Fact::MaxMapCount) => false,
        Role::Fact(Fact::Records | Fact::PortCameUp | Fact::Succeeded) => false,
        Role::Fact(_) | Role::Noise(_) => true,
        Role::Mark(mark) => mark.level == Level::Warning,
        _ => message.counts_in_debugging,
    }
}

/// What the filter keeps about the catalog.
struct Rows {
    /// For each of `TEXTS`, the lines that it stopped at and that could not be errors.
    repeats: Vec<u8>,
    /// For each of `TEXTS`, the last line with it that had no RDMA word. Logs repeat their lines.
    last_not_about_rdma: Vec<Vec<u8>>,
    /// For each of `ENTRIES`, once its text has turned up.
    continuations: Vec<Option<Box<Continuation>>>,
}

impl Rows {
    fn is_spent(&self, text: usize) -> bool {
        self.repeats[text] == MAX_REPEATS && is_background(ENTRIES[TEXTS[text].1].message)
    }

    fn wants(&mut self, text: usize, place: Range<usize>, log: &mut Searched) -> bool {
        let (entry, bytes) = (TEXTS[text].1, log.bytes);
        let message = ENTRIES[entry].message;
        let line = cut_before(bytes, place.start);
        let is_no_error =
            is_background(message) || has_a_debugging_level(&bytes[line..place.start]);
        let is_wanted = match message.role {
            _ if is_no_error && self.repeats[text] == MAX_REPEATS => false,
            Role::Unknown if is_no_error => false,
            // A longer line of dashes is a program's own.
            Role::Mark(_) if message.block && bytes[..place.start].ends_with(b"-") => false,
            _ if is_no_error => true,
            // A text that ends in a gap may have reached the next line, and a prefix there.
            _ if !bytes[place.clone()].contains(&b'\n')
                && !self.may_go_on(entry, &bytes[place.end..]) =>
            {
                false
            }
            Role::Unknown => self.is_about_rdma(text, &bytes[line..cut_after(bytes, place.start)]),
            Role::Names => {
                calls::named_at(&bytes[place.start..]).is_some()
                    && log.has_a_word_of_failure_near(place.start)
            }
            _ => true,
        };
        self.repeats[text] += u8::from(is_wanted && is_no_error);
        is_wanted
    }

    fn may_go_on(&mut self, entry: usize, following: &[u8]) -> bool {
        ENTRIES[entry].message.then.is_none_or(|pattern| {
            let continuation =
                self.continuations[entry].get_or_insert_with(|| Continuation::new(pattern).into());
            continuation.may_match(following)
        })
    }

    fn is_about_rdma(&mut self, text: usize, line: &[u8]) -> bool {
        // No RDMA word depends on which digit a line has. Folded, so that it is vectorised.
        let last = &mut self.last_not_about_rdma[text];
        let is_alike =
            |all, (a, b): (&u8, &u8)| all & ((a == b) | a.is_ascii_digit() & b.is_ascii_digit());
        if line.len() == last.len() && line.iter().zip(last.iter()).fold(true, is_alike) {
            return false;
        }
        let is_about_rdma = has_an_rdma_word(&plain(line.trim_ascii_end()));
        if !is_about_rdma {
            line.clone_into(last);
        }
        is_about_rdma
    }
}

struct Searched<'a> {
    bytes: &'a [u8],
    /// No word of failure begins here, so a log with a call on every line is searched only once.
    without_failure: Range<usize>,
}

impl Searched<'_> {
    fn has_a_word_of_failure_near(&mut self, at: usize) -> bool {
        let near = at.saturating_sub(WORD_BEFORE)..self.bytes.len().min(at + WORD_AFTER);
        if !self.without_failure.contains(&near.start) {
            let next = next_word_of_failure(&self.bytes[near.start..]);
            self.without_failure = near.start..next.map_or(self.bytes.len(), |it| near.start + it);
        }
        self.without_failure.end < near.end
    }
}

/// A row's pattern for what follows its text, as an automaton that can stop halfway.
struct Continuation {
    automaton: DFA,
    cache: Cache,
}

impl Continuation {
    fn new(pattern: &str) -> Self {
        let syntax = syntax::Config::new().unicode(false).utf8(false);
        let automaton = DFA::builder()
            .syntax(syntax.case_insensitive(true))
            .thompson(thompson::Config::new().utf8(false))
            .build(pattern)
            .expect("the tests compile each pattern");
        let cache = automaton.create_cache();
        Self { automaton, cache }
    }

    /// False only if the pattern fails within the bytes that `text` would leave as they are.
    fn may_match(&mut self, following: &[u8]) -> bool {
        let start = start::Config::new().anchored(Anchored::Yes);
        let mut state = self.automaton.start_state(&mut self.cache, &start).ok();
        for at in (0..following.len()).take_while(|at| is_left_as_it_is(&following[*at..])) {
            let Some(now) = state.filter(|it| !it.is_match() && !it.is_dead()) else {
                break;
            };
            state = (self
                .automaton
                .next_state(&mut self.cache, now, following[at]))
            .ok();
        }
        state.is_none_or(|it| !it.is_dead())
    }
}

#[cfg(test)]
mod tests {
    use super::{super::keys::KEY, *};

    #[test]
    fn only_a_setting_has_a_text_that_is_too_short_to_look_for() {
        for (text, entry) in TEXTS.iter() {
            let message = ENTRIES[*entry].message;
            let is_a_setting = matches!(message.role, Role::Fact(_)) && is_background(message);
            assert!(text.len() >= KEY || is_a_setting, "lengthen `{text}`");
        }
    }
}
