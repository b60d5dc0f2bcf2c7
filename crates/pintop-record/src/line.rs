//! The lines of a record file, as JSON has them.

use pintop_core::{
    evidence::{Frame, Incident, NodeLook},
    figure::is_default,
    judge::job::Digest,
    units::Pid,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rank::{ProcessRecord, stacks_mut};

/// The version of a file that holds all of a job's ranks on one node.
pub const NODE_VERSION: u32 = 2;

/// The first line of a node's file. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeHeader {
    pub format: String,
    pub version: u32,
    /// The release that wrote it.
    pub pintop: String,
    pub host: String,
    /// The process that wrote it.
    pub collector: Pid,
    pub started: f64,
    pub updated: f64,
    /// How many of the next lines are the headers of ranks.
    pub ranks: usize,
    /// The program of the first rank that may have failed, or else of the first rank.
    pub command: String,
    /// As in its ranks' identities.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array_task: Option<String>,
    /// What the release that wrote it made of it, so that a list of jobs need read no further.
    pub digest: Option<Digest>,
}

/// Every line after the headers has an `incident`, a `process`, a `look`, `points` or `end`. A reader skips a
/// line that has none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Line {
    /// In a node's file, the points of each series in one process's `timeline`. These lines come
    /// last, so that a reader which draws no charts can stop at the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) points: Option<Points>,
    /// In a node's file, which of the ranks' headers this line belongs to, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) of: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) incident: Option<Incident>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) process: Option<ProcessRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) look: Option<NodeLook>,
    /// What belongs in each empty `stack` of this line, in their order: the numbers of its frames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) stacks: Vec<Vec<u32>>,
    /// The frames that no earlier line has. They are numbered from 0, through the whole file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) frames: Vec<Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) end: Option<bool>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Points {
    /// Which of the rank's processes, counted from 0.
    pub process: usize,
    pub series: Vec<Vec<(f64, u64)>>,
}

impl Line {
    /// How a line of points begins, since that field is the first.
    pub(crate) const POINTS_PREFIX: &str = "{\"points\":";

    pub(crate) fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Frame>> {
        stacks_mut(self.incident.as_mut_slice(), self.process.as_mut_slice())
    }
}
