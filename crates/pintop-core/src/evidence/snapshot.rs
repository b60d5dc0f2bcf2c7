//! One node as one process saw it, with the results of the tests that `check` ran there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    all::{Evidence, Source},
    device::{Access, Device},
    errno::Errno,
    fabric::{Fabric, Interface},
    failure::Failure,
    holders::Holder,
    node::Node,
    pci::PciPath,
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
    /// PCI addresses of InfiniBand cards, for which the kernel lists no RDMA device.
    pub cards_without_driver: Vec<String>,
    /// Slingshot NICs, such as `cxi0`.
    pub slingshot: Vec<String>,
    pub has_libibverbs: Option<bool>,
    pub interfaces: Option<Vec<Interface>>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci: Option<PciPath>,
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
        let with_fabric = |adapter| Evidence {
            fabric: self.fabric(),
            ..self.adapter_evidence(adapter)
        };
        match self.adapters.is_empty() {
            true => vec![self.node_evidence()],
            false => self.adapters.iter().map(with_fabric).collect(),
        }
    }

    /// With the node's ports, and about no device in particular.
    pub fn node_evidence(&self) -> Evidence {
        Evidence {
            fabric: self.fabric(),
            ..self.bare_evidence()
        }
    }

    /// About one device's limits, without the node's other ports.
    pub fn adapter_evidence(&self, adapter: &Adapter) -> Evidence {
        Evidence {
            device: Some(adapter.device.clone()),
            holders: adapter.holders.clone(),
            ..self.bare_evidence()
        }
    }

    fn bare_evidence(&self) -> Evidence {
        Evidence {
            source: Source::Check,
            process: self.process.clone(),
            node: self.node.clone(),
            ..Evidence::default()
        }
    }

    /// `None` if a step hung, since devices may then be missing.
    fn fabric(&self) -> Option<Fabric> {
        let device = |adapter: &Adapter| Device {
            access: adapter
                .device
                .access
                .clone()
                .or_else(|| adapter.closed.as_ref()?.access()),
            ..adapter.device.clone()
        };
        let lacks_library = self
            .adapters
            .iter()
            .any(|it| it.closed == Some(OpenError::NoLibrary));
        self.stalled.is_none().then(|| Fabric {
            devices: self.adapters.iter().map(device).collect(),
            adapters_without_device: self.cards_without_driver.clone(),
            slingshot: self.slingshot.clone(),
            has_libibverbs: self.has_libibverbs.or(lacks_library.then_some(false)),
            interfaces: self.interfaces.clone(),
        })
    }
}

impl OpenError {
    /// The first release's snapshots have only the error, and no `access` for a device.
    fn access(&self) -> Option<Access> {
        match self {
            Self::NoUverbs => Some(Access::NoUverbs),
            Self::NoFile(file) => Some(Access::FileMissing { file: file.clone() }),
            Self::Denied(file) => Some(Access::FileRefused {
                file: file.clone(),
                errno: Errno::EACCES,
            }),
            Self::NoProvider => Some(Access::NoProvider),
            Self::NoLibrary | Self::Failed(_) => None,
        }
    }
}
