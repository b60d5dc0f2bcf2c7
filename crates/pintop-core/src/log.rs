//! What a job's logs hold, with repeats folded. pintop-logs fills it, and the judge weighs it.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    cause::Cause,
    evidence::{CallKind, Completion, Errno, Evidence, Failure, ReadFrom, Request, Strength},
    mark::{Level, Mark, Reporter},
    note::Note,
    stack_id::StackId,
    stacks::message::{Fact, Holds, Meaning, Message, Role, Symptom},
};

#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The first failure, and what is stated of its process, node and device. It has no signs yet.
    pub evidence: Evidence,
    /// In the order of the files.
    pub messages: Vec<Printed>,
    /// Which of them is the first failure.
    pub first: Option<usize>,
    /// Which of them is an error that no table knows, and that came before all the known ones.
    pub unknown_first: Option<usize>,
    pub files: Vec<String>,
    /// What was learnt about the job and its nodes, and from where.
    pub notes: Vec<Note>,
    pub unread: Vec<Unread>,
}

impl Log {
    pub fn first_failure(&self) -> Option<&Printed> {
        self.messages.get(self.first?)
    }

    pub fn unknown_first(&self) -> Option<&Printed> {
        self.messages.get(self.unknown_first?)
    }

    /// The library whose error it is that this message tells of, or else the first with an error.
    pub fn reporter(&self, printed: Option<&Printed>) -> Option<Reporter> {
        let of = |printed: &Printed| {
            let mark = printed.first.mark.filter(|it| it.level > Level::Warning)?;
            Some(mark.reporter).filter(|it| !matches!(it, Reporter::Program | Reporter::Launcher))
        };
        let used = |printed: &Printed| match printed.fact()? {
            Fact::Uses(reporter) => Some(reporter),
            _ => None,
        };
        (printed.and_then(of))
            .or_else(|| self.messages.iter().find_map(of))
            .or_else(|| self.messages.iter().find_map(used))
    }

    /// The first failure, if a line says outright that it happened.
    pub fn stated_failure(&self) -> Option<&Failure> {
        let is_stated = self.first_failure().is_some_and(Printed::states_a_failure);
        self.evidence.failure.as_ref().filter(|_| is_stated)
    }

    /// Whether it shows a fault that no limit causes, or begins with an unknown one.
    pub fn has_fault(&self) -> bool {
        self.unknown_first.is_some() || self.messages.iter().any(|it| it.fault().is_some())
    }

    pub fn stating(&self, fact: Fact) -> impl Iterator<Item = &Printed> {
        (self.messages.iter()).filter(move |printed| printed.fact() == Some(fact))
    }

    pub fn states(&self, fact: Fact) -> bool {
        self.stating(fact).next().is_some()
    }

    pub fn quote(&self, printed: &Printed) -> Quote {
        let place = printed.first.place;
        Quote {
            file: self.files[place.file].clone(),
            line: place.line,
            text: printed.first.quote.clone(),
        }
    }
}

/// Input that was not read, or only in part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Unread {
    pub file: String,
    /// A sentence that names the file.
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Quote {
    pub file: String,
    pub line: u64,
    /// The message without its prefixes.
    pub text: String,
}

impl fmt::Display for Quote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.text)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// In `Log::files`.
    pub file: usize,
    pub line: u64,
    /// Orders what is on one line.
    pub offset: u64,
}

/// One process, as far as a line names it.
#[derive(Clone, Debug, Default)]
pub struct Speaker {
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    /// Of its first such message, in seconds since 1970.
    pub time: Option<f64>,
}

/// A message as one line has it.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub place: Position,
    pub quote: String,
    pub speaker: Speaker,
    pub stack: Option<StackId>,
    /// How its line is marked.
    pub mark: Option<Mark>,
    pub device: Option<String>,
    /// A call's, or a fact's.
    pub name: String,
    /// What the call makes.
    pub makes: CallKind,
    pub request: Request,
    pub completion: Option<Completion>,
    /// The program went on: the line says so, or a later one shows it.
    pub survived: bool,
    pub value: String,
    /// A limit's hard value.
    pub hard: Option<String>,
    pub read_from: ReadFrom,
    pub verdict: Option<OwnHeadline>,
    pub wait: Option<Box<Wait>>,
}

