//! One node as one process saw it, with the results of the tests that `check` ran there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    all::{Evidence, Source},
    device::Device,
    failure::Failure,
    holders::Holder,
    node::Node,
    process::Process,
};
use crate::{units::Bytes, version::Version};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Snapshot {
    /// The format's version.
    pub pintop_snapshot: u32,
    /// The release that wrote it.
    pub pintop: String,
    /// Seconds since 1970.
    pub time: u64,
    pub node: Node,
    /// The processor's model.
    pub cpu: Option<String>,
    /// The process whose limits were read.
    pub process: Process,
    /// That process was named with `--pid`, so the tests ran under another's limits.
    pub by_pid: bool,
    /// The UCX that a job would load, where that can be told.
    pub ucx: Option<Version>,
    pub adapters: Vec<Adapter>,
    /// PCI addresses of InfiniBand cards, where the node has no RDMA device.
    pub cards_without_driver: Vec<String>,
    /// The step that never returned; whatever comes after it is missing.
    pub stalled: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Adapter {
    pub device: Device,
    /// The module's own version, which only drivers from outside the kernel's tree have.
    pub driver_version: Option<String>,
    /// Other jobs' processes, and the kernel.
    pub holders: Vec<Holder>,
    /// Holders that have outlived whatever started them.
    pub left_behind: Vec<String>,
    /// Why it could not be opened.
    pub closed: Option<OpenError>,
    pub loopbacks: Vec<Loopback>,
    pub probe: Option<Probe>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OpenError {
    /// The kernel offers no uverbs device for it.
    NoUverbs,
    /// This character device does not exist.
    NoFile(String),
    /// This character device may not be read and written.
    Denied(String),
    NoLibrary,
    /// libibverbs has no provider for it.
    NoProvider,
    Failed(Box<Failure>),
}

/// A message that a queue pair sent to itself through one port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loopback {
    pub port: u32,
    pub result: LoopbackResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LoopbackResult {
    Passed,
    /// Memory was registered, but the device cannot connect a queue pair to itself.
    RegisteredOnly,
    Refused(Box<Failure>),
    /// The message was lost or changed, in this way.
    Undelivered(String),
}

/// An attempt to register a given amount.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    pub wanted: Bytes,
    pub registered: Bytes,
    pub stop: ProbeEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeEnd {
    Reached,
    /// Going on would have left too little of this memory.
    Spared(String),
    /// The call that failed, and the process and the device at that moment.
    Refused(Box<Evidence>),
}

impl Snapshot {
    /// The format that this release writes, and the newest that it reads.
    pub const FORMAT: u32 = 1;

    pub fn host(&self) -> &str {
        self.node.host.as_deref().unwrap_or("unnamed")
    }

    /// One for each device, or one with no device. None has a failure: the tests' own are in
    /// [`Self::adapters`].
    pub fn evidence(&self) -> Vec<Evidence> {
        let about = |adapter: Option<&Adapter>| Evidence {
            source: Source::Check,
            process: self.process.clone(),
            node: self.node.clone(),
            device: adapter.map(|adapter| adapter.device.clone()),
            holders: adapter
                .map(|adapter| adapter.holders.clone())
                .unwrap_or_default(),
            ..Evidence::default()
        };
        if self.adapters.is_empty() {
            return vec![about(None)];
        }
        self.adapters.iter().map(Some).map(about).collect()
    }
}
