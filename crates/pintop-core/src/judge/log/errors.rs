//! Sorts the errors into cause, follow-on and unrelated, and folds them by host and rank.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::signs;
use crate::{
    evidence::{CallKind, Completion, Errno, Strength},
    log::{Log, Printed, Quote},
    note::Note,
    stacks::message::{Role, Symptom},
    text::{host_list, ranges},
    units::{count, counted},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    /// The first real error, in every process that had it.
    Cause,
    /// Another error, which the first does not explain.
    Other,
    FollowOn,
    /// A warning that healthy jobs print too.
    Unrelated,
}

/// In JSON it is its wording.
#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    Failed {
        call: String,
        errno: Option<Errno>,
    },
    /// A call that a library only tried.
    Tried {
        call: String,
        errno: Option<Errno>,
    },
    Transfer(Option<Completion>),
    PassedOn,
    /// A failure that no message of the tables describes.
    Unknown,
    /// In the words of a table.
    Described(&'static str),
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = |errno: &Option<Errno>| errno.map_or(String::new(), |it| format!(": {it}"));
        match self {
            Self::Failed { call, errno } => write!(f, "{call} failed{}", reason(errno)),
            Self::Tried { call, errno } => write!(f, "{call} failed{} (only tried)", reason(errno)),
            Self::Transfer(Some(it)) => write!(f, "a transfer failed with status {}", it.status),
            Self::Transfer(None) => f.write_str("a transfer failed"),
            Self::PassedOn => f.write_str("the library passed the error on"),
            Self::Unknown => f.write_str("an RDMA failure that pintop does not know"),
            Self::Described(what) => f.write_str(what),
        }
    }
}

impl Serialize for ErrorKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One kind of error, with all its repeats.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Seen {
    pub bearing: Relation,
    #[schemars(with = "String")]
    pub what: ErrorKind,
    /// How often it happened, at least. Several layers that log one failure count once.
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
        let list = ranges(self.ranks.iter().map(|rank| u64::from(*rank)), 0, 3);
        let ranks = match self.ranks.len() {
            0 => String::new(),
            1 => format!("rank {list}"),
            _ => format!("ranks {list}"),
        };
        let parts = [hosts, ranks].into_iter().filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join(", ")
    }
}

/// One row of the answer, before its messages are folded.
struct ErrorGroup<'a> {
    bearing: Relation,
    what: ErrorKind,
    members: Vec<&'a Printed>,
}

/// The first failure's row comes first.
pub fn sort(log: &Log) -> Vec<Seen> {
    let first = log.first_failure();
    let is_first = |printed: &Printed| first.is_some_and(|first| std::ptr::eq(first, printed));
    let others = log.messages.iter().filter(|printed| !is_first(printed));
    let mut rows: Vec<ErrorGroup> = Vec::new();
    for new in first
        .into_iter()
        .chain(others)
        .filter_map(|it| row(it, log))
    {
        match rows
            .iter_mut()
            .find(|row| row.bearing == new.bearing && row.what == new.what)
        {
            Some(row) => row.members.extend(new.members),
            None => rows.push(new),
        }
    }
    // Beside a known error, such lines are nearly always the layers above it.
    if rows
        .iter()
        .any(|row| row.bearing == Relation::Cause && row.what != ErrorKind::Unknown)
    {
        rows.retain(|row| row.what != ErrorKind::Unknown);
    }
    if rows.iter().all(|row| row.bearing != Relation::Cause) {
        let crash = rows.iter_mut().find(|row| is_a_crash(&row.members));
        crash
            .into_iter()
            .for_each(|row| row.bearing = Relation::Cause);
    }
    rows.sort_by_key(|row| row.bearing);
    rows.into_iter().map(|row| fold(row, log)).collect()
}

fn is_a_crash(messages: &[&Printed]) -> bool {
    messages
        .iter()
        .all(|it| it.symptom() == Some(Symptom::Crash))
}

fn failure_in(printed: &Printed) -> ErrorKind {
    let (call, errno) = (printed.first.name.clone(), printed.errno);
    match printed.first.makes {
        CallKind::Transfer => ErrorKind::Transfer(printed.first.completion.map(|it| Completion {
            vendor_error: None,
            ..it
        })),
        _ if printed.is_debugging || printed.first.survived => ErrorKind::Tried { call, errno },
        _ => ErrorKind::Failed { call, errno },
    }
}

