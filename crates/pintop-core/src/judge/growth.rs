//! The early warning for a limit whose use keeps growing.

use super::{question::Question, remedies};
use crate::{
    cause::Cause,
    evidence::{Evidence, Frame, Object},
    finding::{Claim, Confidence, Draft, Fact, Finding, Severity, Subject, Value},
    forecast::Forecast,
    rules::{Held, Leak},
    stacks,
    units::Unit,
};

pub struct Growth<'a> {
    pub cause: Cause,
    pub forecast: Forecast,
    pub evidence: &'a Evidence,
}

/// Whether what grows is a library's cache, whose bound will stop it short of the limit.
pub fn will_level_off(cause: Cause, evidence: &Evidence) -> bool {
    let most = evidence
        .sites
        .iter()
        .max_by_key(|site| match cause.rule().held {
            Held::PinnedBytes => site.bytes.0,
            _ => site.count,
        });
    let is_a_librarys = |frame: &Frame| stacks::owner_of(&frame.module).is_some();
    most.is_some_and(|site| site.object == Object::Mr && site.stack.iter().any(is_a_librarys))
        && Leak::find(cause.rule().held, evidence).is_none_or(|leak| !leak.is_certain)
        && (cause.rule().allowance)(evidence).and_then(|it| stacks::is_bounded_within(evidence, it))
            == Some(true)
}

impl Question for Growth<'_> {
    type Answer = Finding;

    fn answer(self) -> Finding {
        let (rule, evidence) = (self.cause.rule(), self.evidence);
        let reading = (rule.usage)(evidence);
        let mut facts: Vec<Fact> = reading.map(Fact::Share).into_iter().collect();
        facts.push(Fact::Growth {
            per_second: self.forecast.per_second,
            unit: reading.map_or(Unit::Count, |reading| reading.unit),
        });
        facts.extend(remedies::holders(self.cause, evidence));
        Draft {
            cause: self.cause,
            severity: Severity::Warning,
            confidence: Confidence::Likely,
            subject: Subject::new((rule.subject)(evidence), evidence),
            claim: Claim::new("at this rate, {subject} runs out of {} in about {}")
                .with(rule.resource)
                .with(Value::Seconds(self.forecast.seconds_left.round() as u64)),
            facts,
            remedies: remedies::offered(self.cause, evidence),
            decide: None,
        }
        .finish()
    }
}
