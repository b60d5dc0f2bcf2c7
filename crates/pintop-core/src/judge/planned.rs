//! Judges a job that has not run.

use super::{process::Weighed, question::Question};
use crate::{
    evidence::Evidence,
    finding::{Claim, Confidence, Draft, Finding, Severity},
    remedy::{Action, Step},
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
        let Some(Weighed {
            evidence,
            candidates,
            ..
        }) = self.at_most.map(Weighed::new)
        else {
            return findings;
        };
        for candidate in candidates.into_iter().filter(|it| it.fails) {
            if findings.iter().any(|known| known.cause == candidate.cause) {
                continue;
            }
            let claim = Claim::new("at the top of the range, {subject} would run out of {}");
            let trace = Action::trace(evidence.process.platform);
            let draft = Draft {
                severity: Severity::Warning,
                confidence: Confidence::Possible,
                claim: claim.with(candidate.cause.rule().resource),
                decide: Some(Step::new(
                    trace,
                    "at a larger size, and add its record to --from",
                )),
                ..candidate.draft(&evidence, &[])
            };
            findings.push(draft.finish());
        }
        findings
    }
}
