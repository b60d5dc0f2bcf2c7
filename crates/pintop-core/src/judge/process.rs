//! Judges the evidence about one process.

use std::cmp::Reverse;

use super::{question::Question, remedies, scale, signs};
use crate::{
    cause::Cause,
    evidence::{Evidence, Sign, Source},
    finding::{
        Claim, Confidence, Diagnosis, Fact, Finding, Part, RuledOut, Severity, Subject, Usage,
    },
    rules::{Case, Fit, Held, Scope, Verdict, holdings},
};

/// The share of a limit from which it is worth a warning.
const NEAR: f64 = 0.9;

/// How near each limit is, for the limits of which anything is known.
pub fn usage(evidence: &Evidence) -> Vec<Usage> {
    let read = |&cause: &Cause| {
        let reading = (cause.rule().usage)(evidence)?;
        Some(Usage { cause, reading })
    };
    Cause::ALL.iter().filter_map(read).collect()
}

/// A cause that has not been ruled out.
struct Candidate {
    cause: Cause,
    /// False for a mere warning.
    fails: bool,
    case: Case,
}

impl Question for &Evidence {
    type Answer = Diagnosis;

    fn answer(self) -> Diagnosis {
        let evidence = &*scale::with_needs(self);
        let mut diagnosis = Diagnosis::default();
        let mut candidates = Vec::new();
        for &cause in Cause::ALL {
            let (fails, case) = match verdict(cause, evidence) {
                Verdict::Fails(case) => (true, case),
                Verdict::Warns(case) => (false, case),
                Verdict::RuledOut(reason) => {
                    diagnosis.ruled_out.push(RuledOut { cause, reason });
                    continue;
                }
                Verdict::Unknown => continue,
            };
            candidates.push(Candidate { cause, fails, case });
        }
        candidates.sort_by_key(|it| Reverse((it.fails, it.case.strength())));
        if matches!(evidence.source, Source::Job | Source::Log) {
            by_elimination(&mut candidates, evidence);
            settle_rivals(&mut candidates);
        }
        let is_candidate = |cause| candidates.iter().any(|it| it.cause == cause);
        let sums = evidence.modelled.sums.iter();
        diagnosis.other_facts = sums
            .filter(|(cause, _)| !is_candidate(*cause))
            .map(|(_, sum)| Fact::Remark(sum.clone()))
            .collect();
        diagnosis.findings = candidates
            .into_iter()
            .map(|candidate| finding(candidate, evidence))
            .collect();
        diagnosis
    }
}

/// Firmware has quotas that nothing reports. If it may have refused a traced call, and each limit of
/// the host that gives the same errno was measured and has room, its table is the likely cause.
fn by_elimination(candidates: &mut [Candidate], evidence: &Evidence) {
    let has_quotas = evidence
        .driver()
        .is_some_and(|driver| driver.firmware_has_quotas);
    if !has_quotas || evidence.process.traced.is_none() {
        return;
    }
    let is_table = |it: &Candidate| matches!(it.cause.rule().held, Held::Shared(_));
    // Unless it is ruled out, the node's memory is a `Remote` case that nobody measured.
    let is_doubtful = |it: &Candidate| it.cause == Cause::HostOom;
    let mut left = (candidates.iter_mut())
        .filter(|it| it.fails && (is_table(it) || it.case.fit > Fit::Remote || is_doubtful(it)));
    if let (Some(only), None) = (left.next(), left.next())
        && is_table(only)
        && only.case.confidence == Confidence::Possible
    {
        only.case.confidence = Confidence::Likely;
        let clause =
            "the host's limits all have room, and firmware may refuse below the advertised size";
        only.case.facts.push(Fact::Means(clause.into()));
        candidates.sort_by_key(|it| Reverse((it.fails, it.case.strength())));
    }
}

/// One failure has one cause. A confirmed one ends the guessing, and two that are `likely` on equal
/// grounds are only `possible`, since neither fits clearly better. `candidates` are best first.
fn settle_rivals(candidates: &mut Vec<Candidate>) {
    // A dead peer is only ever the echo of a cause, so it gives way to any that is known.
    let is_known = |it: &Candidate| {
        it.fails && it.cause != Cause::PeerDied && it.case.confidence > Confidence::Possible
    };
    if candidates.iter().any(is_known) {
        candidates.retain(|it| it.cause != Cause::PeerDied);
    }
    let Some(best) = candidates.first().filter(|best| best.fails) else {
        return;
    };
    if best.case.confidence == Confidence::Confirmed {
        candidates.retain(|it| !it.fails || it.case.confidence == Confidence::Confirmed);
        return;
    }
    let is_tied = candidates
        .get(1)
        .is_some_and(|next| next.fails && next.case.strength() == best.case.strength());
    let rivals = candidates.iter_mut().skip(usize::from(!is_tied));
    for rival in rivals.filter(|rival| rival.fails) {
        rival.case.confidence = Confidence::Possible;
    }
}

