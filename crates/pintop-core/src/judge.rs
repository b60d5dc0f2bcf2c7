//! The one ranker: asks every limit's rule, weighs in the signs, and orders the answers.

use std::cmp::Reverse;

use crate::{
    Cause,
    evidence::{Evidence, Sign, Source, Strength, call_path},
    finding::{Confidence, Diagnosis, Finding, Note, RuledOut, Severity, Usage},
    rules::{Case, Verdict, holdings},
    units::percent,
};

/// The share of a limit from which it is worth a warning.
const NEAR: f64 = 0.9;

/// How near each limit is, for the limits of which anything is known.
pub fn usage(evidence: &Evidence) -> Vec<Usage> {
    let read = |&cause: &Cause| {
        Some(Usage {
            cause,
            reading: (cause.limit().usage)(evidence)?,
        })
    };
    Cause::ALL.iter().filter_map(read).collect()
}

pub fn judge(evidence: &Evidence) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    let mut ranked = Vec::new();
    for &cause in Cause::ALL {
        match verdict(cause, evidence) {
            Verdict::Exhausted(case) => ranked.push((true, cause, case)),
            Verdict::Near(case) => ranked.push((false, cause, case)),
            Verdict::RuledOut(reason) => diagnosis.ruled_out.push(RuledOut { cause, reason }),
            Verdict::Unknown => {}
        }
    }
    ranked.sort_by_key(|(exhausted, _, case)| Reverse((*exhausted, case.confidence, case.fit)));
    if matches!(evidence.source, Source::Job | Source::Log) {
        settle_rivals(&mut ranked);
    }
    diagnosis.findings = ranked
        .into_iter()
        .map(|(exhausted, cause, case)| finding(cause, case, exhausted, evidence))
        .collect();
    diagnosis
}

/// One failure has one cause. A confirmed one ends the guessing, and two that are `likely` on equal
/// grounds are only `possible`, since neither fits clearly better.
fn settle_rivals(ranked: &mut Vec<(bool, Cause, Case)>) {
    let Some((true, _, best)) = ranked.first() else {
        return;
    };
    let (confidence, fit) = (best.confidence, best.fit);
    if confidence == Confidence::Confirmed {
        ranked
            .retain(|(exhausted, _, case)| !exhausted || case.confidence == Confidence::Confirmed);
        return;
    }
    let tied = ranked.get(1).is_some_and(|(exhausted, _, next)| {
        *exhausted && (next.confidence, next.fit) == (confidence, fit)
    });
    for (_, _, case) in ranked
        .iter_mut()
        .skip(usize::from(!tied))
        .filter(|(exhausted, ..)| *exhausted)
    {
        case.confidence = Confidence::Possible;
    }
}

fn verdict(cause: Cause, evidence: &Evidence) -> Verdict {
    let mut signs: Vec<&Sign> = evidence
        .signs
        .iter()
        .filter(|sign| sign.cause == cause)
        .collect();
    signs.sort_by_key(|sign| Reverse(sign.strength));
    let tested = match (cause.limit().test)(evidence) {
        Verdict::Unknown => by_share(cause, evidence),
        verdict => verdict,
    };
    signs.into_iter().fold(tested, weigh)
}

/// What any limit's gauge says by itself, with no failed call to go on.
fn by_share(cause: Cause, evidence: &Evidence) -> Verdict {
    let Some(reading) = (cause.limit().usage)(evidence) else {
        return Verdict::Unknown;
    };
    let (Some(share), Some(used)) = (reading.gauge.share(), reading.gauge.used) else {
        return Verdict::Unknown;
    };
    let planned = evidence.source == Source::Plan;
    let label = if planned { "needs" } else { "in use" };
    let confidence = if used.proves_at_least() && !planned {
        Confidence::Confirmed
    } else {
        Confidence::Likely
    };
    let case = Case::new(confidence, (share * 50.0).min(255.0) as u8)
        .note(label, format!("{reading} ({})", percent(share)));
    let (subject, what) = ((cause.limit().subject)(evidence), cause.limit().resource);
    match share {
        // PSM2 takes every context of the card by design.
        ..=1.0 if planned && cause == Cause::HwContexts => Verdict::Unknown,
        1.0.. if planned => {
            Verdict::Exhausted(case.summary(format!("{subject} would run out of {what}")))
        }
        1.0.. if evidence.source == Source::Check => Verdict::Exhausted(case),
        NEAR.. if used.value > 0 => {
            let is = if planned { "would be" } else { "is" };
            Verdict::Near(case.summary(format!("{subject} {is} near its limit of {what}")))
        }
        _ => Verdict::Unknown,
    }
}

