//! The job that a process belongs to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