fn row<'a>(printed: &'a Printed, log: &Log) -> Option<ErrorGroup<'a>> {
    let with = |bearing, what| {
        let members = vec![printed];
        Some(ErrorGroup {
            bearing,
            what,
            members,
        })
    };
    let first = log.first_failure().filter(|first| !first.first.survived);
    let by_itself = first.map_or(Relation::Cause, |_| Relation::Other);
    if let Some(meaning) = printed.meaning() {
        let counted = signs::counted(printed, log);
        let is_an_error =
            counted.is_some_and(|it| !it.advisory && it.strength >= Strength::Suggests);
        return with(Relation::Cause, ErrorKind::Described(meaning.clause))
            .filter(|_| is_an_error && first.is_none());
    }
    if let Some(first) = first.filter(|first| printed.is_like(first)) {
        return with(Relation::Cause, failure_in(first));
    }
    match printed.role() {
        Role::Fails(_) | Role::Names if printed.is_debugging || printed.first.survived => {
            with(Relation::Unrelated, failure_in(printed))
        }
        _ if printed.is_debugging || printed.first.survived => None,
        Role::Fact(_) | Role::Sign(_) | Role::Verdict { .. } => None,
        Role::Fails(_) | Role::Names | Role::Transfer => {
            let is_later = first.is_some_and(|first| printed.first.place > first.first.place);
            let bearing = match printed.first.makes {
                CallKind::Transfer | CallKind::Socket => Relation::FollowOn,
                CallKind::Endpoint | CallKind::Connection | CallKind::Other if is_later => {
                    Relation::FollowOn
                }
                _ => Relation::Other,
            };
            with(bearing, failure_in(printed))
        }
        Role::Implies(_) => with(Relation::FollowOn, ErrorKind::PassedOn),
        Role::Follows { what, .. } => with(Relation::FollowOn, ErrorKind::Described(what)),
        Role::Fault(what) => with(by_itself, ErrorKind::Described(what)),
        Role::Unknown => with(by_itself, ErrorKind::Unknown).filter(|_| first.is_none()),
        Role::Noise(what) => with(Relation::Unrelated, ErrorKind::Described(what)),
    }
}

fn fold(
    ErrorGroup {
        bearing,
        what,
        members,
    }: ErrorGroup,
    log: &Log,
) -> Seen {
    let speakers = || members.iter().flat_map(|printed| &printed.speakers);
    let hosts: BTreeSet<String> = speakers().filter_map(|it| it.host.clone()).collect();
    let ranks: BTreeSet<u32> = speakers().filter_map(|it| it.rank).collect();
    let mut pids: BTreeSet<_> = speakers()
        .filter_map(|it| Some((&it.host, it.pid?)))
        .collect();
    // One process may name its host in one library's prefix, and not in another's.
    let with_a_host = pids.iter().filter(|(host, _)| host.is_some());
    for pid in with_a_host.map(|(_, pid)| *pid).collect::<Vec<_>>() {
        pids.remove(&(&None, pid));
    }
    let most = |of: fn(&Printed) -> u64| members.iter().map(|it| of(it)).max().unwrap_or(0);
    // "N more" are beside the one whose message was printed, whether or not that is in the log.
    let more = members
        .iter()
        .fold(0u64, |sum, it| sum.saturating_add(it.more));
    let processes =
        (hosts.len().max(ranks.len()).max(pids.len()) as u64).max(more.saturating_add(1));
    Seen {
        bearing,
        what,
        // Each wording is another layer's account of the same failures, and a process crashes once.
        count: if is_a_crash(&members) && !pids.is_empty() {
            processes
        } else {
            most(|it| it.count)
        }
        .max(1)
        .saturating_add(more)
        .max(processes),
        processes,
        hosts,
        ranks,
        first: log.quote(members[0]),
    }
}

/// How far the first error spread: a limit that every node has, or one odd node.
pub fn spread(seen: &Seen, log: &Log) -> Option<Note> {
    let errors = || log.messages.iter().filter(|it| it.fact().is_none());
    let speakers = errors().flat_map(|printed| &printed.speakers);
    let all: BTreeSet<&String> = speakers.filter_map(|it| it.host.as_ref()).collect();
    let is_partial = errors().any(|it| it.names_a_call() && (it.has_more_speakers || it.more > 0));
    let is_anonymous = log.first_failure()?.speakers.is_empty();
    let who = match seen.processes {
        1 if is_anonymous => {
            return (seen.count > 1)
                .then(|| Note::new("spread", format!("{} times", count(seen.count))));
        }
        1 => "1 process".into(),
        many if is_partial => format!("at least {} processes", count(many)),
        many => format!("{} processes", count(many)),
    };
    let hosts = host_list(seen.hosts.iter().map(String::as_str), 4);
    let place = match seen.hosts.len() {
        0 => String::new(),
        1 if is_partial => format!(", some on {hosts}"),
        1 if all.len() > 2 => format!(
            ", all on {hosts} of the {} hosts that report errors; `pintop check` shows whether it differs",
            all.len()
        ),
        1 => format!(" on {hosts}"),
        many => format!(" on {} ({hosts})", counted(many as u64, "host")),
    };
    let text = match seen.count > seen.processes {
        true => format!("{} times, in {who}{place}", count(seen.count)),
        false => format!("in {who}{place}"),
    };
    (seen.count > 1 || all.len() > 2).then(|| Note::new("spread", text))
}
