//! Whether a job used RDMA.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::{history::Fate, rank::RankDiagnosis};
use crate::{evidence::Ending, units::Bytes};

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Network {
    /// Whether any process addressed a peer through verbs. `null` if none is known to have, and
    /// some were not traced whole, or addressed only their own port.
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
    /// Both ends of a connection count its bytes.
    #[serde(skip)]
    tcp_at_both_ends: Bytes,
    #[serde(skip)]
    has_gaps: bool,
    /// Some process addressed only its own port.
    #[serde(skip)]
    has_doubts: bool,
}

impl Network {
    pub(super) fn add(&mut self, rank: &RankDiagnosis) {
        self.has_gaps |= !rank.has_all_calls || rank.traffic.iter().any(Option::is_none);
        for traffic in rank.traffic.iter().flatten() {
            if let Some(bytes) = traffic.tcp_bytes {
                self.tcp_at_both_ends += bytes;
                let at_least = bytes.max(Bytes(self.tcp_at_both_ends.0 / 2));
                self.tcp_bytes = self.tcp_bytes.max(Some(at_least));
            }
            // A rank that addressed only its own port, and finished with no TCP between hosts, may
            // have reached its neighbours through that address.
            let has_finished_locally = rank.fate == Fate::Ended(Ending::Exit(0))
                && traffic.tcp_bytes.is_none_or(|bytes| bytes.0 == 0);
            if !traffic.reached_a_peer() && (traffic.connected.is_empty() || !has_finished_locally)
            {
                self.has_doubts |= !traffic.connected.is_empty();
                continue;
            }
            self.rdma_processes += 1;
            self.rdma_hosts.insert(rank.id.host.clone());
            let ports = traffic.connected.iter();
            self.ports
                .extend(ports.map(|it| format!("{}:{}", it.device, it.port)));
        }
        self.used_rdma = match self.rdma_processes {
            0 if self.has_gaps => None,
            0 if self.has_doubts && self.tcp_at_both_ends.0 == 0 => None,
            processes => Some(processes > 0),
        };
    }
}
