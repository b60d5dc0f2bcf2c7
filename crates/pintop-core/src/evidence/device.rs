//! An adapter and its ports.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{errno::Errno, object::PerObject};
use crate::{
    figure::{Figure, Gauge, is_default},
    units::Bytes,
};

/// The largest single object that a device takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueCaps {
    pub max_qp_wr: Option<u64>,
    pub max_sge: Option<u64>,
    pub max_cqe: Option<u64>,
    pub max_srq_wr: Option<u64>,
    pub max_srq_sge: Option<u64>,
    pub max_mr_size: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Port {
    pub number: u32,
    /// Such as `ACTIVE` or `DOWN`.
    pub state: String,
    pub link_layer: String,
    pub rate: String,
    /// Such as `LinkUp`, `Polling` or `Disabled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub physical_state: Option<String>,
    /// The largest packet's payload that it uses now, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u32>,
    /// The entries of its GID table that are in use; `None` if the table could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gids: Option<Vec<Gid>>,
}

/// One of a port's addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gid {
    pub index: u32,
    /// As an IPv6 address, such as `fe80::1` or `::ffff:192.0.2.1`.
    pub address: String,
    /// 1 or 2; `None` on InfiniBand.
    pub roce_version: Option<u8>,
    /// The IP interface that it comes from, on RoCE.
    pub interface: Option<String>,
}

/// Whether a process can use a device that the kernel has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Usable,
    /// The kernel offers programs no interface to it: `ib_uverbs` is not loaded.
    NoUverbs,
    /// Its file, such as `/dev/infiniband/uverbs0`, is not there.
    FileMissing {
        file: String,
    },
    /// EACCES comes from the file's mode, and EPERM from a device cgroup.
    FileRefused {
        file: String,
        errno: Errno,
    },
    /// libibverbs has no provider library for its driver.
    NoProvider,
}

/// What stands between a device and other devices' memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Isolation {
    pub iommu: Option<Iommu>,
    /// Whether a PCI bridge above it redirects peer-to-peer traffic (ACS). Only root can read that.
    pub acs: Option<bool>,
    /// `None` unless the node has the DMA functions of ConnectX-8 Data Direct.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_direct: Option<DataDirect>,
}

/// With Data Direct an adapter reaches a GPU through a PCI function of its own, which needs ACS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DataDirect {
    /// Each DMA function shares an IOMMU group with a GPU, which the right ACS settings bring about.
    SetUp,
    NotSetUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Iommu {
    Off,
    Passthrough,
    Translating,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Device {
    /// Such as `mlx5_0`; empty if only the driver is known.
    pub name: String,
    /// Such as `mlx5`, where the name does not tell.
    pub driver: Option<String>,
    pub firmware: Option<String>,
    pub board: Option<String>,
    pub ports: Vec<Port>,
    /// The processors of its NUMA node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_cpus: Option<super::cpus::Cpus>,
    /// The driver's module parameters.
    pub parameters: BTreeMap<String, String>,
    /// What the device advertises.
    pub max: PerObject<Option<Figure>>,
    pub caps: QueueCaps,
    /// Over all processes and the kernel.
    pub used: PerObject<Option<Figure>>,
    /// Translation table entries in use. No interface reports them, so they are always modelled.
    pub mtt_entries: Option<Figure>,
    /// Bytes that the job has registered with it.
    pub registered: Option<Figure<Bytes>>,
    /// UARs, on mlx5. The device states neither figure.
    #[serde(skip_serializing_if = "is_default")]
    pub doorbell_pages: Gauge,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
}

impl Device {
    pub fn parameter(&self, name: &str) -> Option<u64> {
        self.parameters.get(name)?.trim().parse().ok()
    }
}

impl Gid {
    pub fn is_ipv4(&self) -> bool {
        self.address.starts_with("::ffff:")
    }

    /// Larger for an entry that is likelier to have a route: RoCE v2, then an address that is not
    /// link-local, then IPv4.
    pub fn preference(&self) -> impl Ord + use<> {
        (
            self.roce_version,
            !self.address.starts_with("fe80"),
            self.is_ipv4(),
        )
    }
}

impl Iommu {
    pub fn mode(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Passthrough => "passing through",
            Self::Translating => "translating",
        }
    }
}

impl Port {
    pub fn is_roce(&self) -> bool {
        self.link_layer == "Ethernet"
    }

    /// Its rate as a number: 2,500 for `2.5 Gb/sec (1X SDR)`.
    pub fn megabits(&self) -> Option<u64> {
        let gigabits: f64 = self.rate.split_once(" Gb/sec")?.0.parse().ok()?;
        (gigabits > 0.0).then_some((gigabits * 1e3) as u64)
    }

    pub fn gid(&self, index: u32) -> Option<&Gid> {
        self.gids.iter().flatten().find(|gid| gid.index == index)
    }

    /// The first of those that are likeliest to have a route.
    pub fn best_gid(&self) -> Option<&Gid> {
        self.gids
            .iter()
            .flatten()
            .rev()
            .max_by_key(|gid| gid.preference())
    }

    pub fn is_active(&self) -> bool {
        self.state == "ACTIVE"
    }
}
