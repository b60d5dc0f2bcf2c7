//! Judges the evidence about one process.

use std::{borrow::Cow, cmp::Reverse};

use super::{candidate::Candidate, order::rank, question::Question, signs};
use crate::{
    cause::Cause,
    evidence::{Evidence, Sign, Source, Strength},
    finding::{Confidence, Diagnosis, Fact, RuledOut, Usage},
    rules::{Class, Held, Support, Verdict},
};

/// How near each limit is, for the limits of which anything is known.
pub fn usage(evidence: &Evidence) -> Vec<Usage> {
    let read = |&cause: &Cause| {
        let reading = (cause.rule().usage)(evidence)?;
        Some(Usage { cause, reading })
    };
    Cause::ALL.iter().filter_map(read).collect()
}

impl Question for &Evidence {
    type Answer = Diagnosis;

    fn answer(self) -> Diagnosis {
        Weighed::new(self).diagnosis(&[])
    }
}

/// Every rule's verdict on one process, before any finding is made.
pub struct Weighed<'a> {
    /// With the rules' estimates.
    pub evidence: Cow<'a, Evidence>,
    /// Best first.
    pub candidates: Vec<Candidate>,
    ruled_out: Vec<RuledOut>,
}

impl<'a> Weighed<'a> {
    pub fn new(evidence: &'a Evidence) -> Self {
        let mut evidence = Cow::Borrowed(evidence);
        for cause in Cause::ALL {
            if let Some(fuller) = (cause.rule().with_estimates)(&evidence) {
                evidence = Cow::Owned(fuller);
            }
        }
        let (mut candidates, mut ruled_out) = (Vec::new(), Vec::new());
        for &cause in Cause::ALL {
            let mut its_signs: Vec<&Sign> = evidence
                .signs
                .iter()
                .filter(|it| it.cause == cause)
                .collect();
            its_signs.sort_by_key(|sign| Reverse(sign.strength));
            let hints = its_signs
                .iter()
                .filter(|it| it.strength >= Strength::Hints)
                .count() as i32;
            match its_signs
                .into_iter()
                .fold(cause.rule().verdict(&evidence), signs::weigh)
            {
                Verdict::RuledOut(reason) => ruled_out.push(RuledOut { cause, reason }),
                verdict => candidates
                    .extend(Candidate::new(cause, verdict).map(|it| Candidate { hints, ..it })),
            }
        }
        if matches!(evidence.source, Source::Job | Source::Log) {
            by_elimination(&mut candidates, &evidence);
            drop_echoes(&mut candidates);
            rank(&mut candidates, Candidate::standing);
            settle_rivals(&mut candidates);
        } else {
            rank(&mut candidates, Candidate::standing);
        }
        Self {
            evidence,
            candidates,
            ruled_out,
        }
    }

    pub fn diagnosis(self, about_the_call: &[Fact]) -> Diagnosis {
        let is_candidate = |cause| self.candidates.iter().any(|it| it.cause == cause);
        let sums = self.evidence.modelled.sums.iter();
        let others = sums.filter(|(cause, _)| !is_candidate(*cause));
        let finding = |it: Candidate| it.draft(&self.evidence, about_the_call).finish();
        Diagnosis {
            other_facts: others.map(|(_, sum)| Fact::Remark(sum.clone())).collect(),
            findings: self.candidates.into_iter().map(finding).collect(),
            ruled_out: self.ruled_out,
        }
    }
}

/// Firmware has quotas that nothing reports. If it may have refused a traced call, and something
/// speaks against each limit of the host that gives the same errno, its table is the likely cause.
fn by_elimination(candidates: &mut [Candidate], evidence: &Evidence) {
    let has_quotas = evidence
        .driver()
        .is_some_and(|driver| driver.firmware_has_quotas);
    if !has_quotas || evidence.process.traced.is_none() {
        return;
    }
    let is_table = |it: &Candidate| matches!(it.cause.rule().held, Held::Shared(_));
    let mut left = (candidates.iter_mut())
        .filter(|it| it.fails && (is_table(it) || it.case.support != Support::Against));
    if let (Some(only), None) = (left.next(), left.next())
        && is_table(only)
        && only.case.confidence == Confidence::Possible
    {
        only.case.confidence = Confidence::Likely;
        let clause =
            "the host's limits all have room, and firmware may refuse below the advertised size";
        only.case.facts.push(Fact::Means(clause.into()));
    }
}

/// An echo adds nothing to a cause that is known.
fn drop_echoes(candidates: &mut Vec<Candidate>) {
    let is_echo = |it: &Candidate| it.cause.rule().class == Class::Echo;
    if candidates.iter().any(|it| it.is_known() && !is_echo(it)) {
        candidates.retain(|it| !is_echo(it));
    }
}

/// One failure has one cause. A confirmed one ends the guessing, and two that are `likely` with as
/// many clues are only `possible`, since neither fits clearly better. `candidates` are best first.
fn settle_rivals(candidates: &mut Vec<Candidate>) {
    let Some(best) = candidates.first().filter(|best| best.fails) else {
        return;
    };
    if best.case.confidence == Confidence::Confirmed {
        candidates.retain(|it| !it.fails || it.case.confidence == Confidence::Confirmed);
        return;
    }
    let is_tied =
        (candidates.get(1)).is_some_and(|next| next.is_known() && next.clues() == best.clues());
    let rivals = candidates.iter_mut().skip(usize::from(!is_tied));
    for rival in rivals.filter(|rival| rival.fails) {
        rival.case.confidence = Confidence::Possible;
    }
}
