//! What the timed rounds measured.

use pintop_core::{
    evidence::Snapshot,
    finding::Note,
    pairs::{Metric, PeersSummary, SpeedSummary},
    text::host_list,
    units::{count, counted},
};

use super::findings::MOST_RUNS;
use crate::views::findings::notes;

pub fn summary(summary: &SpeedSummary, snapshots: &[Snapshot]) -> String {
    let mut lines: Vec<String> = summary.peers.iter().map(usual).collect();
    let undecided: usize = summary.peers.iter().map(|it| it.undecided).sum();
    lines.extend((undecided > 0).then(|| {
        format!(
            "undecided: {} of the ports and paths that looked slow at first; the fabric or the nodes may be busy",
            count(undecided as u64)
        )
    }));
    lines.extend(summary.untimed.first().map(|first| {
        let hosts = summary.untimed.iter().map(|it| snapshots[it.node].host());
        format!(
            "{} not timed: {}",
            host_list(hosts, MOST_RUNS),
            first.reason
        )
    }));
    if lines.is_empty() {
        lines.push("no pair was timed".into());
    }
    let each = lines.into_iter().map(|text| Note::new("speed", text));
    notes(&each.collect::<Vec<_>>())
}

/// `mlx5_0:1: usually 391 Gb/s and 1.35 µs among 64 nodes, on ports of 400 Gb/sec (4X NDR)`
fn usual(peers: &PeersSummary) -> String {
    let bandwidth = (peers.bytes_per_second).map(|it| Metric::Bandwidth.show(it as f64));
    let latency = (peers.latency_nanoseconds).map(|it| Metric::Latency.show(it as f64 / 1e9));
    let figures = Vec::from_iter(bandwidth.into_iter().chain(latency)).join(" and ");
    let (name, rate) = (&peers.name, &peers.rate);
    match peers.nodes.len() {
        _ if peers.bytes_per_second == Some(0) => format!("{name}: connections break under load"),
        2 => format!("{name}: {figures} on ports of {rate}; it takes three nodes to compare"),
        nodes => format!(
            "{name}: usually {figures} among {}, on ports of {rate}",
            counted(nodes as u64, "node")
        ),
    }
}
