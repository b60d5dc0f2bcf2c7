//! The node's network as one process sees it, and what that process did with it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{device::Device, errno::Errno};
use crate::{figure::is_default, units::Bytes};

/// Read through the process's own namespaces, so a container shows only what it was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fabric {
    /// Every RDMA device that the kernel lists, whether or not the process can open it.
    pub devices: Vec<Device>,
    /// RDMA adapters on the PCI bus for which the kernel lists no device.
    pub adapters_without_device: Vec<String>,
    /// Slingshot NICs, such as `cxi0`. They do not speak verbs.
    pub slingshot: Vec<String>,
    /// Whether the process has loaded libibverbs or could load it.
    pub has_libibverbs: Option<bool>,
    /// `None` if they could not be read.
    pub interfaces: Option<Vec<Interface>>,
}

/// An IP interface.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Interface {
    pub name: String,
    pub is_up: bool,
    pub mtu: Option<u32>,
    /// Such as `192.0.2.1/24`; `None` if they could not be read.
    pub addresses: Option<Vec<String>>,
}

/// A port that changed its state while the process ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PortChange {
    pub device: String,
    pub port: u32,
    /// The new state, such as `DOWN`.
    pub state: String,
    /// Seconds since the process started.
    pub after: Option<f64>,
}

/// How a traced process used the network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Traffic {
    /// It loaded libibverbs, or tried to open a device.
    pub looked_for_devices: bool,
    /// The devices that it opened.
    pub opened: Vec<String>,
    /// The ports through which it addressed a peer: by connecting a queue pair, or by making an
    /// address handle. Libraries also make queue pairs just to try a device; those do not count.
    pub connected: Vec<PortUse>,
    /// The MTUs with which it connected queue pairs, in bytes.
    pub mtus: BTreeSet<u32>,
    /// Those of all the job's processes on this node, if each of them used only one.
    pub mtus_on_the_node: BTreeSet<u32>,
    /// The most that its TCP sockets to other hosts were seen to have carried, both ways together.
    pub tcp_bytes: Option<Bytes>,
    /// The last TCP connection to another host that failed.
    pub tcp_failure: Option<TcpFailure>,
    /// It reached no peer, but another of the job's processes on this node did.
    #[serde(skip_serializing_if = "is_default")]
    pub has_rdma_neighbour: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PortUse {
    pub device: String,
    pub port: u32,
    /// Queue pairs connected and address handles made.
    pub connections: u64,
    /// All were address handles of the port itself. A library makes one to reach its own rank, and
    /// uses the same one for any neighbour on the node, so they prove no traffic.
    #[serde(skip_serializing_if = "is_default")]
    pub only_to_itself: bool,
}

impl Traffic {
    pub fn reached_a_peer(&self) -> bool {
        self.connected.iter().any(|port| !port.only_to_itself)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TcpFailure {
    /// Address and port.
    pub peer: String,
    /// `None` if the connection was still unanswered.
    pub errno: Option<Errno>,
}
