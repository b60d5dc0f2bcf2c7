//! Sorts the errors into cause, follow-on and unrelated, and folds them by host and rank.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::signs;
use crate::{
    evidence::{CallKind, Completion, Errno, Strength},
    log::{Log, Printed, Quote},
    mark::{Layer, Level, Mark, Reporter},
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
    /// A marked line that no message of the tables explains.
    Unknown(Mark),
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
            Self::Unknown(mark) if mark.level == Level::Warning => {
                write!(f, "a warning from {}", mark.reporter)
            }
            Self::Unknown(mark) => write!(f, "an unknown error from {}", mark.reporter),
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
    /// Whether pintop knows what the message means.
    pub known: bool,
    /// Who marked that line as an error or a warning.
    pub reporter: Option<Reporter>,
    /// What the line is about, by its source file and its words.
    pub layer: Option<Layer>,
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

/// The first real error's row comes first.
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
        let is_the_same =
            |row: &&mut ErrorGroup| row.bearing == new.bearing && row.what == new.what;
        // Unknown messages have only their wording to tell them apart, so each keeps its row.
        match rows
            .iter_mut()
            .find(is_the_same)
            .filter(|row| row.level().is_none())
        {
            Some(row) => row.members.extend(new.members),
            None => rows.push(new),
        }
    }
    choose_the_cause(&mut rows, log);
    rows.sort_by_key(|row| row.bearing);
    rows.into_iter().map(|row| fold(row, log)).collect()
}

impl ErrorGroup<'_> {
    /// `None` for a known error.
    fn level(&self) -> Option<Level> {
        match self.what {
            ErrorKind::Unknown(mark) => Some(mark.level),
            _ => None,
        }
    }
}

/// An unknown error that came first outranks the known ones. Where there are neither, a crash
/// leads, or else the first of the other marked lines.
fn choose_the_cause(rows: &mut [ErrorGroup], log: &Log) {
    let is_a_cause = |row: &&mut ErrorGroup| row.bearing == Relation::Cause;
    if let Some(first) = log.unknown_first() {
        for row in rows.iter_mut().filter(is_a_cause) {
            row.bearing = Relation::Other;
        }
        let its_row = rows
            .iter_mut()
            .find(|row| std::ptr::eq(row.members[0], first));
        return its_row
            .into_iter()
            .for_each(|row| row.bearing = Relation::Cause);
    }
    if let Some(cause) = rows.iter_mut().find(is_a_cause) {
        let place = cause.members[0].first.place;
        for row in rows
            .iter_mut()
            .filter(|row| row.level() > Some(Level::Warning))
        {
            if row.members[0].first.place > place {
                row.bearing = Relation::FollowOn;
            }
        }
        return;
    }
    let of_level = |level| rows.iter().position(|row| row.level() == Some(level));
    let has_lost_a_peer = log.messages.iter().any(|it| it.symptom().is_some());
    let best = (rows.iter().position(|row| is_a_crash(&row.members)))
        .or_else(|| of_level(Level::Error))
        .or_else(|| of_level(Level::Secondary).filter(|_| !has_lost_a_peer));
    best.into_iter()
        .for_each(|best| rows[best].bearing = Relation::Cause);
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
    if let Some(mark) = printed.unknown() {
        let bearing = match mark.level {
            Level::Warning => Relation::Unrelated,
            _ => Relation::Other,
        };
        return with(bearing, ErrorKind::Unknown(mark));
    }
    if let Some(meaning) = printed.meaning() {
        let what = ErrorKind::Described(meaning.clause);
        let counted = signs::counted(printed, log).filter(|it| !it.advisory);
        if counted.is_some_and(|it| it.strength >= Strength::Suggests) && first.is_none() {
            return with(Relation::Cause, what);
        }
        // A marked line is listed even where its meaning is too weak to be the cause.
        let is_listed = |other: &Printed| {
            let line = |it: &Printed| (it.first.place.file, it.first.place.line);
            line(other) == line(printed) && other.meaning().is_none() && other.fact().is_none()
        };
        let mark = (printed.first.mark).filter(|_| !log.messages.iter().any(is_listed))?;
        let is_harmless = meaning.advisory
            || mark.level == Level::Warning
            || signs::meaning_here(printed, log).is_none_or(|it| it.advisory);
        return with(
            if is_harmless {
                Relation::Unrelated
            } else {
                Relation::Other
            },
            what,
        );
    }
    if let Some(first) = first.filter(|first| printed.is_like(first)) {
        return with(Relation::Cause, failure_in(first));
    }
    match printed.role() {
        Role::Fails(_) | Role::Names if printed.is_debugging || printed.first.survived => {
            with(Relation::Unrelated, failure_in(printed))
        }
        Role::Noise(what) if !printed.is_debugging => {
            with(Relation::Unrelated, ErrorKind::Described(what))
        }
        _ if printed.is_debugging || printed.first.survived => {
            let mark = Mark {
                level: Level::Warning,
                ..printed.first.mark.filter(|_| !printed.is_debugging)?
            };
            with(Relation::Unrelated, ErrorKind::Unknown(mark))
        }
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
        Role::Wait(_) => with(
            Relation::FollowOn,
            ErrorKind::Described("ranks wait in a collective"),
        ),
        Role::Fault(what) => with(by_itself, ErrorKind::Described(what)),
        Role::Fact(_) | Role::Sign(_) | Role::Verdict { .. } => None,
        Role::Mark(_) | Role::Unknown | Role::Noise(_) => None,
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
        known: !matches!(what, ErrorKind::Unknown(_)),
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
        reporter: members[0].first.mark.map(|it| it.reporter),
        layer: members[0].first.mark.and_then(|it| it.layer),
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
