//! What several looks at the ranks of one node showed. Times are seconds since 1970.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use crate::{figure::is_default, platform::Platform, units::Pid};

/// The ranks of one launch on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeLook {
    pub host: String,
    /// The same on all nodes of a launch, and different for the user's other launches.
    pub launch: String,
    /// The program's name.
    pub command: String,
    /// The scheduler's id of the job.
    pub job: Option<String>,
    /// How many ranks the launcher says there are, in all and on this node.
    pub ranks: Option<u32>,
    pub local_ranks: Option<u32>,
    pub platform: Platform,
    /// When this was put together, and the time from the first look to the last.
    pub taken: f64,
    pub seconds: f64,
    pub stays: Vec<Stay>,
    /// What would allow a look at the ranks that could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// It is read only while some rank stands still.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<NetworkLook>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nccl: Option<NcclLook>,
}

impl NodeLook {
    /// Whether that is the job's first or last rank. What one node is enough for falls to theirs.
    pub fn is_an_end_rank(&self, rank: Option<u32>) -> bool {
        rank.is_none_or(|it| it == 0 || it.checked_add(1) == self.ranks)
    }

    /// For nodes that have looked at the same time, whose clocks need not agree.
    pub fn end_at_zero(&mut self) {
        let end = self.stays.iter().map(|it| it.until).fold(0.0, f64::max);
        for stay in &mut self.stays {
            (stay.since, stay.until) = (stay.since - end, stay.until - end);
        }
    }
}

/// Ranks that did the same in the same place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Stay {
    pub state: RankState,
    pub place: Place,
    /// The kernel's function in which they sleep, or why they could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// It is certain that their call did not return between the looks.
    #[serde(skip_serializing_if = "is_default")]
    pub is_one_call: bool,
    /// The first and the last look that found all of them in this state.
    pub since: f64,
    pub until: f64,
    pub processes: Vec<RankProcess>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RankProcess {
    pub rank: Option<u32>,
    pub pid: Pid,
}

/// What a rank did. Those that are likeliest to hold up the others come first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum RankState {
    /// It has ended, or never started.
    Missing,
    /// By a signal or a debugger.
    Stopped,
    /// It slept in one place outside the communication library, and did no work.
    Asleep,
    /// It ran in one place, and its registers and variables kept repeating.
    Spinning,
    /// It computed, or read or wrote, and was not seen to communicate.
    Working,
    /// No look could tell where it is.
    #[default]
    Unknown,
    /// It stayed in one call that waits for other ranks or for a GPU.
    Waiting,
    /// It went in and out of such calls.
    Moving,
    /// It runs on a node that was not looked at.
    Unseen,
}

impl RankState {
    /// Whether it makes no progress, for a reason other than its peers.
    pub fn is_halted(self) -> bool {
        self <= Self::Spinning
    }
}

/// What matters of a rank's call stack.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct Place {
    /// The user's own frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own: Option<Frame>,
    /// What that called, such as `MPI_Allreduce` or `read`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
}

/// What a call waits for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// For all ranks to make the same call.
    Collective,
    /// For a message or a request.
    Peer,
    /// For nothing, but a program that waits calls it over and over.
    Poll,
    /// For other ranks, in a call that can take long by itself: start-up, or file I/O.
    Slow,
    /// For a GPU, which may be computing or may be in a collective.
    Gpu,
    /// It is inside a communication library, in a call that pintop does not know.
    Other,
}

/// How a rank that is still there has left its program.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    /// Python is shutting down, which it does alike after an exception and after the last line.
    Script,
    Exit,
    /// By `abort`, as after a C++ exception that nothing caught.
    Abort,
}

/// What changed between two readings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NetworkLook {
    pub seconds: f64,
    /// The ranks moved data: through their QPs, shared memory or descriptors.
    pub has_moved: bool,
    /// There was traffic that may have been theirs, or they use a device that cannot be read.
    pub may_have_moved: bool,
    /// The ports of the devices that they have open.
    pub ports: Vec<PortLook>,
    /// Their connected QPs that received nothing, as they were at the first reading.
    pub queues: Vec<QueueLook>,
    /// The addresses to which a waiting rank kept resending over TCP.
    pub unanswered: Vec<String>,
}

/// The counts are of all users of the port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PortLook {
    pub device: String,
    pub port: u32,
    pub state: String,
    /// A rank has a QP on it.
    pub is_used: bool,
    /// Packets.
    pub sent: Option<u64>,
    pub received: Option<u64>,
    /// How often it sent again, or gave up, for want of an answer.
    pub retries: Option<u64>,
    /// How often a peer answered that it had no buffer ready.
    pub not_ready: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueLook {
    pub number: u32,
    /// The number of the QP at the other end.
    pub peer: u32,
    /// The sequence numbers of the next packet that it will send, and that it expects.
    pub sends: u32,
    pub expects: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub has_failed: bool,
}

/// What NCCL's RAS said of the whole job, when asked twice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NcclLook {
    /// Some rank launched a collective in between.
    pub has_moved: bool,
    /// For each communicator whose ranks differ: which have launched how many collectives.
    pub unequal: Vec<Vec<Launched>>,
    /// The ranks that did not answer it.
    pub silent: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Launched {
    /// The job's numbers for them.
    pub ranks: Vec<u32>,
    /// By the operation's name, such as `AllReduce`.
    pub counts: BTreeMap<String, u64>,
}
