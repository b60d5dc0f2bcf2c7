//! What the judge says. It is data until a view, or the JSON writer, asks for its words.

mod claim;
mod difference;
mod fact;
mod grade;
mod subject;

use std::{borrow::Cow, fmt};

pub use claim::{Claim, Value};
pub use difference::Difference;
pub use fact::{Fact, Holding};
pub use grade::{Confidence, Severity};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, Serializer};
pub use subject::{Part, Subject};

use crate::{cause::Cause, figure::Reading};
pub use crate::{
    note::Note,
    remedy::{Action, Remedy, Takes, Who},
};

/// `check` has further ids, for what its tests and comparisons show.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding<Id = Cause> {
    pub cause: Id,
    pub severity: Severity,
    pub confidence: Confidence,
    pub subject: Subject,
    pub claim: Claim,
    pub facts: Vec<Fact>,
    /// The user's come first.
    pub remedies: Vec<Remedy>,
    /// For a `possible` cause, the one command that would decide.
    pub decide: Option<String>,
}

impl<Id: Copy + PartialEq> Finding<Id> {
    pub fn map_cause<New>(self, new: impl FnOnce(Id) -> New) -> Finding<New> {
        Finding {
            cause: new(self.cause),
            severity: self.severity,
            confidence: self.confidence,
            subject: self.subject,
            claim: self.claim,
            facts: self.facts,
            remedies: self.remedies,
            decide: self.decide,
        }
    }

    /// `mlx4_0 on node14 ran out of memory regions`
    pub fn summary(&self) -> String {
        self.claim.words(&self.subject, self.confidence)
    }

    pub fn notes(&self) -> Vec<Note> {
        self.facts.iter().map(Fact::note).collect()
    }

    /// Whether both say the same of the same subject, whatever their figures.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        (self.cause, &self.subject, &self.claim) == (other.cause, &other.subject, &other.claim)
    }
}

// A finding as scripts get it.
#[derive(Serialize, JsonSchema)]
struct Worded<'a> {
    cause: Cause,
    severity: Severity,
    confidence: Confidence,
    summary: String,
    evidence: Vec<Note>,
    remedies: &'a [Remedy],
    /// For a `possible` cause, the one command that would decide.
    decide: Option<&'a str>,
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let worded = Worded {
            cause: self.cause,
            severity: self.severity,
            confidence: self.confidence,
            summary: self.summary(),
            evidence: self.notes(),
            remedies: &self.remedies,
            decide: self.decide.as_deref(),
        };
        worded.serialize(serializer)
    }
}

impl JsonSchema for Finding {
    fn schema_name() -> Cow<'static, str> {
        "Finding".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Worded::json_schema(generator)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct RuledOut {
    pub cause: Cause,
    #[schemars(with = "String")]
    pub reason: Reason,
}

/// Why a cause is ruled out.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// The limit had room.
    Room(Reading),
    Because(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Room(reading) => reading.fmt(f),
            Self::Because(clause) => f.pad(clause),
        }
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// How near one limit is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub cause: Cause,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Diagnosis {
    /// Best first.
    pub findings: Vec<Finding>,
    pub ruled_out: Vec<RuledOut>,
    /// What the judge worked out about causes that are not among the findings.
    #[serde(skip)]
    pub other_facts: Vec<Fact>,
}

impl Diagnosis {
    pub fn of(findings: Vec<Finding>) -> Self {
        Self {
            findings,
            ..Self::default()
        }
    }

    pub fn has_error(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.severity == Severity::Error)
    }
}
