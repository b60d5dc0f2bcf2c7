//! From a tally of messages to evidence: which error came first, what follows from it, and what else is known.

mod arithmetic;
mod errors;
mod facts;
mod failure;
mod launch;
mod open_question;

pub use errors::{Bearing, Seen};
pub use launch::Shape;
use pintop_core::{
    Cause,
    evidence::{Errno, Evidence, Failure, Occasion, Sign, Strength, Vantage},
    finding::{Confidence, Diagnosis, Note},
    judge,
    stacks::{
        Stack,
        message::{Fact, Holds, Meaning, Role},
    },
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::tally::Group;

/// What the user knows and the log may lack. It overrides the log.
#[derive(Clone, Debug, Default)]
pub struct Given {
    pub nodes: Option<u64>,
    pub ppn: Option<u64>,
    pub stack: Option<Stack>,
    /// A device's name or a driver's.
    pub device: Option<String>,
    /// What `check` saw: one for each node and device.
    pub snapshots: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Quote {
    pub file: String,
    pub line: u64,
    /// The message without its prefixes.
    pub text: String,
}

impl Quote {
    fn of(group: &Group, files: &[String]) -> Self {
        let place = group.first.place;
        Self { file: files[place.file].clone(), line: place.line, text: group.first.quote.clone() }
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

impl std::fmt::Display for Quote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.place(), self.text)
    }
}

/// What a job's logs come to.
#[derive(Clone, Debug)]
pub struct Account {
    pub evidence: Evidence,
    pub diagnosis: Diagnosis,
    /// Every error that was recognised, the cause first.
    pub errors: Vec<Seen>,
    /// What was learnt about the job and its nodes, and from where.
    pub facts: Vec<Note>,
    pub shape: Shape,
    /// The answer in words, where the findings do not give it.
    pub verdict: Option<String>,
    /// What to run, where no finding says.
    pub next: Vec<String>,
}

pub fn account(groups: &[&Group], files: &[String], given: &Given) -> Account {
    let first = failure::first(groups);
    let mut evidence = Evidence { occasion: Occasion::Log, ..Evidence::default() };
    evidence.failure = first.map(|first| failure::describe(first, groups));
    let speaker = first.or_else(|| strongest_sign(groups)).map(|group| &group.first.process);
    evidence.node.host =
        evidence.failure.as_ref().map_or(speaker.and_then(|s| s.host.clone()), |f| f.host.clone());
    evidence.process.rank = evidence.failure.as_ref().map_or(speaker.and_then(|s| s.rank), |f| f.rank);
    evidence.process.pid = evidence.failure.as_ref().and_then(|failure| failure.pid);
    let mut facts = facts::gather(groups, first, files, given, &mut evidence);
    let shape = Shape::of(groups, given);
    evidence.node.ranks = shape.ppn.and_then(|ppn| ppn.try_into().ok());
    facts.extend(shape.note());
    let errors = errors::sort(groups, first, files);
    evidence.signs = signs(groups, first, files, &evidence);
    let sums = arithmetic::apply(shape, first.map_or("", |first| &first.first.quote), &mut evidence);

    let mut diagnosis = judged(&evidence);
    if let Some(first) = first {
        let mut notes = vec![Note::new("log", Quote::of(first, files).to_string())];
        notes.extend(errors::pattern(&errors[0], groups));
        for finding in &mut diagnosis.findings {
            if finding.evidence.first().is_some_and(|note| note.label == "call") {
                finding.evidence.retain(|note| !notes.contains(note));
                finding.evidence.splice(1..1, notes.iter().cloned());
            }
        }
    }
    for (cause, note) in sums {
        match diagnosis.findings.iter_mut().find(|finding| finding.cause == cause) {
            Some(finding) => finding.evidence.push(note),
            None => facts.push(note),
        }
    }
    if let Some(finding) = diagnosis.findings.iter_mut().find(|finding| finding.cause == Cause::MaxQp)
        && let Some(remedies) = arithmetic::fitting_remedies(shape, &evidence)
    {
        finding.remedies = remedies;
        finding.remedies.sort_by_key(|remedy| remedy.who);
    }
    let (verdict, next) = open_question::say(&evidence, &diagnosis, &errors, groups);
    Account { evidence, diagnosis, errors, facts, shape, verdict, next }
}

/// Wrappers and drivers pass on odd errnos. Where one fits no limit and does not speak for itself, the call alone
/// still gives candidates.
fn judged(evidence: &Evidence) -> Diagnosis {
    let diagnosis = judge(evidence);
    let odd = |failure: &&Failure| {
        failure.makes.is_rdma() && failure.errno.is_some_and(|errno| open_question::meaning(errno).is_none())
    };
    let Some(failure) = evidence.failure.as_ref().filter(odd).filter(|_| !diagnosis.has_error()) else {
        return diagnosis;
    };
    let mut guess =
        judge(&Evidence { failure: Some(Failure { errno: None, ..failure.clone() }), ..evidence.clone() });
    guess.ruled_out = diagnosis.ruled_out;
    for finding in &mut guess.findings {
        finding.confidence = Confidence::Possible;
        finding.decide = Some((finding.cause.limit().decide)(evidence));
        if let Some(call) = finding.evidence.first_mut().filter(|note| note.label == "call") {
            call.text = format!("{failure}, which no limit is known to give");
        }
    }
    guess
}

fn meaning(group: &Group) -> Option<Meaning> {
    if let Role::Sign(meaning) = group.role() { Some(meaning) } else { None }
}

fn strongest_sign<'a>(groups: &[&'a Group]) -> Option<&'a Group> {
    let weight =
        |group: &&Group| (meaning(group).map(|meaning| meaning.strength), group.first.process.host.is_some());
    groups.iter().copied().filter(|group| weight(group).0 > Some(Strength::Excludes)).rev().max_by_key(weight)
}

