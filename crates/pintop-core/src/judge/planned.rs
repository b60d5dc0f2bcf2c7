//! Judges a job that has not run.

use super::question::Question;
use crate::{
    evidence::Evidence,
    finding::{Claim, Confidence, Finding, Severity},
};

pub struct Planned<'a> {
    /// With the model's best guess as each limit's use.
    pub expected: &'a Evidence,
    /// With the top of the range, for a plan from traced runs.
    pub at_most: Option<&'a Evidence>,
}

impl Question for Planned<'_> {
    type Answer = Vec<Finding>;

    fn answer(self) -> Vec<Finding> {
        let mut findings = self.expected.answer().findings;
        let Some(at_most) = self.at_most else {
            return findings;
        };
        for finding in at_most.answer().findings {
            let is_new = findings.iter().all(|known| known.cause != finding.cause);
            if finding.severity == Severity::Error && is_new {
                let trace = at_most.process.platform.tracing_command();
                findings.push(Finding {
                    severity: Severity::Warning,
                    confidence: Confidence::Possible,
                    claim: Claim::new("at the top of the range, {subject} would run out of {}")
                        .with(finding.cause.rule().resource),
                    decide: Some(format!(
                        "{trace}    # at a larger size, and add its record to --from"
                    )),
                    ..finding
                });
            }
        }
        findings
    }
}
