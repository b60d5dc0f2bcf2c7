//! What the judge says. It is data until a view, or the JSON writer, asks for its words.

mod claim;
mod difference;
mod fact;
mod grade;
mod subject;

use std::{borrow::Cow, fmt, ops::Deref, sync::Arc};

pub use claim::{Claim, Value};
pub use difference::Difference;
pub use fact::{Fact, HolderCount};
pub use grade::{Confidence, Severity};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, Serializer};
pub use subject::{Part, Subject};

use crate::{cause::Cause, figure::Reading};
pub use crate::{
    note::Note,
    remedy::{Action, Remedy, Step, Takes, Who},
};

/// What the judge says of one cause. It cannot be changed: its fields are those of its [`Draft`],
/// and can only be read.
///
/// ```compile_fail
/// fn doubt(finding: &mut pintop_core::finding::Finding) {
///     finding.confidence = pintop_core::finding::Confidence::Possible;
/// }
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Finding<Id = Cause>(Arc<Draft<Id>>);

impl<Id> Deref for Finding<Id> {
    type Target = Draft<Id>;

    fn deref(&self) -> &Draft<Id> {
        &self.0
    }
}

/// A finding that is still being written. It is not `Clone`, so no finding turns back into one.
/// `Id` is a cause or, in `check`, also one of its own tests.
#[derive(Debug, PartialEq)]
pub struct Draft<Id = Cause> {
    pub cause: Id,
    pub severity: Severity,
    pub confidence: Confidence,
    pub subject: Subject,
    pub claim: Claim,
    pub facts: Vec<Fact>,
    /// The user's come first.
    pub remedies: Vec<Remedy>,
    /// For a `possible` cause, the one command that would decide.
    pub decide: Option<Step>,
}

impl<Id> Draft<Id> {
    /// Of something that was measured. It names no host.
    pub(crate) fn confirmed(cause: Id, severity: Severity, part: Part, claim: Claim) -> Self {
        Self {
            cause,
            severity,
            confidence: Confidence::Confirmed,
            subject: Subject { part, host: None },
            claim,
            facts: Vec::new(),
            remedies: Vec::new(),
            decide: None,
        }
    }

    pub(crate) fn fact(mut self, fact: Fact) -> Self {
        self.facts.push(fact);
        self
    }

    pub(crate) fn remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    pub(crate) fn map_cause<New>(self, new: impl FnOnce(Id) -> New) -> Draft<New> {
        Draft {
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

    pub(crate) fn finish(self) -> Finding<Id> {
        Finding(Arc::new(self))
    }

    /// `mlx4_0 on node14 ran out of memory regions`
    pub fn summary(&self) -> String {
        self.claim.words(&self.subject, self.confidence)
    }

    pub fn notes(&self) -> Vec<Note> {
        self.facts.iter().map(Fact::note).collect()
    }

    /// `Some` if it says only that nodes differ.
    pub fn difference(&self) -> Option<&Difference> {
        self.facts.iter().find_map(|fact| match fact {
            Fact::Differs(difference) => Some(&**difference),
            _ => None,
        })
    }
}

impl Finding {
    /// Whether both say the same of the same subject, whatever their figures.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        (self.cause, &self.subject, &self.claim) == (other.cause, &other.subject, &other.claim)
    }

    /// Where the advice is to leave out its node, it then leaves out all of these.
    pub(crate) fn avoiding(self, all: &str) -> Self {
        let mut copy = self.copy();
        for remedy in &mut copy.remedies {
            if let Action::AvoidHosts {
                hosts: Some(hosts), ..
            } = &mut remedy.action
            {
                *hosts = all.into();
            }
        }
        copy.finish()
    }

    /// A copy for a view to show, with one more line under the facts.
    pub fn with_remark(&self, label: &str, text: String) -> Self {
        self.copy().fact(Fact::remark(label, text)).finish()
    }

    fn copy(&self) -> Draft {
        Draft {
            subject: self.subject.clone(),
            claim: self.claim.clone(),
            facts: self.facts.clone(),
            remedies: self.remedies.clone(),
            decide: self.decide.clone(),
            ..*self.0
        }
    }
}

impl<Id> Finding<Id> {
    /// The form that scripts get, for a finding of this cause.
    pub fn worded(&self, cause: Cause) -> WordedFinding<'_> {
        WordedFinding {
            cause,
            severity: self.severity,
            confidence: self.confidence,
            summary: self.summary(),
            evidence: self.notes(),
            remedies: &self.remedies,
            decide: self.decide.as_ref().map(Step::to_string),
            decide_data: self.decide.as_ref().map(|step| &step.action),
        }
    }
}

// A finding as scripts get it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Finding")]
pub struct WordedFinding<'a> {
    cause: Cause,
    severity: Severity,
    confidence: Confidence,
    summary: String,
    evidence: Vec<Note>,
    remedies: &'a [Remedy],
    /// For a `possible` cause, the one command that would decide.
    decide: Option<String>,
    /// The same as data.
    decide_data: Option<&'a Action>,
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.worded(self.cause).serialize(serializer)
    }
}

impl JsonSchema for Finding {
    fn schema_name() -> Cow<'static, str> {
        "Finding".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        WordedFinding::json_schema(generator)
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
