//! Goes through one part of a file.

use std::{cmp::Reverse, ops::Range};

use pintop_core::{
    log::Position,
    mark::{Layer, Level, Mark, Reporter},
    stacks::message::Role,
};

use super::{errors::Event, facts, marks::Marked};
use crate::{
    catalog::ENTRIES,
    finder::{Finder, Hit},
    matched::{BLOCK, Match},
    tally::Tally,
    text::Text,
};

/// What a line counts as that has no mark, but reports a failure of RDMA in plain words.
const UNMARKED: Mark = Mark {
    reporter: Reporter::Program,
    level: Level::Secondary,
    layer: Some(Layer::Rdma),
};

/// The part of a file that a text is from.
#[derive(Clone, Copy, Default)]
pub struct FilePart {
    pub file: usize,
    /// The rank that its name gives.
    pub rank: Option<u32>,
    /// Of the part that is being read.
    pub offset: u64,
}

/// Whether the message tells of a failure itself, and not of the end that any failure brings.
fn says_why(found: &Match) -> bool {
    let row = found.entry.message;
    !matches!(
        row.role,
        Role::Follows { .. } | Role::Wait(_) | Role::Noise(_) | Role::Fault(_)
    ) && !row.is_a_kill
        && !row.is_a_signal
}

/// Tallies the messages that begin within `own`; the text around it is their context.
pub fn messages(
    text: &Text,
    own: Range<usize>,
    finder: Finder,
    source: FilePart,
    tally: &mut Tally,
) {
    let place = |found: &Match| Position {
        file: source.file,
        line: text.lines[found.line].number,
        offset: source.offset + found.start.saturating_sub(own.start) as u64,
    };
    // What begins just before `own` is another part's to count, but may swallow what begins inside.
    let searched = own.start.saturating_sub(BLOCK)..text.bytes.len().min(own.end + BLOCK);
    let hits = finder.find(&text.bytes, searched).into_iter();
    let (mut line, mut taken) = (0, 0);
    let (mut known_lines, mut words_of_failure) = (Vec::new(), Vec::new());
    // The last mark, until it is clear whether a row of the tables knows its message.
    let mut marked: Option<Marked> = None;
    let close = |marked: Option<Marked>, tally: &mut Tally| {
        if let Some(it) = marked.filter(|it| !it.is_known && own.contains(&it.found.start)) {
            it.tally(place(&it.found), tally);
        }
    };
    for Hit {
        start,
        end: Reverse(text_end),
        entry,
    } in hits
    {
        let role = ENTRIES[entry].message.role;
        let is_marked = marked.as_ref().is_some_and(|it| start < it.end);
        if start >= own.end && !is_marked {
            break;
        }
        let is_an_error = !matches!(
            role,
            Role::Fact(_) | Role::Sign(_) | Role::Verdict { .. } | Role::Unknown | Role::Mark(_)
        );
        while text.end_of(line) <= start {
            line += 1;
        }
        let is_passed_over = match role {
            // One statement is one error, though a second text may lie within it.
            _ if is_an_error => start < taken,
            Role::Unknown => {
                is_marked
                    || start < taken
                    || known_lines.last() == Some(&line)
                    || !own.contains(&start)
            }
            Role::Mark(_) => marked
                .as_ref()
                .is_some_and(|it| is_marked && it.found.entry.message.block),
            _ => !own.contains(&start) && (!is_marked || matches!(role, Role::Fact(_))),
        };
        if is_passed_over {
            continue;
        }
        let Some(found) = Match::new(entry, text, line, start..text_end) else {
            continue;
        };
        match role {
            Role::Fact(fact) => facts::tally(&found, fact, place(&found), source.rank, tally),
            Role::Unknown => words_of_failure.push(found),
            Role::Mark(mark) => {
                let Some(mut new) = Marked::read(found, mark, source.rank) else {
                    continue;
                };
                new.is_known = start < taken;
                if new.is_of_a_process() && own.contains(&start) {
                    tally.journal.marked.push(text.lines[line].number);
                }
                match marked.take() {
                    Some(outer) if outer.holds(&new) => marked = Some(outer.or_inner(new)),
                    earlier => {
                        close(earlier, tally);
                        marked = Some(new);
                    }
                }
            }
            _ => {
                let floor = if is_an_error { taken.min(start) } else { 0 };
                let Some(error) = Event::read(&found, floor, source.rank, is_marked) else {
                    continue;
                };
                known_lines.push(line);
                if is_an_error {
                    taken = taken.max(error.end());
                }
                let around = marked.as_mut().filter(|it| {
                    is_marked
                        || says_why(&found)
                            && text.lines[line].rank.is_none()
                            && it.may_go_on_to(start)
                });
                let around = around.map(|it| {
                    match is_marked {
                        // An outer frame of an error stack only passes the message on.
                        true => it.is_known |= text_end > it.message.start || says_why(&found),
                        false => it.give_way(),
                    }
                    &*it
                });
                if own.contains(&start) {
                    error.tally(place(&found), || around.map(Marked::in_full), tally);
                }
            }
        }
    }
    close(marked, tally);
    let mut last_line = None;
    for found in words_of_failure {
        let is_new =
            last_line != Some(found.line) && known_lines.binary_search(&found.line).is_err();
        if let Some(error) = is_new
            .then(|| Event::read(&found, 0, source.rank, false))
            .flatten()
        {
            error.tally(place(&found), || Some(UNMARKED), tally);
            last_line = Some(found.line);
        }
    }
}