fn verdict(cause: Cause, evidence: &Evidence) -> Verdict {
    let mut its_signs: Vec<&Sign> = (evidence.signs.iter())
        .filter(|sign| sign.cause == cause)
        .collect();
    its_signs.sort_by_key(|sign| Reverse(sign.strength));
    let by_firmware = evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.firmware.is_some());
    let is_of_the_host = !matches!(cause.rule().scope, Scope::Device | Scope::Call);
    let tested = match (cause.rule().test)(evidence) {
        // A command reaches firmware only after the host's limits have let it through.
        Verdict::Fails(case) if by_firmware && is_of_the_host && !case.of_the_ending => {
            Verdict::Unknown
        }
        tested => tested,
    };
    let tested = tested.or_else(|| by_share(cause, evidence));
    its_signs.into_iter().fold(tested, signs::weigh)
}

/// What any limit's gauge says by itself, with no failed call to go on.
fn by_share(cause: Cause, evidence: &Evidence) -> Verdict {
    let rule = cause.rule();
    let Some(reading) = (rule.usage)(evidence) else {
        return Verdict::Unknown;
    };
    let (Some(share @ NEAR..), Some(used)) = (reading.gauge.share(), reading.gauge.used) else {
        return Verdict::Unknown;
    };
    let planned = evidence.source == Source::Plan;
    let case = match (planned, used.proves_at_least()) {
        (true, _) => Case::likely(Fit::Plausible).fact(Fact::Needs(reading)),
        (false, true) => {
            Case::new(Confidence::Confirmed, Fit::Plausible).fact(Fact::Share(reading))
        }
        (false, false) => Case::likely(Fit::Plausible).fact(Fact::Share(reading)),
    };
    // The fuller limit comes first: one level for each fifth of the limit.
    let case = case.shifted(((share - 1.0) * 5.0).floor().min(1000.0) as i32);
    let claim = |wording| Claim::new(wording).with(rule.resource);
    match share {
        // PSM2 takes every context of the card by design.
        ..=1.0 if planned && cause == Cause::HwContexts => Verdict::Unknown,
        1.0.. if planned => case.claim(claim("{subject} would run out of {}")).fails(),
        1.0.. if evidence.source == Source::Check => case.fails(),
        _ if used.value == 0 => Verdict::Unknown,
        _ if planned => case
            .claim(claim("{subject} would be near its limit of {}"))
            .warns(),
        _ => case
            .claim(claim("{subject} is near its limit of {}"))
            .warns(),
    }
}

impl Finding {
    /// Makes it only `possible`.
    pub(super) fn doubt(&mut self, evidence: &Evidence) {
        self.confidence = Confidence::Possible;
        self.decide = Some((self.cause.rule().decide)(evidence));
    }
}

fn finding(Candidate { cause, fails, case }: Candidate, evidence: &Evidence) -> Finding {
    let rule = cause.rule();
    let failure = (evidence.failure.as_ref()).filter(|_| fails && !case.of_the_ending);
    let mut facts = Vec::new();
    if let Some(failure) = failure {
        facts.push(Fact::FailedCall(Box::new(failure.clone())));
        facts.extend(failure.firmware.map(Fact::Firmware));
        facts.extend(failure.completion.map(Fact::Completion));
        if !failure.stack.is_empty() {
            facts.push(Fact::CalledFrom(failure.stack.clone()));
        }
        let device = || evidence.device_name().map(str::to_owned);
        facts.extend((failure.request.path.clone()).map(|path| Fact::Path(device(), path)));
    } else if let Some(ending) = evidence.ending.filter(|_| fails) {
        facts.push(Fact::Ended(Part::process(evidence), ending));
    }
    facts.extend(case.facts);
    facts.extend(holdings::facts(rule.held, evidence));
    let sums = evidence.modelled.sums.iter();
    let sums = sums.filter(|(of, _)| *of == cause);
    facts.extend(sums.map(|(_, sum)| Fact::Remark(sum.clone())));
    let is_fatal = fails && !failure.is_some_and(|failure| failure.survived);
    let ran_out = || {
        Claim::hedged(
            "{subject} ran out of {}",
            "{subject} may have run out of {}",
        )
        .with(rule.resource)
    };
    let part = case.subject.unwrap_or_else(|| (rule.subject)(evidence));
    Finding {
        cause,
        severity: match is_fatal {
            true => Severity::Error,
            false => Severity::Warning,
        },
        confidence: case.confidence,
        subject: Subject::new(part, evidence),
        claim: case.claim.or(rule.claim.clone()).unwrap_or_else(ran_out),
        facts,
        remedies: remedies::offered(cause, evidence),
        decide: (case.confidence == Confidence::Possible).then(|| (rule.decide)(evidence)),
    }
}