fn weigh(verdict: Verdict, sign: &Sign) -> Verdict {
    let confidence = match sign.strength {
        Strength::Excludes => {
            return match verdict {
                Verdict::Exhausted(ref case) if case.confidence == Confidence::Confirmed => verdict,
                Verdict::Exhausted(case) if case.confidence == Confidence::Likely => Case {
                    confidence: Confidence::Possible,
                    ..case
                }
                .note("against", &sign.meaning)
                .exhausted(),
                Verdict::RuledOut(_) => verdict,
                _ => Verdict::RuledOut(sign.meaning.clone()),
            };
        }
        Strength::Allows | Strength::Hints => Confidence::Possible,
        Strength::Suggests => Confidence::Likely,
        Strength::Proves => Confidence::Confirmed,
    };
    let rare = sign.strength == Strength::Allows;
    let (mut case, exhausted) = match verdict {
        Verdict::RuledOut(_) if confidence < Confidence::Confirmed => return verdict,
        Verdict::Exhausted(case) => (case, true),
        Verdict::Near(case) if sign.advisory => (case, false),
        _ => (
            Case::new(confidence, if rare { 41 } else { 50 }),
            !sign.advisory,
        ),
    };
    case.confidence = case.confidence.max(confidence);
    case.fit = case.fit.saturating_add(if rare { 5 } else { 30 });
    case.notes
        .extend(sign.quote.iter().map(|quote| Note::new("log", quote)));
    case.notes.push(Note::new("means", &sign.meaning));
    if exhausted {
        return Verdict::Exhausted(case);
    }
    case.summary.get_or_insert_with(|| sign.meaning.clone());
    Verdict::Near(case)
}

fn usual_summary(cause: Cause, possible: bool, evidence: &Evidence) -> String {
    let limit = cause.limit();
    let subject = (limit.subject)(evidence);
    match limit.outcome {
        Some(outcome) => format!("{subject} {}", outcome[usize::from(possible)]),
        None => {
            format!(
                "{subject} {} out of {}",
                if possible { "may have run" } else { "ran" },
                limit.resource
            )
        }
    }
}

impl Finding {
    /// Makes it only `possible`, for a reason that the evidence does not hold.
    pub fn doubt(&mut self, evidence: &Evidence) {
        if self.summary == usual_summary(self.cause, false, evidence) {
            self.summary = usual_summary(self.cause, true, evidence);
        }
        self.confidence = Confidence::Possible;
        self.decide = Some((self.cause.limit().decide)(evidence));
    }
}

fn finding(cause: Cause, case: Case, exhausted: bool, evidence: &Evidence) -> Finding {
    let limit = cause.limit();
    let possible = case.confidence == Confidence::Possible;
    let summary = case
        .summary
        .unwrap_or_else(|| usual_summary(cause, possible, evidence));
    let failure = evidence
        .failure
        .as_ref()
        .filter(|_| exhausted && !case.of_the_ending);
    let mut notes = Vec::new();
    if let Some(failure) = failure {
        let outcome = if failure.survived {
            "; the process carried on"
        } else {
            ""
        };
        notes.push(Note::new("call", format!("{failure}{outcome}")));
        if !failure.stack.is_empty() {
            notes.push(Note::new("from", call_path(&failure.stack)));
        }
    } else if let Some(ending) = evidence.ending.filter(|_| exhausted) {
        notes.push(Note::new(
            "ending",
            format!("{} {ending}", evidence.process.name()),
        ));
    }
    notes.extend(case.notes);
    notes.extend(holdings::notes(limit.held, evidence));
    let fatal = exhausted && !failure.is_some_and(|failure| failure.survived);
    let mut remedies = (limit.remedies)(evidence);
    remedies.sort_by_key(|remedy| remedy.who);
    Finding {
        cause,
        severity: if fatal {
            Severity::Error
        } else {
            Severity::Warning
        },
        confidence: case.confidence,
        summary,
        evidence: notes,
        remedies,
        decide: possible.then(|| (limit.decide)(evidence)),
    }
}
