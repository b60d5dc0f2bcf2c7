//! What a line says of a stalled collective.

use std::{collections::BTreeSet, sync::LazyLock};

use pintop_core::{log::Wait, stacks::message::Stall};
use regex::bytes::Regex;

use crate::{
    matched::Match,
    words::{leading_number, number, regex, string},
};

/// The rank in the job. PyTorch's own `[Rank 3]` is that in a group, and the same only in the
/// default one.
pub fn rank(found: &Match) -> Option<u32> {
    let own = |name| found.group(name).and_then(number);
    own("rank")
        .or(found.text.lines[found.line].rank)
        .or(own("member"))
}

pub fn read(found: &Match, stall: Stall) -> Wait {
    let list = found
        .group("ranks")
        .unwrap_or_default()
        .split(|byte| *byte == b',');
    let mut ranks: BTreeSet<u32> = list.filter_map(|it| number(it.trim_ascii())).collect();
    if found.entry.message.block {
        ranks.extend(listed_below(found));
    } else if stall == Stall::Missing && ranks.is_empty() {
        ranks.extend(found.text.lines[found.line].rank);
    }
    let member = found.group("member").and_then(number::<u32>);
    Wait {
        group: found.group("group").map(string),
        is_in_a_subgroup: member.is_some_and(|it| Some(it) != rank(found)),
        // PyTorch's number for none is -1.
        sequence: found.group("sequence").map(|it| number(it).unwrap_or(0)),
        operation: found.group("operation").map(string),
        size: found.group("size").map(string),
        ranks,
    }
}

/// A rank on each of the next lines: `2: [tensors]`, whose number was taken for a launcher's prefix,
/// `2!: [tensors]` or `Rank 2 -- GPU 0`.
fn listed_below<'a>(found: &'a Match) -> impl Iterator<Item = u32> + 'a {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:\[\w|\d+!: \[|Rank \d+ -- )"));
    let text = found.text;
    (found.line + 1..text.lines.len()).map_while(move |line| {
        let item = ITEM.find(&text.bytes[text.range_of(line)])?.as_bytes();
        leading_number(item.strip_prefix(b"Rank ").unwrap_or(item)).or(text.lines[line].rank)
    })
}
