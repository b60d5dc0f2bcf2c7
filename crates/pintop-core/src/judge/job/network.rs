//! Whether a job used RDMA, and how much.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::{history::Fate, rank::RankDiagnosis};
use crate::{
    evidence::{Ending, PortActivity},
    units::Bytes,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Network {
    /// Whether any process addressed a peer through verbs. `null` if none is known to have, and
    /// some were not traced whole, did not finish, or addressed only their own port.
    pub used_rdma: Option<bool>,
    /// How many processes did.
    pub rdma_processes: u64,
    /// The ports that they used, such as `mlx5_0:1`.
    pub ports: BTreeSet<String>,
    /// The hosts on which they ran.
    #[serde(skip)]
    pub rdma_hosts: BTreeSet<String>,
    /// What went over TCP between hosts. It is sampled, and so a lower bound.
    pub tcp_bytes: Option<Bytes>,
    /// What each of those ports did, on each host.
    pub port_activity: Vec<HostPort>,
    /// The places in that list.
    #[serde(skip)]
    places: BTreeMap<(String, String, u32), usize>,
    /// Both ends of a connection count its bytes.
    #[serde(skip)]
    tcp_at_both_ends: Bytes,
    #[serde(skip)]
    has_gaps: bool,
    /// Some rank did not finish, and so may not have got as far as connecting.
    #[serde(skip)]
    is_cut_short: bool,
    #[serde(skip)]
    hosts: BTreeSet<String>,
    /// The processes that addressed only their own port, and those of them that finished.
    #[serde(skip)]
    local: u64,
    #[serde(skip)]
    local_and_finished: u64,
    #[serde(skip)]
    local_ports: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct HostPort {
    pub host: String,
    #[serde(flatten)]
    pub activity: PortActivity,
}

impl Network {
    /// The ranks of a host share its ports. The latest reading stays.
    fn add_activity(&mut self, host: &str, activity: &PortActivity) {
        let key = (host.into(), activity.device.clone(), activity.port);
        let place = *self.places.entry(key).or_insert(self.port_activity.len());
        match self.port_activity.get_mut(place) {
            Some(known) if known.activity.seconds >= activity.seconds => {}
            Some(known) => known.activity = activity.clone(),
            None => self.port_activity.push(HostPort {
                host: host.into(),
                activity: activity.clone(),
            }),
        }
    }

    pub(super) fn add(&mut self, rank: &RankDiagnosis) {
        self.has_gaps |= !rank.has_all_calls
            || rank.has_untraced_parts
            || rank.traffic.iter().any(Option::is_none);
        self.is_cut_short |= rank.fate != Fate::Ended(Ending::Exit(0));
        self.hosts.insert(rank.id.host.clone());
        for activity in &rank.port_activity {
            self.add_activity(&rank.id.host, activity);
        }
        for traffic in rank.traffic.iter().flatten() {
            if let Some(bytes) = traffic.tcp_bytes {
                self.tcp_at_both_ends += bytes;
                let at_least = bytes.max(Bytes(self.tcp_at_both_ends.0 / 2));
                self.tcp_bytes = self.tcp_bytes.max(Some(at_least));
            }
            let ports = traffic.connected.iter();
            let ports = ports.map(|it| format!("{}:{}", it.device, it.port));
            if traffic.reached_a_peer() {
                self.rdma_processes += 1;
                self.rdma_hosts.insert(rank.id.host.clone());
                self.ports.extend(ports);
            } else if !traffic.connected.is_empty() {
                self.local += 1;
                self.local_and_finished += u64::from(rank.fate == Fate::Ended(Ending::Exit(0)));
                self.local_ports.extend(ports);
            }
        }
    }

    /// A port's own address is also that of every neighbour, so it counts for a job that finished
    /// on one host.
    pub(super) fn conclude(mut self) -> Self {
        let is_on_one_host = self.hosts.len() == 1;
        if is_on_one_host && self.local_and_finished > 0 {
            self.rdma_processes += self.local_and_finished;
            self.ports.append(&mut self.local_ports);
        }
        let went_over_tcp = !is_on_one_host && self.tcp_at_both_ends.0 > 0;
        self.used_rdma = match self.rdma_processes {
            0 if self.has_gaps || self.hosts.is_empty() || self.local > 0 && !went_over_tcp => None,
            // Less than this may be only the start-up's messages.
            0 if self.is_cut_short && self.tcp_bytes < Some(Bytes::mib(1)) => None,
            processes => Some(processes > 0),
        };
        self
    }
}
