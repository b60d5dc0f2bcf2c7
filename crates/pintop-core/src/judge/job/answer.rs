//! What the judge says of a whole job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{network::Network, order::FirstToFail};
use crate::{
    cause::Cause,
    evidence::{Ending, FirstFailure, SchedulerState},
    finding::{Finding, RuledOut, Severity, Subject, Usage},
};

/// The least alarming first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Finished,
    /// Its ranks are gone, and nobody saw their exit statuses.
    Ended,
    /// Some rank's record stopped early, and nothing tells what became of that rank.
    Unknown,
    /// Some rank has no exit on record: it still runs, or has been killed in the last minutes.
    Open,
    /// Cancelled, or told to end in another way.
    EndedFromOutside,
    Failed,
}

impl State {
    pub fn went_wrong(self) -> bool {
        matches!(self, Self::Failed | Self::EndedFromOutside)
    }
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct JobDiagnosis {
    pub state: State,
    /// What the scheduler says of the job, if that bears on these ranks.
    pub scheduler_state: Option<SchedulerState>,
    /// Best first.
    pub findings: Vec<JobFinding>,
    pub ruled_out: Vec<RuledOut>,
    pub first_failure: Option<FirstFailure>,
    pub silent_death: Option<Death>,
    pub first_to_fail: Option<FirstToFail>,
    pub network: Network,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct JobFinding {
    #[serde(flatten)]
    pub finding: Finding,
    /// How many processes it applies to, and which.
    pub processes: u64,
    pub ranks: String,
    pub hosts: String,
}

/// The first process that ended badly with no failed call, and how near each limit it was.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Death {
    #[serde(serialize_with = "as_words")]
    #[schemars(with = "String")]
    pub who: Subject,
    pub ending: Ending,
    pub usage: Vec<Usage>,
    /// False if a call could have failed without the record having it.
    pub has_all_calls: bool,
}

fn as_words<S: serde::Serializer>(who: &Subject, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(who)
}

impl JobDiagnosis {
    /// The finding that says why the job failed. A dead peer does not: it only points to another
    /// rank.
    pub fn error(&self) -> Option<&Finding> {
        let mut findings = self.findings.iter().map(|it| &it.finding);
        findings.find(|it| it.severity == Severity::Error && it.cause != Cause::PeerDied)
    }
}
