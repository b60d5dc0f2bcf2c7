//! All the evidence about one process.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    device::{Device, Port},
    ending::Ending,
    errno::Errno,
    fabric::{Fabric, PortChange},
    failure::{CallKind, Failure},
    holders::{Holder, Site},
    job::JobSize,
    node::Node,
    port_activity::PortActivity,
    process::Process,
    sign::Sign,
};
use crate::{cause::Cause, figure::is_default, note::Note, remedy::Remedy, units::Bytes};

/// Why the evidence is being judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A process that was watched, running or ended.
    #[default]
    Job,
    /// Text about a job that went wrong.
    Log,
    /// A node, before any job: is it fit?
    Check,
    /// A job that has not run: every use is a model's.
    Plan,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Evidence {
    #[serde(rename = "occasion")]
    pub source: Source,
    pub failure: Option<Failure>,
    /// How the process ended; `None` while it runs, or if nobody saw.
    pub ending: Option<Ending>,
    pub process: Process,
    /// The device that the failure, or else the question, is about.
    pub device: Option<Device>,
    pub node: Node,
    /// Who holds objects on that device.
    pub holders: Vec<Holder>,
    /// Where the process made the objects that it holds.
    pub sites: Vec<Site>,
    pub signs: Vec<Sign>,
    /// `None` unless the node's network was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fabric: Option<Fabric>,
    /// In the order in which they happened.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub port_changes: Vec<PortChange>,
    /// Of the ports through which the process reached its peers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub port_activity: Vec<PortActivity>,
    #[serde(skip_serializing_if = "is_default")]
    pub job: JobSize,
    #[serde(skip)]
    pub modelled: Modelled,
}

/// What a stack's model worked out for the job. It is never stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Modelled {
    /// The arithmetic behind a limit's modelled use.
    pub sums: Vec<(Cause, Note)>,
    /// Remedies that ease a cause by the model, the best first. They replace the rule's own.
    pub remedies: Vec<(Cause, Remedy)>,
}

impl Evidence {
    /// The failed call, if it made one of these things and its errno is one of these or unknown.
    pub fn failed(&self, makes: &[CallKind], errnos: &[Errno]) -> Option<&Failure> {
        self.failure
            .as_ref()
            .filter(|failure| makes.contains(&failure.makes) && failure.gave(errnos))
    }

    /// Whether the process ended badly with no failed call to explain it.
    pub fn died_in_silence(&self) -> bool {
        self.failure.as_ref().is_none_or(|failure| failure.survived)
            && self.ending.is_some_and(Ending::is_bad)
    }

    /// The page size, or the usual one where it is unknown.
    pub fn page(&self) -> Bytes {
        self.node.page_size.unwrap_or(Bytes(4096))
    }

    /// How many ranks of the job share this node; at least 1.
    pub fn local_ranks(&self) -> u64 {
        let seen = self.holders.iter().filter(|holder| holder.same_job).count() as u64;
        self.node.ranks.map_or(0, u64::from).max(seen).max(1)
    }

    /// The node's adapters that have an active port; or, if the network was not read, those that
    /// the process opened.
    pub fn active_adapters(&self) -> Option<u64> {
        let is_active = |device: &&Device| device.ports.iter().any(Port::is_active);
        let count = match &self.fabric {
            Some(fabric) => fabric.devices.iter().filter(is_active).count(),
            None => self.process.traffic.as_ref()?.opened.len(),
        };
        Some(count as u64)
    }

    /// `rank 3 on node14`
    pub fn who(&self) -> String {
        format!("{}{}", self.process.name(), self.on_host())
    }

    /// `mlx4_0 on node14`
    pub fn which_device(&self) -> String {
        format!(
            "{}{}",
            self.device_name().unwrap_or("the adapter"),
            self.on_host()
        )
    }

    pub fn device_name(&self) -> Option<&str> {
        self.device
            .as_ref()
            .map(|device| device.name.as_str())
            .filter(|name| !name.is_empty())
    }

    /// `node14`, or `the node`
    pub fn host(&self) -> &str {
        self.node.host.as_deref().unwrap_or("the node")
    }

    fn on_host(&self) -> String {
        self.node
            .host
            .as_ref()
            .map(|host| format!(" on {host}"))
            .unwrap_or_default()
    }
}

/// Leaves out the devices that a job would not use, unless that is all of them: those with no
/// active port, and those that the job's own list does not name.
pub fn retain_usable(devices: &mut Vec<Evidence>) {
    let is_active = |site: &Evidence| {
        site.device
            .iter()
            .flat_map(|device| &device.ports)
            .any(Port::is_active)
    };
    let is_named = |site: &Evidence| {
        let list = site
            .process
            .settings
            .get("UCX_NET_DEVICES")
            .filter(|list| !list.starts_with('^'));
        list.is_none_or(|list| {
            list.split(',')
                .any(|entry| entry.split(':').next() == site.device_name())
        })
    };
    for is_usable in [is_active, is_named] {
        if devices.iter().any(is_usable) {
            devices.retain(is_usable);
        }
    }
}
