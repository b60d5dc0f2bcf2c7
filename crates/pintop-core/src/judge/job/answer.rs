//! What the judge says of a whole job.

use schemars::JsonSchema;
use serde::Serialize;

use super::{network::Network, trouble::FirstToFail};
use crate::{
    evidence::{Ending, FirstFailure, Frame, SchedulerState, State},
    finding::{Finding, RuledOut, Severity, Subject, Usage},
    rules::Class,
};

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
    /// Where it crashed in the program's own code, if the job's output has a backtrace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Frame>,
    pub usage: Vec<Usage>,
    /// False if a call could have failed without the record having it.
    pub has_all_calls: bool,
}

fn as_words<S: serde::Serializer>(who: &Subject, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(who)
}

impl JobDiagnosis {
    /// The finding that says why the job failed.
    pub fn error(&self) -> Option<&Finding> {
        let mut findings = self.findings.iter().map(|it| &it.finding);
        findings.find(|it| says_why(it))
    }
}

/// Whether it says why a job failed. An echo only points to another rank.
pub fn says_why(finding: &Finding) -> bool {
    finding.severity == Severity::Error && finding.cause.rule().class != Class::Echo
}
