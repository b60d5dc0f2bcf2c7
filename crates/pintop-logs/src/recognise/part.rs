//! Goes through one part of a file.

use std::{cmp::Reverse, ops::Range};

use pintop_core::{log::Position, stacks::message::Role};

use super::{errors::Event, facts};
use crate::{
    catalog::ENTRIES,
    finder::{Finder, Hit},
    matched::{Match, PATTERN_BYTES},
    tally::Tally,
    text::Text,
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
    let searched = own.start.saturating_sub(PATTERN_BYTES)..text.bytes.len().min(own.end + 80);
    let hits = finder.find(&text.bytes, searched).into_iter();
    let (mut line, mut taken) = (0, 0);
    let (mut known_lines, mut words_of_failure) = (Vec::new(), Vec::new());
    for Hit {
        start,
        end: Reverse(text_end),
        entry,
    } in hits.take_while(|hit| hit.start < own.end)
    {
        let role = ENTRIES[entry].message.role;
        let is_an_error = !matches!(
            role,
            Role::Fact(_) | Role::Sign(_) | Role::Verdict { .. } | Role::Unknown
        );
        while text.end_of(line) <= start {
            line += 1;
        }
        // One statement is one error, though a second text may lie within it.
        let is_known =
            matches!(role, Role::Unknown) && (start < taken || known_lines.last() == Some(&line));
        if is_known || start < if is_an_error { taken } else { own.start } {
            continue;
        }
        let Some(found) = Match::new(entry, text, line, start..text_end) else {
            continue;
        };
        match role {
            Role::Fact(fact) => facts::tally(&found, fact, place(&found), source.rank, tally),
            Role::Unknown => words_of_failure.push(found),
            _ => {
                let floor = if is_an_error { taken.min(start) } else { 0 };
                let Some(error) = Event::read(&found, floor, source.rank) else {
                    continue;
                };
                known_lines.push(line);
                taken = if is_an_error {
                    taken.max(error.end())
                } else {
                    taken
                };
                if start >= own.start {
                    error.tally(place(&found), tally);
                }
            }
        }
    }
    let mut last_line = None;
    for found in words_of_failure {
        let is_new =
            last_line != Some(found.line) && known_lines.binary_search(&found.line).is_err();
        if let Some(error) = is_new
            .then(|| Event::read(&found, 0, source.rank))
            .flatten()
        {
            error.tally(place(&found), tally);
            last_line = Some(found.line);
        }
    }
}
