//! The findings of many ranks, as one for each cause.

use std::{
    collections::{BTreeSet, HashSet},
    mem::{Discriminant, discriminant},
};

use super::{answer::JobFinding, trouble::TroubleLikeness};
use crate::{
    cause::Cause,
    evidence::RankId,
    finding::{Confidence, Finding, Part, RuledOut, Severity},
    judge::{
        group::{Group, Groups},
        order::{Moment, Standing, rank},
    },
    units::Pid,
};

/// A process that a finding applies to.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: RankId,
    pub pid: Option<Pid>,
    /// Its rank's trouble and the index of that, if the finding falls should that be an echo.
    pub trouble: Option<(usize, TroubleLikeness)>,
}

/// One process's finding.
pub struct Example {
    pub finding: Finding,
    pub ruled_out: Vec<RuledOut>,
    member: Member,
}

pub type Merged = Group<Example, Member>;

/// Whether a finding stands is known only once all ranks are in. The key has all that this depends
/// on, so a group never falls because of its example while another member stands.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    cause: Cause,
    severity: Severity,
    confidence: Confidence,
    part: Discriminant<Part>,
    host: String,
    trouble: Option<TroubleLikeness>,
}

#[derive(Default)]
pub struct RanksFindings(Groups<Key, Example, Member>);

impl RanksFindings {
    pub fn add(&mut self, finding: &Finding, ruled_out: &[RuledOut], moment: Moment, of: Member) {
        let key = Key {
            cause: finding.cause,
            severity: finding.severity,
            confidence: finding.confidence,
            part: discriminant(&finding.subject.part),
            host: of.id.host.clone(),
            trouble: of.trouble.map(|(_, likeness)| likeness),
        };
        let best = Example {
            finding: finding.clone(),
            ruled_out: ruled_out.to_vec(),
            member: of.clone(),
        };
        self.0.add(
            key,
            Group {
                best,
                standing: Standing::of(finding, moment),
                members: vec![of],
            },
        );
    }

    /// One for each cause, the best first, with only the members for which it `stands`.
    pub fn merged(self, stands: impl Fn(&Finding, &Member) -> bool) -> Vec<Merged> {
        let mut by_cause = Groups::default();
        for mut group in self.0.into_vec() {
            let finding = &group.best.finding;
            if stands(finding, &group.best.member) {
                group.members.retain(|member| stands(finding, member));
                by_cause.add((finding.cause, finding.severity), group);
            }
        }
        let mut merged = by_cause.into_vec();
        merged.sort_by_key(|it| it.best.finding.cause);
        rank(&mut merged, |it| it.standing);
        // A warning adds nothing to an error of the same cause.
        let mut said = HashSet::new();
        merged.retain(|it| said.insert(it.best.finding.cause));
        merged
    }
}

impl JobFinding {
    pub(super) fn of(finding: Finding, processes: BTreeSet<(RankId, Option<Pid>)>) -> Self {
        let (ranks, hosts) = RankId::lists(processes.iter().map(|(id, _)| id));
        Self {
            finding,
            processes: processes.len() as u64,
            ranks,
            hosts,
        }
    }
}
