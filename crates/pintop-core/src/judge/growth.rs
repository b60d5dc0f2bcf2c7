//! The early warning for a limit whose use keeps growing.

use super::{question::Question, remedies};
use crate::{
    cause::Cause,
    evidence::Evidence,
    finding::{Claim, Confidence, Fact, Finding, Severity, Subject, Value},
    forecast::Forecast,
    rules::holdings,
    units::Unit,
};

pub struct Growth<'a> {
    pub cause: Cause,
    pub forecast: Forecast,
    pub evidence: &'a Evidence,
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
        facts.extend(holdings::facts(rule.held, evidence));
        Finding {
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
    }
}
