//! Which rank failed first, and which others only followed it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    history::Fate,
    rank::{Event, RankDiagnosis},
};
use crate::{
    cause::Cause,
    evidence::{CallKind, Ending, RankId},
    finding::Confidence,
    rules::FailedRank,
};

/// Seconds by which the clocks of a cluster's nodes may differ, with NTP running.
const CLOCK_SKEW: f64 = 0.05;

/// The rank whose trouble began first.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct FirstToFail {
    pub host: String,
    pub rank: Option<u32>,
    /// Seconds since 1970.
    pub time: f64,
    pub ending: Option<Ending>,
    /// False if a rank on another node failed so soon after it that their clocks cannot tell.
    pub is_certain: bool,
    /// The ranks that ended after it, with no cause of their own.
    pub echoes: Vec<Echo>,
}

/// Ranks that followed the first, and ended in one way.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Echo {
    pub ending: Option<Ending>,
    pub count: u64,
    pub ranks: String,
    pub hosts: String,
}

/// What went wrong in a rank, without its evidence. Times are seconds since 1970.
#[derive(Clone, Debug)]
pub struct Trouble {
    pub id: RankId,
    /// At its first fatal call, or else at its end.
    pub began: f64,
    ended: Option<f64>,
    pub ending: Option<Ending>,
    cause: Option<Cause>,
    kind: Kind,
    had_rdma_peers: bool,
}

/// Whether a trouble follows another depends only on these, and on when it began.
pub type TroubleLikeness = (Kind, Option<Ending>, Option<Cause>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A peer's death could not have caused it.
    Own,
    /// It could not reach a peer.
    Unreachable,
    /// It ended badly with no failed call.
    Died,
    /// Somebody told it to end.
    Stopped,
}

impl Trouble {
    pub fn of(rank: &RankDiagnosis) -> Option<Self> {
        let calls = || rank.events.iter().filter(|it| it.fatal_call().is_some());
        let first_call = calls().map(|event| event.time).min_by(f64::total_cmp);
        let ending = rank.fate.ending();
        if first_call.is_none() && rank.fate.bad_ending().is_none() {
            return None;
        }
        let error = rank.best().and_then(Event::error);
        let known = error.filter(|error| error.confidence > Confidence::Possible);

        let needs_a_peer = calls().filter_map(Event::fatal_call).all(|call| {
            use CallKind::{Connection, Socket, Transfer};
            matches!(call.makes, Connection | Transfer | Socket)
        });
        let kind = match (first_call, ending) {
            (None, Some(ending)) if ending.was_told_to() && known.is_none() => Kind::Stopped,
            _ if known.is_some_and(|error| !error.cause.rule().job.may_be_an_echo) => Kind::Own,
            _ if !needs_a_peer => Kind::Own,
            (None, _) if known.is_none() => Kind::Died,
            _ => Kind::Unreachable,
        };
        let mut traffic = rank.traffic.iter().flatten();
        Some(Self {
            id: rank.id.clone(),
            began: first_call.unwrap_or(rank.updated),
            ended: (!matches!(rank.fate, Fate::Running | Fate::Unknown)).then_some(rank.updated),
            ending,
            cause: known.map(|error| error.cause),
            kind,
            had_rdma_peers: traffic.any(|it| !it.connected.is_empty()),
        })
    }

    pub fn likeness(&self) -> TroubleLikeness {
        (self.kind, self.ending, self.cause)
    }

    pub fn as_failed_rank(&self) -> FailedRank<'_> {
        FailedRank {
            id: &self.id,
            began: self.began,
            ending: self.ending,
            lost_a_peer: self.kind == Kind::Unreachable,
        }
    }

    /// Whether it could turn out to be an echo, once the other ranks are known.
    pub fn may_follow(&self) -> bool {
        self.kind != Kind::Own
    }

    /// Whether it has no cause of its own, and came after `first`, which is another rank.
    pub fn follows(&self, first: &Self) -> bool {
        let shares_the_cause = self.cause.is_some() && self.cause == first.cause;
        match self.kind {
            Kind::Own => false,
            Kind::Unreachable => {
                !shares_the_cause && first.ended.is_some_and(|ended| self.began >= ended)
            }
            // Ranks that die in the same way may all have met the same bug or bad input.
            Kind::Died => first.kind != Kind::Died || self.ending != first.ending,
            Kind::Stopped => true,
        }
    }

    /// Whether the earliest trouble by the nodes' clocks is so even if they differ a little.
    pub fn is_surely_first(&self, all: &[Self]) -> bool {
        !all.iter().any(|other| {
            other.kind != Kind::Stopped
                && other.id.host != self.id.host
                && other.began - self.began < CLOCK_SKEW
        })
    }

    /// Whether a follower had errors of its own, which a user could take for a fault of the
    /// network. Launchers send SIGKILL to a rank that is slow to obey SIGTERM.
    pub fn had_errors(&self) -> bool {
        match self.kind {
            Kind::Unreachable => true,
            Kind::Died => self.had_rdma_peers && self.ending != Some(Ending::KILL),
            Kind::Own | Kind::Stopped => false,
        }
    }
}

/// The index of the first failure that the launcher did not cause.
pub fn first(troubles: &[Trouble]) -> Option<usize> {
    let own = (0..troubles.len()).filter(|it| troubles[*it].kind != Kind::Stopped);
    own.min_by(|a, b| troubles[*a].began.total_cmp(&troubles[*b].began))
}

impl FirstToFail {
    pub(super) fn new(first: &Trouble, all: &[Trouble], followers: &[&Trouble]) -> Self {
        let mut by_ending: BTreeMap<Option<Ending>, Vec<&RankId>> = BTreeMap::new();
        for follower in followers {
            let alike = by_ending.entry(follower.ending).or_default();
            alike.push(&follower.id);
        }
        let echo = |(ending, ids): (_, Vec<&RankId>)| {
            let (ranks, hosts) = RankId::lists(ids.iter().copied());
            Echo {
                ending,
                count: ids.len() as u64,
                ranks,
                hosts,
            }
        };
        Self {
            host: first.id.host.clone(),
            rank: first.id.rank,
            time: first.began,
            ending: first.ending,
            is_certain: first.is_surely_first(all),
            echoes: by_ending.into_iter().map(echo).collect(),
        }
    }
}
