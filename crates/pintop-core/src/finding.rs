//! What the judge says, as plain data for the views.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cause, figure::Reading};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    /// Consistent with the evidence.
    Possible,
    /// The evidence fits this cause clearly better than the others.
    Likely,
    /// Measured use plus the request reached the limit, or a message says so that nothing else
    /// prints.
    Confirmed,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["possible", "likely", "confirmed"][*self as usize])
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Warning,
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["warning", "error"][*self as usize])
    }
}

/// One line of evidence under a short label, such as `in use` or `held by`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub label: String,
    pub text: String,
}

impl Note {
    pub fn new(label: &str, text: impl Into<String>) -> Self {
        Self {
            label: label.to_owned(),
            text: text.into(),
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Who {
    User,
    Admin,
}

/// What must happen before a remedy has effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Takes {
    /// Only running the job again.
    Rerun,
    Rebuild,
    DaemonRestart,
    DriverReload,
    Reboot,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Remedy {
    pub who: Who,
    /// A command or configuration line where there is one, else an instruction.
    pub action: String,
    /// Where it applies and what it costs.
    pub cost: String,
    pub takes: Takes,
}

impl Remedy {
    pub fn user(action: impl Into<String>, cost: impl Into<String>) -> Self {
        Self {
            who: Who::User,
            action: action.into(),
            cost: cost.into(),
            takes: Takes::Rerun,
        }
    }

    pub fn admin(action: impl Into<String>, cost: impl Into<String>) -> Self {
        Self {
            who: Who::Admin,
            ..Self::user(action, cost)
        }
    }

    pub fn takes(self, takes: Takes) -> Self {
        Self { takes, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub cause: Cause,
    pub severity: Severity,
    pub confidence: Confidence,
    pub summary: String,
    pub evidence: Vec<Note>,
    pub remedies: Vec<Remedy>,
    /// For a `possible` cause, the one command that would decide.
    pub decide: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuledOut {
    pub cause: Cause,
    pub reason: String,
}

/// How near one limit is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub cause: Cause,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    /// Best first.
    pub findings: Vec<Finding>,
    pub ruled_out: Vec<RuledOut>,
}

impl Diagnosis {
    pub fn has_error(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.severity == Severity::Error)
    }
}