/// A stalled collective, as far as one line describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wait {
    /// The process group or communicator.
    pub group: Option<String>,
    /// The rank's number in that group is not its number in the job.
    pub is_in_a_subgroup: bool,
    pub sequence: Option<u64>,
    pub operation: Option<String>,
    pub size: Option<String>,
    /// Those that the line lists.
    pub ranks: BTreeSet<u32>,
}

/// What a headline of pintop's own says.
#[derive(Clone, Copy, Debug)]
pub struct OwnHeadline {
    pub cause: Cause,
    pub strength: Strength,
}

/// All the lines that have one message, with one call and errno or with one value.
#[derive(Clone, Debug)]
pub struct Printed {
    pub message: &'static Message,
    pub errno: Option<Errno>,
    /// It is a library's debugging output, which also has the calls that the library only tries.
    pub is_debugging: bool,
    pub first: Sighting,
    pub last: Position,
    pub count: u64,
    /// Processes that a launcher only counted.
    pub more: u64,
    pub speakers: Vec<Speaker>,
    /// There were more speakers than were kept.
    pub has_more_speakers: bool,
}

impl Printed {
    pub fn role(&self) -> Role {
        self.message.role
    }

    pub fn fact(&self) -> Option<Fact> {
        match self.role() {
            Role::Fact(fact) => Some(fact),
            _ => None,
        }
    }

    /// A library's message by its table, and a headline of pintop's own by what it says.
    pub fn meaning(&self) -> Option<Meaning> {
        match self.role() {
            Role::Sign(meaning) if !self.is_debugging => Some(Meaning {
                advisory: meaning.advisory || self.first.survived,
                ..meaning
            }),
            Role::Verdict { is_warning } => self.first.verdict.map(|verdict| Meaning {
                cause: verdict.cause,
                rivals: &[],
                strength: verdict.strength,
                clause: match is_warning {
                    true => "pintop warned of this on the node",
                    false => "pintop found this on the node, where it could measure",
                },
                advisory: is_warning,
                holds: Holds::Always,
                fix: None,
            }),
            _ => None,
        }
    }

    pub fn fault(&self) -> Option<&'static str> {
        match self.role() {
            Role::Fault(what) if !self.is_debugging && !self.first.survived => Some(what),
            _ => None,
        }
    }

    /// The mark of a line that no table knows. A line that the job survived is a warning.
    pub fn unknown(&self) -> Option<Mark> {
        let is_unknown = matches!(self.role(), Role::Mark(_) | Role::Unknown);
        let mark = self.first.mark.filter(|_| is_unknown)?;
        Some(match self.first.survived {
            true => Mark {
                level: Level::Warning,
                ..mark
            },
            false => mark,
        })
    }

    /// The hosts that printed it.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.speakers.iter().filter_map(|it| it.host.as_deref())
    }

    /// Whether every host that printed `other` may have printed this too.
    pub fn covers_hosts_of(&self, other: &Self) -> bool {
        let own: BTreeSet<&str> = self.hosts().collect();
        own.is_empty() || self.has_more_speakers || other.hosts().all(|host| own.contains(host))
    }

    pub fn symptom(&self) -> Option<Symptom> {
        match self.role() {
            _ if self.is_debugging || self.first.survived => None,
            Role::Follows { symptom, .. } => symptom,
            Role::Wait(_) => Some(Symptom::TimedOut),
            _ => None,
        }
    }

    /// Whether it says itself that a call or a transfer failed.
    pub fn states_a_failure(&self) -> bool {
        matches!(self.role(), Role::Fails(_) | Role::Names | Role::Transfer)
    }

    pub fn names_a_call(&self) -> bool {
        self.states_a_failure() || matches!(self.role(), Role::Implies(_))
    }

    /// Whether it tells of the same failed call as `first` does, in any process.
    pub fn is_like(&self, first: &Self) -> bool {
        let status = |printed: &Self| printed.first.completion.map(|it| it.status);
        std::ptr::eq(self, first)
            || self.states_a_failure()
                && !self.is_debugging
                && self.first.makes == first.first.makes
                && (self.first.makes != CallKind::Other || self.first.name == first.first.name)
                && self.errno.is_none_or(|_| self.errno == first.errno)
                && status(self).is_none_or(|_| status(self) == status(first))
    }
}
