//! The job that a process belongs to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{host_list, ranges};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobSize {
    pub nodes: Option<u64>,
    /// Ranks on each node.
    pub ppn: Option<u64>,
    pub ranks: Option<u64>,
    /// `ranks` is only the highest rank that was seen, plus one.
    pub at_least: bool,
}

impl JobSize {
    /// `None` if that is unknown.
    pub fn spans_hosts(self) -> Option<bool> {
        let by_ranks = self.ranks.zip(self.ppn).map(|(ranks, ppn)| ranks > ppn);
        self.nodes.map(|nodes| nodes > 1).or(by_ranks)
    }
}

/// The least alarming first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Finished,
    /// Its ranks are gone, and nobody saw their exit statuses.
    Ended,
    /// Some rank's record stopped early, and nothing tells what became of that rank.
    Unknown,
    /// Some rank has no exit on record: it still runs, or has been killed in the last minutes.
    Open,
    /// Cancelled, or told to end in another way.
    EndedFromOutside,
    Failed,
}

impl State {
    pub fn went_wrong(self) -> bool {
        matches!(self, Self::Failed | Self::EndedFromOutside)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RankId {
    pub host: String,
    pub rank: Option<u32>,
}

/// A list of ranks or hosts is abridged after this many ranges.
const MOST_RANGES: usize = 12;

impl RankId {
    /// Their numbers and their hosts, such as `0-3,7` and `node[01-02]`.
    pub fn lists<'a>(ids: impl Iterator<Item = &'a Self> + Clone) -> (String, String) {
        let numbers = ids.clone().filter_map(|id| id.rank).map(u64::from);
        let hosts = ids.map(|id| id.host.as_str());
        (
            ranges(numbers, 0, MOST_RANGES),
            host_list(hosts, MOST_RANGES),
        )
    }
}
