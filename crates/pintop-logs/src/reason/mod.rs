//! From a tally of messages to evidence: which error came first, what follows from it, and what
//! else is known.

mod errors;
mod facts;
mod failure;
mod launch;
mod open_question;
mod weight;

pub use errors::{Bearing, Seen};
pub use launch::Shape;
use pintop_core::{
    evidence::{Evidence, JobSize, Source},
    finding::{Diagnosis, Fact, Note},
    stacks::Stack,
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
        Self {
            file: files[place.file].clone(),
            line: place.line,
            text: group.first.quote.clone(),
        }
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
    let mut evidence = Evidence {
        source: Source::Log,
        ..Evidence::default()
    };
    evidence.failure = first.map(|first| failure::describe(first, groups));
    let speaker = first
        .or_else(|| weight::strongest_sign(groups))
        .map(|group| &group.first.process);
    evidence.node.host = evidence
        .failure
        .as_ref()
        .map_or(speaker.and_then(|s| s.host.clone()), |f| f.host.clone());
    evidence.process.rank = evidence
        .failure
        .as_ref()
        .map_or(speaker.and_then(|s| s.rank), |f| f.rank);
    evidence.process.pid = evidence.failure.as_ref().and_then(|failure| failure.pid);
    let mut facts = facts::gather(groups, first, files, given, &mut evidence);
    let shape = Shape::of(groups, given);
    evidence.node.ranks = shape.ppn.and_then(|ppn| ppn.try_into().ok());
    facts.extend(shape.note());
    let errors = errors::sort(groups, first, files);
    evidence.signs = weight::signs(groups, first, files, &evidence);
    evidence.job = JobSize {
        nodes: shape.nodes,
        ppn: shape.ppn,
        ranks: shape.ranks,
        at_least: shape.at_least,
    };
    if let (Some(failure), Some(first)) = (&mut evidence.failure, first) {
        let names = |transport: &&str| first.first.quote.contains(transport);
        failure.request.connectionless = ["UD", "DC", "dci"].iter().any(names);
    }

    let mut diagnosis = weight::judged(&evidence, groups);
    if let Some(first) = first {
        let mut lines = vec![Fact::Quoted(Quote::of(first, files).to_string())];
        lines.extend(
            errors::pattern(&errors[0], groups)
                .into_iter()
                .map(Fact::Remark),
        );
        for finding in &mut diagnosis.findings {
            if matches!(finding.facts.first(), Some(Fact::FailedCall(_))) {
                finding.facts.retain(|fact| !lines.contains(fact));
                finding.facts.splice(1..1, lines.iter().cloned());
            }
        }
    }
    facts.extend(diagnosis.other_facts.iter().map(Fact::note));
    let (verdict, next) = open_question::say(&evidence, &diagnosis, &errors, groups);
    Account {
        evidence,
        diagnosis,
        errors,
        facts,
        shape,
        verdict,
        next,
    }
}
