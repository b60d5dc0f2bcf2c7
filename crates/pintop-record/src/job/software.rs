//! What a job ran on and with, over all its processes.

use std::collections::{BTreeMap, BTreeSet};

use pintop_core::{evidence::Evidence, stacks::Stack};
use schemars::JsonSchema;
use serde::Serialize;

/// A variable can have another value in every rank.
const MOST_VALUES: usize = 8;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Software {
    /// Such as `Open MPI 4.1.4`.
    pub mpi: BTreeSet<String>,
    /// The communication libraries.
    pub stacks: BTreeSet<Stack>,
    /// The communication settings, each with up to eight of the values that ranks had.
    pub settings: BTreeMap<String, BTreeSet<String>>,
    /// The releases of Linux.
    pub kernels: BTreeSet<String>,
    /// Those that the job opened.
    pub adapters: BTreeSet<AdapterType>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct AdapterType {
    pub driver: String,
    pub firmware: Option<String>,
    /// `InfiniBand` or `Ethernet`, for each port.
    pub link_layers: BTreeSet<String>,
}

impl Software {
    pub(super) fn add(&mut self, evidence: &Evidence) {
        let process = &evidence.process;
        self.mpi.extend(process.mpi.clone());
        self.stacks.extend(&process.stacks);
        self.kernels.extend(evidence.node.kernel.clone());
        for (name, value) in &process.settings {
            self.add_setting(name, value);
        }
        let opened = process.traffic.as_ref().map_or(&[][..], |it| &it.opened);
        let devices = evidence.fabric.iter().flat_map(|fabric| &fabric.devices);
        let devices = devices.filter(|it| opened.contains(&it.name));
        self.adapters
            .extend(devices.chain(&evidence.device).filter_map(|it| {
                Some(AdapterType {
                    driver: it.driver.clone()?,
                    firmware: it.firmware.clone(),
                    link_layers: it.ports.iter().map(|it| it.link_layer.clone()).collect(),
                })
            }));
    }

    /// Keeps the least values, so that the order of the ranks does not matter.
    fn add_setting(&mut self, name: &str, value: &str) {
        if self.settings.get(name).is_none_or(|it| !it.contains(value)) {
            let values = self.settings.entry(name.into()).or_default();
            values.insert(value.into());
            if values.len() > MOST_VALUES {
                values.pop_last();
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.mpi.extend(other.mpi);
        self.stacks.extend(other.stacks);
        self.kernels.extend(other.kernels);
        self.adapters.extend(other.adapters);
        for (name, values) in &other.settings {
            values.iter().for_each(|it| self.add_setting(name, it));
        }
    }

    /// The MPI first. A rank that died before a version was read adds no second entry.
    pub fn libraries(&self) -> Vec<String> {
        let has_version = |id| (self.stacks.iter()).any(|it| it.id == id && it.version.is_some());
        let stacks = (self.stacks.iter()).filter(|it| it.version.is_some() || !has_version(it.id));
        let stacks = stacks
            .map(Stack::to_string)
            .filter(|it| !self.mpi.contains(it));
        self.mpi.iter().cloned().chain(stacks).collect()
    }
}
