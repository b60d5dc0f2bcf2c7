//! Sorts the errors into cause, follow-on and unrelated, and folds them by host and rank.

use std::collections::BTreeSet;

use pintop_core::{
    evidence::{CallKind, Strength},
    finding::Note,
    stacks::message::Role,
    text::{host_list, ranges},
    units::{count, counted},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Quote, failure};
use crate::tally::Group;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Bearing {
    /// The first real error, in every process that had it.
    Cause,
    /// Another error, which the first does not explain.
    Other,
    FollowOn,
    /// A warning that healthy jobs print too.
    Unrelated,
}

/// One kind of error, with all its repeats.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Seen {
    pub bearing: Bearing,
    pub what: String,
    /// How often it was printed, or counted by the launcher.
    pub count: u64,
    /// The processes that had it, at least.
    pub processes: u64,
    pub hosts: BTreeSet<String>,
    pub ranks: BTreeSet<u32>,
    /// Its earliest line.
    pub first: Quote,
}

impl Seen {
    /// `node[01-03], ranks 4-7`
    pub fn whereabouts(&self) -> String {
        let hosts = host_list(self.hosts.iter().map(String::as_str), 3);
        let ranks = match self.ranks.len() {
            0 => String::new(),
            n => format!(
                "rank{} {}",
                if n == 1 { "" } else { "s" },
                ranges(self.ranks.iter().map(|rank| u64::from(*rank)), 0, 3)
            ),
        };
        [hosts, ranks]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn failed(group: &Group) -> String {
    let errno = group
        .key
        .errno
        .map(|errno| format!(": {errno}"))
        .unwrap_or_default();
    format!("{} failed{errno}", group.first.name)
}

fn classify(group: &Group, first: Option<&Group>) -> Option<(Bearing, String)> {
    let by_itself = if first.is_some() {
        Bearing::Other
    } else {
        Bearing::Cause
    };
    Some(match (group.role(), first) {
        (Role::Fact(_), _) => return None,
        (Role::Sign(_), _) if group.key.quiet => return None,
        (Role::Sign(meaning), None)
            if meaning.strength >= Strength::Suggests && !meaning.advisory =>
        {
            (Bearing::Cause, meaning.clause.into())
        }
        (Role::Sign(_), _) => return None,
        (_, Some(first)) if failure::names_a_call(group) && failure::is_alike(group, first) => {
            (Bearing::Cause, failed(first))
        }
        (Role::Fails(_) | Role::Names, _) if group.key.quiet => (
            Bearing::Unrelated,
            format!("{} (debugging output)", failed(group)),
        ),
        _ if group.key.quiet => return None,
        (Role::Fails(_) | Role::Names, Some(first)) => match failure::makes(group) {
            CallKind::Endpoint | CallKind::Other if group.first.place > first.first.place => {
                (Bearing::FollowOn, failed(group))
            }
            _ => (Bearing::Other, failed(group)),
        },
        (Role::Fails(_) | Role::Names | Role::Implies(_), _) => {
            (Bearing::FollowOn, "the library passed the error on".into())
        }
        (Role::Follows { what, .. }, _) => (Bearing::FollowOn, what.into()),
        (Role::Fault(what), _) => (by_itself, what.into()),
        (Role::Noise(what), _) => (Bearing::Unrelated, what.into()),
    })
}

/// The first failure's row comes first.
pub fn sort(groups: &[&Group], first: Option<&Group>, files: &[String]) -> Vec<Seen> {
    let mut kinds: Vec<((Bearing, String), Vec<&Group>)> = Vec::new();
    let others = groups
        .iter()
        .copied()
        .filter(|group| first.is_none_or(|first| !std::ptr::eq(first, *group)));
    for group in first.into_iter().chain(others) {
        let Some(kind) = classify(group, first) else {
            continue;
        };
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, members)) => members.push(group),
            None => kinds.push((kind, vec![group])),
        }
    }
    kinds.sort_by_key(|((bearing, _), _)| *bearing);
    kinds
        .into_iter()
        .map(|((bearing, what), members)| fold(bearing, what, &members, files))
        .collect()
}

fn fold(bearing: Bearing, what: String, members: &[&Group], files: &[String]) -> Seen {
    let processes = || members.iter().flat_map(|group| group.processes.values());
    let more = members
        .iter()
        .fold(0u64, |sum, group| sum.saturating_add(group.more));
    // "N more" are beside the one whose message was printed, whether or not that is in the log.
    let printed = members.iter().map(|group| group.count).sum::<u64>().max(1);
    let told_apart = members
        .iter()
        .map(|group| group.processes.len() as u64)
        .max()
        .unwrap_or(0);
    Seen {
        bearing,
        what,
        count: printed.saturating_add(more),
        processes: told_apart.max(more.saturating_add(1)),
        hosts: processes()
            .filter_map(|process| process.host.clone())
            .collect(),
        ranks: processes().filter_map(|process| process.rank).collect(),
        first: Quote::of(members[0], files),
    }
}

/// How far the first error spread: a limit that every node has, or one odd node.
pub fn pattern(seen: &Seen, groups: &[&Group]) -> Option<Note> {
    let all: BTreeSet<&String> = groups
        .iter()
        .flat_map(|group| group.processes.values())
        .filter_map(|p| p.host.as_ref())
        .collect();
    let at_least = if groups
        .iter()
        .any(|group| failure::names_a_call(group) && (group.overflowed || group.more > 0))
    {
        "at least "
    } else {
        ""
    };
    let who = match seen.processes {
        1 => "1 process".into(),
        n => format!("{at_least}{} processes", count(n)),
    };
    let hosts = host_list(seen.hosts.iter().map(String::as_str), 4);
    let place = match seen.hosts.len() {
        0 => String::new(),
        1 if all.len() > 2 && at_least.is_empty() => {
            format!(
                ", all on {hosts} of the {} hosts that report errors; `pintop check` shows whether it differs",
                all.len()
            )
        }
        1 if !at_least.is_empty() => format!(", some on {hosts}"),
        1 => format!(" on {hosts}"),
        n => format!(" on {} ({hosts})", counted(n as u64, "host")),
    };
    let text = if seen.count > seen.processes {
        format!("{} times, in {who}{place}", count(seen.count))
    } else {
        format!("in {who}{place}")
    };
    (seen.count > 1 || all.len() > 2).then(|| Note::new("spread", text))
}
