//! Who waits for whom, by the lines that libraries print when a collective stalls.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cause::Cause,
    evidence::{Evidence, Sign, Strength},
    log::{Log, Printed, Wait},
    stacks::message::{Fact, Role, Stall, Symptom},
    text::ranges,
};

const MOST_RANGES: usize = 6;

pub type Ranks = BTreeSet<u32>;

/// One kind of line, with all the ranks that printed it.
pub struct Report<'a> {
    pub printed: &'a Printed,
    pub stall: Stall,
    pub wait: &'a Wait,
    pub speakers: Ranks,
    /// The group that its lines or their neighbours name.
    group: Option<&'a str>,
}

pub struct Stalls<'a> {
    log: &'a Log,
    reports: Vec<Report<'a>>,
}

/// `rank 3`, `ranks 0-2,5`
pub fn named(ranks: &Ranks) -> String {
    let list = ranges(ranks.iter().map(|it| u64::from(*it)), 0, MOST_RANGES);
    match ranks.len() {
        1 => format!("rank {list}"),
        _ => format!("ranks {list}"),
    }
}

impl<'a> Stalls<'a> {
    /// `None` if the log has no stall, or a known error that explains it: when one rank fails, the others
    /// time out.
    pub fn of(log: &'a Log, evidence: &Evidence) -> Option<Self> {
        let report = |printed: &'a Printed| {
            let (Role::Wait(stall), Some(wait)) = (printed.role(), printed.first.wait.as_deref())
            else {
                return None;
            };
            let speakers = printed.speakers.iter().filter_map(|it| it.rank).collect();
            let group = wait.group.as_deref();
            (printed.symptom()).map(|_| Report {
                printed,
                stall,
                wait,
                speakers,
                group,
            })
        };
        let mut reports: Vec<Report> = log.messages.iter().filter_map(report).collect();
        let start = reports.first()?.printed.first.place;
        let ends_a_rank = |it: &Printed| {
            let is_an_end = it.fault().is_some()
                || matches!(it.symptom(), Some(Symptom::Crash | Symptom::PeerLeft));
            is_an_end && it.first.place < start
        };
        let explains = |sign: &Sign| {
            !sign.advisory
                && sign.strength >= Strength::Suggests
                && !STALL_CAUSES.contains(&sign.cause)
        };
        let has_failed = log.first_failure().is_some_and(|it| !it.first.survived);
        if has_failed || log.messages.iter().any(ends_a_rank) || evidence.signs.iter().any(explains)
        {
            return None;
        }
        place_in_groups(&mut reports);
        Some(Self { log, reports })
    }

    pub fn first(&self) -> &Report<'a> {
        &self.reports[0]
    }

    pub fn all(&self, stall: Stall) -> impl Iterator<Item = &Report<'a>> {
        self.reports.iter().filter(move |it| it.stall == stall)
    }

    /// The reports whose sequence numbers can be compared, since they are of one group.
    pub fn by_group(&self) -> Vec<Vec<&Report<'a>>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for report in self.reports.iter().filter(|it| it.wait.sequence.is_some()) {
            groups.entry(report.group).or_default().push(report);
        }
        groups.remove(&None);
        groups.into_values().collect()
    }

    /// How many ranks the job has, if the log says so.
    pub fn size(&self) -> Option<u32> {
        let job = self.log.evidence.job;
        let stated = self
            .log
            .stating(Fact::Ranks)
            .filter_map(|it| it.first.value.parse().ok());
        let size = (stated.max()).or_else(|| job.ranks.filter(|_| !job.at_least)?.try_into().ok());
        // A launcher's count may be of tasks that each start several ranks.
        let mut seen = self
            .reports
            .iter()
            .flat_map(|it| it.speakers.iter().chain(&it.wait.ranks));
        size.filter(|size| seen.all(|rank| rank < size))
    }

    pub fn sign(&self, cause: Cause, strength: Strength, meaning: String, report: &Report) -> Sign {
        Sign {
            cause,
            strength,
            meaning,
            quote: Some(self.log.quote(report.printed).to_string()),
            advisory: false,
        }
    }
}

const STALL_CAUSES: [Cause; 2] = [Cause::RankBehind, Cause::CollectiveMismatch];

/// PyTorch names the group only in the line after a timeout. Where no line does, ranks are taken to
/// be in one group as long as nothing shows that there are others.
fn place_in_groups(reports: &mut [Report]) {
    let named: Vec<_> = (reports.iter())
        .filter_map(|it| Some((it.group?, it.speakers.clone())))
        .collect();
    let all: BTreeSet<&str> = named.iter().map(|(group, _)| *group).collect();
    for report in reports.iter_mut().filter(|it| it.group.is_none()) {
        let own = named
            .iter()
            .filter(|(_, ranks)| !ranks.is_disjoint(&report.speakers));
        let own: BTreeSet<&str> = own.map(|(group, _)| *group).collect();
        report.group = match (own.len(), all.len()) {
            (1, _) => own.first().copied(),
            (0, 0 | 1) if !report.wait.is_in_a_subgroup => Some(all.first().copied().unwrap_or("")),
            _ => None,
        };
    }
}
