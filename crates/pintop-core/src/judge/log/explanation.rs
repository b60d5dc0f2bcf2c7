//! The judge's answer for a log.

use super::{
    errors::{self, Bearing, Seen},
    next::{self, Step},
    signs,
    verdict::{self, Verdict},
};
use crate::{
    evidence::{Evidence, Failure},
    finding::{Confidence, Diagnosis, Fact, Note, Severity},
    judge::question::Question,
    log::Log,
};

#[derive(Clone, Debug)]
pub struct Explanation {
    /// The log's evidence, with the signs that count.
    pub evidence: Evidence,
    pub diagnosis: Diagnosis,
    /// Every error that was recognised, the cause first.
    pub errors: Vec<Seen>,
    /// What was learnt about the job and its nodes, and from where.
    pub notes: Vec<Note>,
    /// The answer, where no finding gives it.
    pub verdict: Option<Verdict>,
    /// What to run, where no finding says.
    pub next: Vec<Step>,
}

impl Explanation {
    /// Whether the log shows that something went wrong. Warnings do not.
    pub fn has_error(&self) -> bool {
        let is_an_error = |seen: &Seen| seen.bearing != Bearing::Unrelated;
        self.diagnosis.has_error() || self.errors.iter().any(is_an_error)
    }
}

impl Question for &Log {
    type Answer = Explanation;

    fn answer(self) -> Explanation {
        let evidence = signs::weighed(self);
        let errors = errors::sort(self);
        let mut diagnosis = (&evidence).answer();
        let odd_failure = (evidence.failure.as_ref())
            .filter(|failure| !diagnosis.has_error() && verdict::has_odd_errno(failure, self));
        if let Some(failure) = odd_failure {
            diagnosis.findings = by_the_call_alone(failure, &evidence).findings;
        } else if evidence.failure.is_none() && signs::outlived(self) {
            doubt_the_likely(&mut diagnosis, &evidence);
        }
        quote_the_failure(&mut diagnosis, &errors, self);
        let verdict = verdict::find(&evidence, &diagnosis, &errors, odd_failure.is_some(), self);
        let sums = diagnosis.other_facts.iter().map(Fact::note);
        Explanation {
            next: next::steps(verdict.as_ref(), &evidence, self),
            notes: self.notes.iter().cloned().chain(sums).collect(),
            evidence,
            diagnosis,
            errors,
            verdict,
        }
    }
}

/// A warning of a limit stands, whatever ended the job.
fn doubt_the_likely(diagnosis: &mut Diagnosis, evidence: &Evidence) {
    for finding in &mut diagnosis.findings {
        let stands = finding.severity == Severity::Warning && finding.cause.rule().is_limit();
        if finding.confidence == Confidence::Likely && !stands {
            finding.doubt(evidence);
        }
    }
}

/// What such a call usually runs into, whatever its errno.
fn by_the_call_alone(failure: &Failure, evidence: &Evidence) -> Diagnosis {
    let mut without_errno = evidence.clone();
    without_errno.failure = Some(Failure {
        errno: None,
        ..failure.clone()
    });
    let mut guess = without_errno.answer();
    for finding in &mut guess.findings {
        finding.doubt(evidence);
        if let Some(Fact::FailedCall(call)) = finding.facts.first_mut() {
            call.errno = failure.errno;
            let against = "no limit is known to give that errno";
            finding.facts.push(Fact::Against(against.into()));
        }
    }
    guess
}

/// Puts the failed call's line, and how far it spread, under the call.
fn quote_the_failure(diagnosis: &mut Diagnosis, errors: &[Seen], log: &Log) {
    let Some((first, seen)) = log.first_failure().zip(errors.first()) else {
        return;
    };
    let mut lines = vec![Fact::Quoted(log.quote(first).to_string())];
    lines.extend(errors::spread(seen, log).map(Fact::Remark));
    for finding in &mut diagnosis.findings {
        if matches!(finding.facts.first(), Some(Fact::FailedCall(_))) {
            finding.facts.splice(1..1, lines.iter().cloned());
        }
    }
}
