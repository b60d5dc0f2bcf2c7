//! Judges whether a job hangs, by where its ranks were seen.

use schemars::JsonSchema;
use serde::Serialize;

use super::{candidate::Candidate, order::rank, question::Question};
use crate::{
    cause::Cause,
    finding::{Confidence, Draft, Fact, Finding, Note, Part, Severity, Subject},
    hang::{Flow, Group, Looks, Picture},
};

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct HangDiagnosis {
    /// Best first.
    pub findings: Vec<Finding>,
    /// Where the ranks are, the suspects first.
    pub groups: Vec<Group>,
    /// How long all ranks were seen in their states at the same time.
    #[serde(skip)]
    pub seconds: f64,
    /// Data was seen to move between the ranks.
    #[serde(skip)]
    pub has_traffic: bool,
    /// The groups and the network in words. Every finding has them too.
    #[serde(skip)]
    pub notes: Vec<Note>,
}

impl HangDiagnosis {
    pub fn error(&self) -> Option<&Finding> {
        self.findings
            .iter()
            .find(|it| it.severity == Severity::Error)
    }
}

impl Question for &Looks {
    type Answer = HangDiagnosis;

    fn answer(self) -> HangDiagnosis {
        let picture = Picture::of(self);
        let test = |cause: &Cause| Candidate::new(*cause, (cause.rule().hang.test)(&picture));
        let mut candidates: Vec<Candidate> = Cause::ALL.iter().filter_map(test).collect();
        rank(&mut candidates, Candidate::standing);
        // A guess adds nothing to a cause that is known.
        if candidates.first().is_some_and(Candidate::is_known) {
            candidates.truncate(1);
        }
        let notes = picture.notes();
        let finding = |it| finding(it, &picture, &notes);
        let findings = candidates.into_iter().filter_map(finding).collect();
        HangDiagnosis {
            findings,
            seconds: picture.seconds,
            has_traffic: picture.network.flow == Flow::Some
                || picture.nccl.is_some_and(|it| it.has_moved),
            groups: picture.groups,
            notes,
        }
    }
}

fn finding(candidate: Candidate, picture: &Picture, notes: &[Note]) -> Option<Finding> {
    let (severity, cause, case) = (
        candidate.standing().severity,
        candidate.cause,
        candidate.case,
    );
    let (rule, seen) = (&cause.rule().hang, notes.iter().cloned().map(Fact::Remark));
    let draft = Draft {
        cause,
        severity,
        confidence: case.confidence,
        subject: Subject {
            part: Part::Job,
            host: None,
        },
        claim: case.claim?,
        facts: seen.chain(case.facts).collect(),
        remedies: (rule.remedies)(picture),
        decide: (case.confidence == Confidence::Possible).then(|| (rule.decide)(picture)),
    };
    Some(draft.finish())
}