/// UCX 1.5, the first to append the limit, came out in February 2019.
const UCX_1_5: f64 = 1_549_000_000.0;

/// One sign for each cause and meaning, however often it was printed.
fn signs(groups: &[&Group], first: Option<&Group>, files: &[String], evidence: &Evidence) -> Vec<Sign> {
    let fault = groups.iter().any(|group| matches!(group.role(), Role::Fault(_)));
    let stated = evidence.failure.as_ref().filter(|_| first.is_some_and(failure::is_stated));
    let has_limit = evidence.process.memlock.is_some_and(|limit| limit.vantage == Vantage::Rank)
        || groups.iter().any(|group| matches!(group.role(), Role::Fact(Fact::MemlockIsFinite)));
    let too_old = evidence
        .process
        .stacks
        .first()
        .and_then(|stack| stack.version)
        .is_some_and(|version| !version.since(1, 5));
    let mut signs: Vec<Sign> = Vec::new();
    for (group, meaning) in groups.iter().filter_map(|group| Some((group, meaning(group)?))) {
        let strength = match meaning.holds {
            _ if group.key.quiet => continue,
            Holds::Alone if first.is_some() || fault => continue,
            Holds::WithoutLimit
                if has_limit || too_old || group.first.process.time.is_some_and(|time| time < UCX_1_5) =>
            {
                continue;
            }
            Holds::WithoutLimit
                if stated.is_none_or(|failure| {
                    failure.call != "ibv_reg_mr" || failure.errno != Some(Errno::ENOMEM)
                }) =>
            {
                continue;
            }
            Holds::For(makes) if stated.is_some_and(|failure| !makes.contains(&failure.makes)) => {
                if meaning.strength > Strength::Hints { Strength::Hints } else { Strength::Allows }
            }
            _ => meaning.strength,
        };
        // What a later error excludes says nothing about a first one of the user's own buffer.
        let faulted = stated.is_some_and(|failure| failure.errno == Some(Errno::EFAULT));
        let repeats = |sign: &Sign| sign.cause == meaning.cause && sign.meaning == meaning.clause;
        if signs.iter().any(repeats)
            || strength == Strength::Excludes && meaning.cause == Cause::BadAddress && faulted
        {
            continue;
        }
        let is_first = first.is_some_and(|first| {
            (first.first.place.file, first.first.place.line)
                == (group.first.place.file, group.first.place.line)
        });
        let quote = (!is_first).then(|| Quote::of(group, files).to_string());
        signs.push(Sign {
            cause: meaning.cause,
            strength,
            meaning: meaning.clause.into(),
            quote,
            advisory: meaning.advisory,
        });
    }
    signs
}
