//! A cause that has not been ruled out, and the finding that it becomes.

use super::{order::Standing, remedies};
use crate::{
    cause::Cause,
    evidence::{Evidence, Failure},
    finding::{Claim, Confidence, Draft, Fact, Part, Severity, Subject},
    remedy::Step,
    rules::{Case, Verdict, trace_it},
};

pub struct Candidate {
    pub cause: Cause,
    /// False for a mere warning.
    pub fails: bool,
    pub case: Case,
    /// How many messages point to it.
    pub hints: i32,
}

impl Candidate {
    /// `None` unless the verdict makes a case.
    pub fn new(cause: Cause, verdict: Verdict) -> Option<Self> {
        let (fails, case) = match verdict {
            Verdict::Fails(case) => (true, case),
            Verdict::Warns(case) => (false, case),
            Verdict::RuledOut(_) | Verdict::Unknown => return None,
        };
        Some(Self {
            cause,
            fails,
            case,
            hints: 0,
        })
    }

    pub fn clues(&self) -> i32 {
        self.case.support as i32 + self.hints
    }

    pub fn standing(&self) -> Standing {
        let severity = match self.fails {
            true => Severity::Error,
            false => Severity::Warning,
        };
        Standing {
            clues: self.clues(),
            share: self.case.share,
            ..Standing::new(Some(self.cause), severity, self.case.confidence)
        }
    }

    /// Whether it is likely, or confirmed, to be why something failed.
    pub fn is_known(&self) -> bool {
        self.fails && self.case.confidence > Confidence::Possible
    }

    /// Whether the process did not get past it.
    pub fn is_fatal(&self, evidence: &Evidence) -> bool {
        self.fails && !self.failed_call(evidence).is_some_and(|it| it.survived)
    }

    /// The call that it explains.
    pub fn failed_call<'a>(&self, evidence: &'a Evidence) -> Option<&'a Failure> {
        let is_of_the_call = self.fails && !self.case.of_the_ending;
        evidence.failure.as_ref().filter(|_| is_of_the_call)
    }

    /// `about_the_call` goes right under the failed call, if the finding has one.
    pub fn draft(self, evidence: &Evidence, about_the_call: &[Fact]) -> Draft {
        let mut facts = Vec::new();
        if let Some(failure) = self.failed_call(evidence) {
            facts.push(Fact::FailedCall(Box::new(failure.clone())));
            facts.extend_from_slice(about_the_call);
            facts.extend(failure.firmware.map(Fact::Firmware));
            facts.extend(failure.completion.map(Fact::Completion));
            if !failure.stack.is_empty() {
                facts.push(Fact::CalledFrom(failure.stack.clone()));
            }
            let device = || evidence.device_name().map(str::to_owned);
            facts.extend((failure.request.path.clone()).map(|path| Fact::Path(device(), path)));
        } else if let Some(ending) = evidence.ending.filter(|_| self.fails) {
            facts.push(Fact::Ended(Part::process(evidence), ending));
        }
        let severity = match self.is_fatal(evidence) {
            true => Severity::Error,
            false => Severity::Warning,
        };
        let (cause, rule, case) = (self.cause, self.cause.rule(), self.case);
        facts.extend(case.facts);
        facts.extend(remedies::holders(cause, evidence));
        let sums = evidence.modelled.sums.iter().filter(|(of, _)| *of == cause);
        facts.extend(sums.map(|(_, sum)| Fact::Remark(sum.clone())));
        let ran_out = || {
            Claim::hedged(
                "{subject} ran out of {}",
                "{subject} may have run out of {}",
            )
            .with(rule.resource)
        };
        let part = case.subject.unwrap_or_else(|| (rule.subject)(evidence));
        Draft {
            cause,
            severity,
            confidence: case.confidence,
            subject: Subject::new(part, evidence),
            claim: case.claim.or(rule.claim.clone()).unwrap_or_else(ran_out),
            facts,
            remedies: remedies::offered(cause, evidence),
            decide: (case.confidence == Confidence::Possible).then(|| {
                let step = (rule.decide)(evidence);
                match remedies::for_the_job(step.action, evidence) {
                    Some(action) => Step { action, ..step },
                    None => trace_it(evidence),
                }
            }),
        }
    }
}
