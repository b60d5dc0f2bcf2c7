//! Both ends of a connection must use one MTU.

use std::collections::BTreeSet;

use crate::{
    cause::Cause,
    evidence::{Ending, Evidence, RankId, State},
    finding::{Claim, Confidence, Draft, Fact, Finding, Part, Severity},
    remedy::{Action, Remedy},
    rules::{Case, JobOutcome, RanksDraft, Support, WholeJob},
    text::host_list,
};

/// The smallest and the largest MTU with which ranks connected, if they differ. No call fails then:
/// small messages arrive, and a large one fails or hangs.
#[derive(Clone, Copy)]
pub struct UnequalMtus(u32, u32);

impl UnequalMtus {
    /// `None` also if the first rank to end crashed. After a failed transfer a library exits or
    /// aborts.
    pub fn among<'a>(
        mtus: impl Iterator<Item = &'a u32> + Clone,
        ending: Option<Ending>,
    ) -> Option<Self> {
        let (smallest, largest) = (*mtus.clone().min()?, *mtus.max()?);
        let is_a_crash = |it: Ending| matches!(it, Ending::Signal(_)) && it != Ending::ABORT;
        (smallest < largest && !ending.is_some_and(is_a_crash)).then_some(Self(smallest, largest))
    }

    pub fn claim(self) -> Claim {
        let claim = Claim::new("the job's ranks connected with different MTUs, {} and {}");
        claim.with(self.0.to_string()).with(self.1.to_string())
    }

    pub fn meaning() -> Fact {
        Fact::Means("a message larger than the smaller MTU fails or hangs".into())
    }

    pub fn remedies(self) -> Vec<Remedy> {
        let action = Action::task("use-mtu", "make every rank use the MTU {mtu}");
        one_mtu(action.with("mtu", self.0), self.0)
    }
}

pub fn one_mtu(action: Action, mtu: u32) -> Vec<Remedy> {
    vec![
        Remedy::user(
            action,
            format!("UCX_IB_PATH_MTU={mtu}, MC_MTU={mtu}, or perftest's -m {mtu}"),
        ),
        Remedy::admin(
            Action::task(
                "use-one-mtu-on-fabric",
                "give every port and switch of the fabric the same MTU",
            ),
            "`pintop check` shows each port's",
        ),
    ]
}

pub fn mtus_on_the_node(evidence: &Evidence) -> Option<UnequalMtus> {
    let traffic = evidence
        .process
        .traffic
        .as_ref()
        .filter(|it| !it.mtus.is_empty() && evidence.died_in_silence())?;
    let ending = evidence.ending.filter(|it| !it.was_told_to())?;
    UnequalMtus::among(traffic.mtus_on_the_node.iter(), Some(ending))
}

pub fn unequal(mtus: UnequalMtus) -> Case {
    let case = Case::likely(Support::Neutral)
        .about(Part::Job)
        .of_the_ending();
    case.claim(mtus.claim()).fact(UnequalMtus::meaning())
}

/// One node's view of the MTUs gives way to that of all ranks, unless some rank's record is too old
/// to have its own.
pub fn stands(finding: &Finding, _: &str, job: &WholeJob) -> bool {
    finding.subject.part != Part::Job || job.mtus.len() < 2
}

/// Between nodes, only the ranks' records side by side show that their MTUs differ.
pub fn across_ranks(job: &WholeJob, outcome: JobOutcome) -> Option<RanksDraft> {
    let mtus = UnequalMtus::among(job.mtus.keys(), job.first_to_fail.and_then(|it| it.ending))?;
    let severity = match outcome.state {
        _ if job.negotiates_mtus || outcome.is_explained => return None,
        State::Finished | State::Ended => return None,
        State::Open | State::Unknown => Severity::Warning,
        State::Failed | State::EndedFromOutside => Severity::Error,
    };
    let users = job.mtus.iter().map(|(&bytes, ids)| {
        let (ranks, hosts) = RankId::lists(ids.iter());
        Fact::Mtu {
            bytes,
            ranks,
            hosts,
        }
    });
    // A rank that used both has the smaller port, and took the larger MTU from a peer.
    let with_the_largest: BTreeSet<&RankId> = job.mtus[&mtus.1].iter().collect();
    let with_both = job.mtus[&mtus.0]
        .iter()
        .filter(|it| with_the_largest.contains(it));
    let mut remedies = mtus.remedies();
    if with_both.clone().next().is_some() {
        let avoid = Action::AvoidHosts {
            scheduler: None,
            hosts: Some(host_list(with_both.map(|it| it.host.as_str()), usize::MAX)),
        };
        remedies[0] = Remedy::user(
            avoid,
            "its MTU is the smaller, which NCCL 2.24 to 2.28 cannot agree on",
        );
    }
    let draft = Draft {
        confidence: Confidence::Likely,
        facts: users.chain([UnequalMtus::meaning()]).collect(),
        remedies,
        ..Draft::confirmed(Cause::Addressing, severity, Part::Job, mtus.claim())
    };
    let ranks = job.mtus.values().flatten().cloned().collect();
    Some(RanksDraft { draft, ranks })
}
