//! What a rule gets and gives when a whole job is judged.

use std::collections::{BTreeMap, BTreeSet};

use crate::evidence::{Ending, PortActivity, RankId, State};
use crate::finding::Draft;

/// What the records of all ranks show side by side.
pub struct WholeJob<'a> {
    /// There is a record of every rank.
    pub has_all_ranks: bool,
    pub first_to_fail: Option<FailedRank<'a>>,
    /// No rank on another node failed so soon after it that their clocks cannot tell.
    pub is_first_certain: bool,
    /// The ranks that failed after it with errors, but with no cause of their own.
    pub followers: Vec<FailedRank<'a>>,
    /// The hosts on which some process reached a peer through RDMA.
    pub rdma_hosts: &'a BTreeSet<String>,
    /// What each host's ports counted.
    pub port_activity: Vec<(&'a str, &'a PortActivity)>,
    /// The ranks that connected with each MTU.
    pub mtus: &'a BTreeMap<u32, Vec<RankId>>,
    /// Some process used several MTUs, so its library agrees on one with each peer.
    pub negotiates_mtus: bool,
}

#[derive(Clone, Copy)]
pub struct FailedRank<'a> {
    pub id: &'a RankId,
    /// Seconds since 1970.
    pub began: f64,
    pub ending: Option<Ending>,
    /// What failed was reaching a peer.
    pub lost_a_peer: bool,
}

/// What the ranks' own findings come to.
#[derive(Clone, Copy)]
pub struct JobOutcome {
    pub state: State,
    /// One of them is an error that is likely or confirmed, and no echo.
    pub is_explained: bool,
}

/// A finding about these ranks together.
pub struct RanksDraft {
    pub draft: Draft,
    pub ranks: Vec<RankId>,
}
