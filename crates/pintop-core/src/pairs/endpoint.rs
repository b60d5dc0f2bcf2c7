//! The ports that take part, and the rail of each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    evidence::{Adapter, Environment, Evidence, Gid, LoopbackResult, Port, Snapshot},
    fabric, selection,
    stack_id::StackId,
    stacks::nccl::addresses::{STEERING, chosen_gid},
};

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// An index into the snapshots.
    pub node: usize,
    pub device: String,
    pub port: Port,
    pub rail: usize,
    /// Whether the job's variables let it use this port.
    pub is_chosen: bool,
    /// The GID index that the job's variables set for this port.
    pub forced_gid: Option<u32>,
    /// The MTU that they set.
    pub forced_mtu: Option<u32>,
    pub lane: Lane,
}

/// What else the job's variables put into its packets. A fabric can drop or misroute by each.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Lane {
    /// An index into the port's table of partition keys.
    pub partition: u16,
    pub service_level: u8,
    pub traffic_class: u8,
}

impl Lane {
    fn of(settings: &Environment) -> Self {
        let first = |names: &[&str]| {
            names
                .iter()
                .find_map(|it| settings.get(*it)?.trim().parse::<u8>().ok())
        };
        Self {
            partition: first(&["NCCL_IB_PKEY"]).unwrap_or(0).into(),
            service_level: first(&["NCCL_IB_SL", "UCX_IB_SL"]).unwrap_or(0),
            traffic_class: first(&["NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS"]).unwrap_or(0),
        }
    }
}

pub const MTU_VARIABLES: [&str; 2] = ["UCX_IB_PATH_MTU", "MC_MTU"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GidChoice {
    /// The index that the job sets, or else the best.
    AsTheJob,
    /// On each port, the one likeliest to have a route.
    Best,
    Index(u32),
}

impl Endpoint {
    /// `mlx5_0:1`
    pub fn name(&self) -> String {
        format!("{}:{}", self.device, self.port.number)
    }

    pub fn gid(&self, choice: GidChoice) -> Option<&Gid> {
        match (choice, self.forced_gid) {
            (GidChoice::Index(index), _) | (GidChoice::AsTheJob, Some(index)) => {
                self.port.gid(index)
            }
            _ => self.port.best_gid(),
        }
    }
}

/// A port's place among those of its node, in an order that puts mlx5_2 before mlx5_10.
type Name<'a> = (usize, &'a str, u32);

fn ports(snapshot: &Snapshot) -> BTreeMap<Name<'_>, (&Adapter, &Port)> {
    let adapters = snapshot.adapters.iter();
    let all =
        adapters.flat_map(|adapter| adapter.device.ports.iter().map(move |port| (adapter, port)));
    all.map(|(adapter, port)| {
        let name = adapter.device.name.as_str();
        ((name.len(), name, port.number), (adapter, port))
    })
    .collect()
}

fn can_be_tested(adapter: &Adapter, port: &Port) -> bool {
    let has_rc = adapter.device.driver().is_none_or(|driver| driver.has_rc)
        && adapter
            .loopbacks
            .iter()
            .all(|test| test.result != LoopbackResult::RegisteredOnly);
    port.is_active() && adapter.closed.is_none() && has_rc
}

/// The active ports of these nodes. Ports are matched by name; on a node that has other names
/// than most, by their order.
pub fn all(snapshots: &[Snapshot], nodes: &[usize]) -> Vec<Endpoint> {
    let mut lists: BTreeMap<Vec<Name>, usize> = BTreeMap::new();
    for &node in nodes {
        *lists
            .entry(ports(&snapshots[node]).into_keys().collect())
            .or_default() += 1;
    }
    let commonest = lists
        .into_iter()
        .max_by_key(|(names, nodes)| (!names.is_empty(), *nodes, names.len()));
    let usual = commonest.map(|(names, _)| names).unwrap_or_default();
    let mut endpoints = Vec::new();
    for &node in nodes {
        let (own, evidence) = (ports(&snapshots[node]), snapshots[node].node_evidence());
        let is_named_as_usual = usual.iter().all(|name| own.contains_key(name))
            || own.keys().all(|name| usual.contains(name));
        let chosen = fabric::chosen_ports(&evidence);
        let mut further_rails = usual.len()..;
        for (place, (name, (adapter, port))) in own.iter().enumerate() {
            let by_name = || {
                usual
                    .iter()
                    .position(|it| it == name)
                    .or_else(|| further_rails.next())
            };
            let rail = is_named_as_usual.then(by_name).flatten().unwrap_or(place);
            endpoints.extend(can_be_tested(adapter, port).then(|| {
                Endpoint {
                    node,
                    device: adapter.device.name.clone(),
                    port: (*port).clone(),
                    rail,
                    is_chosen: chosen
                        .iter()
                        .any(|it| it.is(&adapter.device.name, port.number)),
                    forced_gid: forced_gid(port, &evidence),
                    lane: Lane::of(&evidence.process.settings),
                    forced_mtu: MTU_VARIABLES
                        .iter()
                        .find_map(|name| evidence.process.settings.get(*name)?.parse().ok()),
                }
            }));
        }
    }
    endpoints
}

fn forced_gid(port: &Port, evidence: &Evidence) -> Option<u32> {
    let settings = selection::in_force(selection::GID_INDEXES, evidence);
    // Only UCX uses the index on InfiniBand too.
    let mut applying = settings
        .iter()
        .filter(|it| port.is_roce() || it.variable.reader == Some(StackId::Ucx));
    let index = applying.find_map(|setting| setting.value.parse().ok());
    let all = &evidence.process.settings;
    let is_steered = port.is_roce() && STEERING.iter().any(|name| all.contains_key(*name));
    index.or(is_steered.then(|| chosen_gid(port, all)))
}
