//! A call that failed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    errno::Errno,
    frame::Frame,
    memory::Memory,
    object::Object,
    status::{Completion, FirmwareRefusal},
};
use crate::{
    figure::is_default,
    units::{Address, Bytes, Pid, count, duration},
};

/// What a call was asked to make, which says what limits it could have met.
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
pub enum CallKind {
    Region,
    /// Pinned memory with no region of its own: a DEVX umem.
    Umem,
    QueuePair,
    CompletionQueue,
    SharedQueue,
    Context,
    /// A protection domain, address handle or other small kernel object.
    Handle,
    /// Several queues and buffers at once, as in `fi_endpoint`.
    Endpoint,
    Descriptor,
    SharedMemory,
    Mapping,
    /// A doorbell page (UAR).
    DoorbellPage,
    /// A path to a peer: `ibv_modify_qp`, `ibv_create_ah`, or a call of rdma_cm.
    Connection,
    /// No call failed: a transfer did, and its completion said so.
    Transfer,
    /// The list of devices.
    DeviceList,
    /// A TCP connection.
    Socket,
    #[default]
    Other,
}

impl Object {
    pub fn made_by(self) -> CallKind {
        [
            CallKind::Region,
            CallKind::QueuePair,
            CallKind::CompletionQueue,
            CallKind::SharedQueue,
            CallKind::Context,
        ][self as usize]
    }
}

impl CallKind {
    pub const QUEUES: &[Self] = &[Self::QueuePair, Self::CompletionQueue, Self::SharedQueue];

    pub fn object(self) -> Option<Object> {
        Object::ALL
            .into_iter()
            .find(|object| object.made_by() == self)
    }

    pub fn is_queue(self) -> bool {
        Self::QUEUES.contains(&self)
    }

    /// Whether it is a kernel RDMA object of any kind.
    pub fn is_rdma(self) -> bool {
        !matches!(
            self,
            Self::Descriptor
                | Self::SharedMemory
                | Self::Mapping
                | Self::Connection
                | Self::Transfer
                | Self::DeviceList
                | Self::Socket
                | Self::Other
        )
    }
}

/// The arguments of a call, as far as they are known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Request {
    pub address: Option<Address>,
    pub length: Option<Bytes>,
    /// `IBV_ACCESS_*` bits.
    pub access: Option<u32>,
    pub dmabuf: bool,
    pub memory: Option<Memory>,
    /// Entries of a CQ, or work requests of an SRQ or of a QP's larger queue.
    pub depth: Option<u64>,
    pub sge: Option<u64>,
    pub inline: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
    /// It was for a transport with no queue pair for each peer: UD or DC.
    #[serde(skip_serializing_if = "is_default")]
    pub connectionless: bool,
}

/// The way to a peer that a call asked for, or that a transfer took.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Path {
    pub port: Option<u32>,
    pub gid_index: Option<u32>,
    pub local_gid: Option<String>,
    /// The peer's GID, or the IP address that rdma_cm was given.
    pub remote_gid: Option<String>,
    pub remote_lid: Option<u32>,
    pub mtu: Option<u32>,
}

impl Request {
    pub const LOCAL_WRITE: u32 = 1;
    /// Remote write and remote atomic, which both need local write.
    pub const REMOTE_CHANGE: u32 = 2 | 8;
    pub const ON_DEMAND: u32 = 1 << 6;

    /// Whether the range would be pinned and charged to memlock.
    pub fn is_charged(&self) -> bool {
        !self.dmabuf
            && self
                .access
                .is_none_or(|access| access & Self::ON_DEMAND == 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Failure {
    /// The name that users know, such as `ibv_reg_mr`.
    pub call: String,
    pub makes: CallKind,
    pub errno: Option<Errno>,
    pub request: Request,
    pub host: Option<String>,
    pub rank: Option<u32>,
    pub pid: Option<Pid>,
    /// Seconds since 1970.
    pub time: Option<f64>,
    /// Seconds since the process started.
    pub after: Option<f64>,
    /// Innermost first.
    pub stack: Vec<Frame>,
    /// Further calls of the process that failed in the same way.
    pub repeats: u64,
    /// The process is known to have carried on.
    pub survived: bool,
    /// Other processes of the node failed at the same instant, as when they share what ran out.
    pub with_neighbours: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firmware: Option<FirmwareRefusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion: Option<Completion>,
}

impl Failure {
    /// Whether its errno is one of these, or unknown.
    pub fn gave(&self, errnos: &[Errno]) -> bool {
        self.errno.is_none_or(|errno| errnos.contains(&errno))
    }
}

/// `ibv_reg_mr of 128 KiB failed in rank 3 after 44m 51s: Cannot allocate memory`
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.call)?;
        match (self.request.length, self.request.depth) {
            (Some(length), _) => write!(f, " of {length}")?,
            (None, Some(depth)) => write!(f, " of depth {}", count(depth))?,
            (None, None) => {}
        }
        f.write_str(" failed")?;
        match (self.rank, self.pid) {
            (Some(rank), _) => write!(f, " in rank {rank}")?,
            (None, Some(pid)) => write!(f, " in pid {pid}")?,
            (None, None) => {}
        }
        if let Some(after) = self.after {
            write!(f, " after {}", duration(after))?;
        }
        if let Some(errno) = self.errno {
            write!(f, ": {errno}")?;
        }
        if self.repeats > 0 {
            write!(f, " ({} times)", count(self.repeats.saturating_add(1)))?;
        }
        Ok(())
    }
}

/// The first real error of a job, as scripts get it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FirstFailure {
    pub call: String,
    pub errno: Option<Errno>,
    pub host: Option<String>,
    pub rank: Option<u32>,
    pub pid: Option<Pid>,
    /// Seconds since 1970.
    pub time: Option<f64>,
    pub survived: bool,
}

impl From<&Failure> for FirstFailure {
    fn from(failure: &Failure) -> Self {
        let Failure {
            errno,
            rank,
            pid,
            time,
            survived,
            ..
        } = *failure;
        Self {
            call: failure.call.clone(),
            host: failure.host.clone(),
            errno,
            rank,
            pid,
            time,
            survived,
        }
    }
}
