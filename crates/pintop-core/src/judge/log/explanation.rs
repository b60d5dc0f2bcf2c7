//! The judge's answer for a log.

use super::{
    conclusion::{self, Conclusion},
    errors::{self, Relation, Seen},
    next, signs,
};
use crate::{
    evidence::Evidence,
    finding::{Confidence, Diagnosis, Fact, Note},
    judge::{candidate::Candidate, process::Weighed, question::Question},
    log::Log,
    remedy::Step,
};

#[derive(Clone, Debug)]
pub struct Explanation {
    /// The log's evidence, with the signs that count.
    pub evidence: Evidence,
    pub diagnosis: Diagnosis,
    /// How many of the findings are worth a reader's time. The rest are limits that nothing in the
    /// log points to.
    pub contenders: usize,
    /// Every error that was recognised, the cause first.
    pub errors: Vec<Seen>,
    /// What was learnt about the job and its nodes, and from where.
    pub notes: Vec<Note>,
    /// The answer, where no finding gives it.
    pub conclusion: Option<Conclusion>,
    /// What to run, where no finding says.
    pub next: Vec<Step>,
}

impl Explanation {
    /// Whether the log shows that something went wrong. Warnings do not.
    pub fn has_error(&self) -> bool {
        let is_an_error = |seen: &Seen| seen.bearing != Relation::Unrelated;
        self.diagnosis.has_error() || self.errors.iter().any(is_an_error)
    }
}

impl Question for &Log {
    type Answer = Explanation;

    fn answer(self) -> Explanation {
        let evidence = signs::weighed(self);
        let errors = errors::sort(self);
        let mut weighed = Weighed::new(&evidence);
        let has_cause = weighed.candidates.iter().any(|it| it.is_fatal(&evidence));
        let odd_failure = (evidence.failure.as_ref())
            .filter(|failure| !has_cause && conclusion::has_odd_errno(failure, self));
        if odd_failure.is_some() {
            guess_by_the_call(&mut weighed, &evidence);
        } else if evidence.failure.is_none() && signs::outlived(self) {
            doubt_the_likely(&mut weighed);
        }
        if self.unknown_first.is_some() {
            doubt_what_may_follow(&mut weighed);
        }
        let is_filler = |it: &Candidate| {
            it.fails
                && it.case.confidence == Confidence::Possible
                && it.clues() < 0
                && it.cause.rule().is_limit()
        };
        let contenders = (weighed.candidates.iter().skip(1).position(is_filler))
            .map_or(weighed.candidates.len(), |others| others + 1);
        let diagnosis = weighed.diagnosis(&about_the_call(&errors, self));
        let conclusion =
            conclusion::find(&evidence, &diagnosis, &errors, odd_failure.is_some(), self);
        let sums = diagnosis.other_facts.iter().map(Fact::note);
        Explanation {
            next: next::steps(conclusion.as_ref(), &evidence, self),
            notes: self.notes.iter().cloned().chain(sums).collect(),
            evidence,
            diagnosis,
            contenders,
            errors,
            conclusion,
        }
    }
}

/// A warning of a limit stands, whatever ended the job.
fn doubt_the_likely(weighed: &mut Weighed) {
    for it in &mut weighed.candidates {
        let stands = !it.fails && it.cause.rule().is_limit();
        if it.case.confidence == Confidence::Likely && !stands {
            it.case.confidence = Confidence::Possible;
        }
    }
}

/// A rank fails in these ways too when the first error has ended its peer.
fn doubt_what_may_follow(weighed: &mut Weighed) {
    let echoes = weighed
        .candidates
        .iter_mut()
        .filter(|it| it.cause.rule().job.may_be_an_echo);
    for it in echoes.filter(|it| it.fails && it.hints == 0) {
        it.case.confidence = Confidence::Possible;
    }
}

/// Takes for candidates what such a call usually runs into, whatever its errno.
fn guess_by_the_call(weighed: &mut Weighed, evidence: &Evidence) {
    let mut without_errno = evidence.clone();
    without_errno
        .failure
        .iter_mut()
        .for_each(|it| it.errno = None);
    let guess = Weighed::new(&without_errno);
    weighed.candidates = guess.candidates;
    *weighed.evidence.to_mut() = Evidence {
        failure: evidence.failure.clone(),
        ..guess.evidence.into_owned()
    };
    for it in &mut weighed.candidates {
        it.case.confidence = Confidence::Possible;
        if it.failed_call(evidence).is_some() {
            let against = "no limit is known to give that errno";
            it.case.facts.push(Fact::Against(against.into()));
        }
    }
}

/// The failed call's line, and how far it spread.
fn about_the_call(errors: &[Seen], log: &Log) -> Vec<Fact> {
    let Some(quote) = log.first_failure().map(|first| log.quote(first)) else {
        return Vec::new();
    };
    let mut facts = vec![Fact::Quoted(quote.to_string())];
    let seen = errors.iter().find(|seen| seen.first == quote);
    facts.extend(
        seen.and_then(|seen| errors::spread(seen, log))
            .map(Fact::Remark),
    );
    facts
}
