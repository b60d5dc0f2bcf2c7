//! What the nodes together show of a job's traffic.

use std::collections::{HashMap, HashSet};

use crate::{
    evidence::{NetworkLook, NodeLook, PortLook, QueueLook, RankState},
    note::Note,
    text::{abridged, host_list},
    units::counted,
};

const MOST_SHOWN: usize = 3;

/// Whether the job moved data while it was looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    None,
    #[default]
    Unknown,
    Some,
}

#[derive(Clone, Debug, Default)]
pub struct Transfers {
    pub flow: Flow,
    /// The ports that the job uses and that are not active, each with its host.
    pub dead_ports: Vec<(String, PortLook)>,
    /// The QPs that have sent packets which their peers have not received.
    pub in_flight: u64,
    pub failed_queues: u64,
    /// Counted for all users of the ports; `None` if no port counts them.
    pub retries: Option<u64>,
    pub not_ready: u64,
    /// The ports sent packets, and none of them received any.
    pub is_one_way: bool,
    /// The addresses to which waiting ranks kept resending over TCP.
    pub unanswered: Vec<String>,
    /// The hosts that kept resending.
    pub senders: String,
    is_read: bool,
    spans_hosts: bool,
    has_ports: bool,
    /// Both ends of some connection were read.
    has_pairs: bool,
}

impl Transfers {
    pub fn of(nodes: &[NodeLook]) -> Self {
        let read = || {
            nodes
                .iter()
                .filter_map(|it| Some((&it.host, it.network.as_ref()?)))
        };
        let ports = || read().flat_map(|(host, it)| it.ports.iter().map(move |port| (host, port)));
        let sum = |count: fn(&PortLook) -> Option<u64>| {
            (ports().filter_map(|(_, port)| count(port))).reduce(u64::saturating_add)
        };
        let flow = |node: &NodeLook| match &node.network {
            Some(it) if it.has_moved => Some(Flow::Some),
            Some(it) if !it.may_have_moved => Some(Flow::None),
            // Nothing is read on a node whose ranks all compute.
            None if node.stays.iter().all(|it| it.state != RankState::Waiting) => None,
            _ => Some(Flow::Unknown),
        };
        let resends = |it: &NetworkLook| {
            !it.unanswered.is_empty() || it.ports.iter().any(|port| port.retries > Some(0))
        };
        let senders = read().filter(|(_, it)| resends(it));
        let dead = ports().filter(|(_, port)| port.is_used && port.state != "ACTIVE");
        let queues: Vec<&QueueLook> = read().flat_map(|(_, it)| &it.queues).collect();
        let (pairs, in_flight) = compare_ends(&queues);
        let mut unanswered: Vec<_> = read().flat_map(|(_, it)| it.unanswered.clone()).collect();
        unanswered.sort();
        unanswered.dedup();
        Self {
            flow: nodes.iter().filter_map(flow).max().unwrap_or_default(),
            dead_ports: dead
                .map(|(host, port)| (host.clone(), port.clone()))
                .collect(),
            in_flight,
            failed_queues: queues.iter().filter(|it| it.has_failed).count() as u64,
            retries: sum(|it| it.retries),
            not_ready: sum(|it| it.not_ready).unwrap_or(0),
            is_one_way: sum(|it| it.sent) > Some(1) && sum(|it| it.received) == Some(0),
            unanswered,
            senders: host_list(senders.map(|(host, _)| host.as_str()), MOST_SHOWN),
            is_read: read().next().is_some(),
            spans_hosts: nodes.len() > 1,
            has_ports: ports().any(|(_, port)| port.state == "ACTIVE"),
            has_pairs: pairs > 0,
        }
    }

    /// Whether something of the job's own does not arrive. A peer that has no buffer ready also
    /// leaves packets in flight, and that is no fault of the network.
    pub fn is_losing(&self) -> bool {
        let is_stuck = self.not_ready == 0 && (self.in_flight > 0 || self.is_one_way);
        is_stuck || self.failed_queues > 0 || !self.unanswered.is_empty()
    }

    /// Whether anything speaks against the network. Retries alone may be another job's, so they
    /// count only where the job's own connections cannot be read.
    pub fn is_suspect(&self) -> bool {
        let has_retries = self.retries > Some(0) && !self.has_pairs;
        self.is_losing() || has_retries || !self.dead_ports.is_empty()
    }

    pub fn note(&self) -> Option<Note> {
        let dead = self.dead_ports.iter();
        let dead =
            dead.map(|(host, it)| format!("{}:{} on {host} is {}", it.device, it.port, it.state));
        let peers = abridged(self.unanswered.iter().cloned(), MOST_SHOWN, ", ");
        let retries = self.retries.unwrap_or(0);
        let signs = [
            (
                !self.dead_ports.is_empty(),
                abridged(dead, MOST_SHOWN, ", "),
            ),
            (
                self.in_flight > 0,
                format!(
                    "packets of {} have not arrived",
                    counted(self.in_flight, "QP")
                ),
            ),
            (
                self.failed_queues > 0,
                format!("{} in the error state", counted(self.failed_queues, "QP")),
            ),
            (
                self.is_one_way,
                "the ports send, and receive nothing".into(),
            ),
            (
                retries > 0,
                format!("{} on {}", counted(retries, "retransmission"), self.senders),
            ),
            (self.not_ready > 0, "a receiver has no buffer ready".into()),
            (!peers.is_empty(), format!("TCP to {peers} gets no answer")),
        ];
        let signs: Vec<String> = signs.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        let sound = [
            (self.has_ports, "ports active"),
            (self.flow == Flow::Some, "data is moving"),
            (self.flow == Flow::None, "no traffic"),
            (
                self.flow != Flow::Some && self.has_pairs,
                "nothing in flight",
            ),
            (self.retries.is_some(), "no retries"),
            (
                !self.has_ports && (self.spans_hosts || self.flow == Flow::Unknown),
                "no TCP retries",
            ),
        ];
        let sound: Vec<&str> = sound.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        let text = match signs.is_empty() {
            true => format!("no fault seen: {}", sound.join(", ")),
            false => signs.join("; "),
        };
        self.is_read.then(|| Note::new("network", text))
    }
}

/// How many QPs have a known other end, and how many of those have sent what it has not received.
/// A QP names only its peer's number, which other nodes use too. So every QP with the right pair of
/// numbers may be the other end, even the QP itself, and none of them must fit.
fn compare_ends(queues: &[&QueueLook]) -> (u64, u64) {
    let mut alike = HashMap::new();
    for queue in queues {
        *alike.entry((queue.number, queue.peer)).or_insert(0u64) += 1;
    }
    let has_end =
        |it: &&&QueueLook| alike.get(&(it.peer, it.number)) >= alike.get(&(it.number, it.peer));
    let paired = || queues.iter().filter(has_end);
    let unmatched = |own: fn(&QueueLook) -> u32, other: fn(&QueueLook) -> u32| {
        let ends: HashSet<_> = queues
            .iter()
            .map(|it| (it.number, it.peer, other(it)))
            .collect();
        paired()
            .filter(|it| !ends.contains(&(it.peer, it.number, own(it))))
            .count()
    };
    let ahead = unmatched(|it| it.sends, |it| it.expects);
    let behind = unmatched(|it| it.expects, |it| it.sends);
    (paired().count() as u64, ahead.max(behind) as u64)
}
