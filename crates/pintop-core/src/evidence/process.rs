//! What belongs to one process, and to the cgroups that it is in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    fabric::Traffic,
    object::PerObject,
    origin::Origin,
    rlimit::{ReadFrom, Rlimit},
};
use crate::{
    figure::{Figure, Gauge, is_default},
    platform::Platform,
    remedy::Inherited,
    stack_id::Stack,
    units::{Bytes, Pid},
};

/// Variables and their values.
pub type Environment = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileSetting {
    pub file: String,
    pub value: String,
}

/// How many regions of 1 MiB or more were found in each kind of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LargeRegions {
    pub on_host: u64,
    pub on_gpu: u64,
}

/// CAP_IPC_LOCK, which lifts the memlock limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IpcLock {
    Absent,
    Held,
    /// Held only inside a user namespace, where the kernel ignores it for this.
    Void,
}

/// The tightest rdma cgroup over a process, for one device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RdmaCgroup {
    pub device: String,
    /// The cgroup's directory.
    pub path: String,
    pub objects: Gauge,
    pub handles: Gauge,
}

/// The tightest memory cgroup over a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MemoryCgroup {
    /// The cgroup's directory.
    pub path: String,
    /// Use without the page cache, which the kernel takes back before it kills.
    pub memory: Gauge<Bytes>,
    /// The most that was ever charged, page cache included.
    pub peak: Option<Bytes>,
    /// OOM kills in it around the time of a death.
    pub oom_kills: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Process {
    pub pid: Option<Pid>,
    pub rank: Option<u32>,
    pub command: Option<String>,
    /// VmPin: a charge for each registration, not an amount of physical memory.
    pub pinned: Option<Figure<Bytes>>,
    /// VmLck.
    pub locked: Option<Bytes>,
    pub resident: Option<Bytes>,
    /// The part of `pinned` that traced regions account for.
    pub traced: Option<Figure<Bytes>>,
    pub memlock: Option<Rlimit<Bytes>>,
    pub memlock_origin: Option<Origin>,
    pub ipc_lock: Option<IpcLock>,
    pub mappings: Option<Figure>,
    pub descriptors: Option<Figure>,
    pub nofile: Option<Rlimit>,
    /// Over all devices.
    pub objects: PerObject<Option<Figure>>,
    /// `None` where cgroups could not be read; a device with no limit has no entry.
    pub rdma_cgroups: Option<Vec<RdmaCgroup>>,
    pub memory_cgroup: Option<MemoryCgroup>,
    /// The communication libraries that it uses, the busiest first.
    pub stacks: Vec<Stack>,
    /// The MPI library that it has loaded, such as `Open MPI 4.1.4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mpi: Option<String>,
    /// Those in force: from its environment, or else from a file.
    pub settings: Environment,
    /// What NCCL's configuration files set.
    #[serde(skip_serializing_if = "is_default")]
    pub file_settings: BTreeMap<String, FileSetting>,
    #[serde(skip_serializing_if = "is_default")]
    pub platform: Platform,
    /// `None` unless it was traced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    /// `None` unless it was traced, and registered some memory twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<super::reuse::Reuse>,
    /// `None` unless it was traced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling: Option<super::cpus::Scheduling>,
    /// Where its large regions are; `None` unless it uses NCCL, and some were looked up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub large_regions: Option<LargeRegions>,
}

impl Process {
    /// If it is known; the inner `None` is no limit.
    pub(crate) fn hard_limit(&self, limit: Inherited) -> Option<Option<u64>> {
        match limit {
            Inherited::Memlock => Some(self.memlock?.hard?.finite().map(|bytes| bytes.0)),
            Inherited::Nofile => Some(self.nofile?.hard?.finite()),
        }
    }

    /// Whether it is a rank, or a daemon that starts them. Any other may have only a shell's
    /// limits.
    pub fn is_of_a_launcher(&self) -> bool {
        self.rank.is_some()
            || self
                .memlock
                .is_some_and(|limit| limit.read_from == ReadFrom::Daemon)
    }

    /// `rank 3`, `pid 4242`, or `a rank`
    pub fn name(&self) -> String {
        match (self.rank, self.pid) {
            (Some(rank), _) => format!("rank {rank}"),
            (None, Some(pid)) => format!("pid {pid}"),
            (None, None) => "a rank".into(),
        }
    }
}
