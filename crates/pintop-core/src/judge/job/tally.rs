//! The findings of many ranks, as one for each cause.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    answer::JobFinding,
    order::{MOST_RANGES, rank_list},
};
use crate::{
    cause::Cause,
    finding::{Confidence, Finding, RuledOut, Severity},
    text::host_list,
    units::Pid,
};

/// A process that a finding applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub host: String,
    pub rank: Option<u32>,
    pub pid: Option<Pid>,
    /// The place of its rank's trouble, if this finding is void should that prove to be an echo.
    pub void_with: Option<usize>,
}

/// Orders findings of equal severity and confidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    microseconds: u64,
    /// The judge's order holds among the findings of one event.
    place: usize,
}

impl Moment {
    pub fn new(seconds: f64, place: usize) -> Self {
        let microseconds = (seconds * 1e6) as u64;
        Self {
            microseconds,
            place,
        }
    }
}

/// The earliest of some findings, and everybody that they apply to.
pub struct Tally {
    pub finding: Finding,
    pub ruled_out: Vec<RuledOut>,
    pub moment: Moment,
    pub members: Vec<Member>,
    /// Whose `finding` is.
    pub speaker: Member,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    cause: Cause,
    severity: Severity,
    confidence: Confidence,
    may_be_void: bool,
}

/// Keeps one finding of each kind, so that memory hardly grows with the job.
#[derive(Default)]
pub struct Tallies(BTreeMap<Key, Tally>);

impl Tallies {
    pub fn add(&mut self, finding: &Finding, ruled_out: &[RuledOut], moment: Moment, of: Member) {
        let key = Key {
            cause: finding.cause,
            severity: finding.severity,
            confidence: finding.confidence,
            may_be_void: of.void_with.is_some(),
        };
        let new = |members| Tally {
            finding: finding.clone(),
            ruled_out: ruled_out.to_vec(),
            moment,
            members,
            speaker: of.clone(),
        };
        let tally = self.0.entry(key).or_insert_with(|| new(Vec::new()));
        if moment < tally.moment {
            *tally = new(std::mem::take(&mut tally.members));
        }
        tally.members.push(of);
    }

    /// One for each cause, the best first, without the members that `is_void`.
    pub fn ranked(self, is_void: impl Fn(Cause, &Member) -> bool) -> Vec<Tally> {
        let mut all: Vec<Tally> = self.0.into_values().collect();
        all.retain(|tally| !is_void(tally.finding.cause, &tally.speaker));
        all.sort_by_key(|it| {
            let grade = (it.finding.severity, it.finding.confidence);
            (Reverse(grade), it.moment)
        });
        let mut ranked: Vec<Tally> = Vec::new();
        for mut tally in all {
            let cause = tally.finding.cause;
            tally.members.retain(|member| !is_void(cause, member));
            match ranked.iter_mut().find(|best| best.finding.cause == cause) {
                Some(best) if best.finding.severity == tally.finding.severity => {
                    best.members.append(&mut tally.members);
                }
                Some(_) => {}
                None => ranked.push(tally),
            }
        }
        ranked
    }
}

impl Tally {
    pub fn into_finding(self) -> JobFinding {
        JobFinding::of(self.finding, self.members)
    }
}

impl JobFinding {
    pub(super) fn of(finding: Finding, members: impl IntoIterator<Item = Member>) -> Self {
        let process = |member| Member {
            void_with: None,
            ..member
        };
        let members: BTreeSet<Member> = members.into_iter().map(process).collect();
        Self {
            finding,
            processes: members.len() as u64,
            ranks: rank_list(members.iter().map(|member| member.rank)),
            hosts: host_list(members.iter().map(|it| it.host.as_str()), MOST_RANGES),
        }
    }
}
