//! The figures of the timed rounds, for scripts and views.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    figures::{Metric, Timing},
    inquiry::{Peers, SpeedTest, Standing, Suspect},
};
use crate::pairs::endpoint::Endpoint;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct SpeedSummary {
    pub rounds: usize,
    /// One for each set of ports that were compared with each other.
    pub peers: Vec<PeersSummary>,
    pub untimed: Vec<UntimedNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct UntimedNode {
    /// An index into `nodes[]`.
    pub node: usize,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct PeersSummary {
    /// The device and port, as the first node names them.
    pub name: String,
    #[serde(skip)]
    pub rail: usize,
    /// What the ports say of themselves, such as `100 Gb/sec (4X EDR)`.
    pub rate: String,
    /// Those that were timed, as indexes into `nodes[]`.
    pub nodes: Vec<usize>,
    /// Those of them whose port is slow.
    pub slow_nodes: Vec<usize>,
    /// The usual figures: a quarter of the pairs did better.
    pub bytes_per_second: Option<u64>,
    pub latency_nanoseconds: Option<u64>,
    /// Ports and paths that looked slow, and were neither cleared nor confirmed.
    pub undecided: usize,
    pub pairs: Vec<PairSpeed>,
}

/// The best that two ports did together.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct PairSpeed {
    /// Indexes into `nodes[]`.
    pub nodes: [usize; 2],
    /// In the slower direction; 0 if the connection broke.
    pub bytes_per_second: u64,
    /// Half a round trip.
    pub latency_nanoseconds: Option<u64>,
    /// Whether the path or one of the two ports was confirmed to be slow.
    pub is_slow: bool,
}

impl SpeedTest {
    pub fn summary(&self, endpoints: &[Endpoint]) -> SpeedSummary {
        let timed = self.peers.iter().filter(|it| !it.sweep.is_empty());
        let untimed = self.untimed.iter().map(|it| UntimedNode {
            node: it.node,
            reason: it.reason.clone(),
        });
        SpeedSummary {
            rounds: self.rounds,
            peers: timed.map(|it| summary_of(it, endpoints)).collect(),
            untimed: untimed.collect(),
        }
    }
}

/// In bytes a second, or nanoseconds.
fn whole(metric: Metric, timing: Option<&(f64, Timing)>) -> Option<u64> {
    let figure = metric.of(timing?.1.speed)?;
    let scale = if metric == Metric::Latency { 1e9 } else { 1.0 };
    Some((figure * scale).round() as u64)
}

fn summary_of(peers: &Peers, endpoints: &[Endpoint]) -> PeersSummary {
    let slow: Vec<Suspect> = peers.slow().map(|it| it.suspect).collect();
    let is_slow = |port: &usize| slow.contains(&Suspect::Port(*port));
    let mut by_pair: BTreeMap<[usize; 2], Vec<Timing>> = BTreeMap::new();
    let tries = peers.inquiries.iter().flat_map(|it| &it.tries);
    for timing in peers.sweep.iter().chain(tries) {
        let [first, second] = timing.ends;
        let ends = [first.min(second), first.max(second)];
        by_pair.entry(ends).or_default().push(*timing);
    }
    let pairs = by_pair.iter().map(|(ends, timings)| {
        let best = |metric: Metric| whole(metric, metric.ranked(timings).last());
        PairSpeed {
            nodes: ends.map(|end| endpoints[end].node),
            bytes_per_second: best(Metric::Bandwidth).unwrap_or(0),
            latency_nanoseconds: best(Metric::Latency),
            is_slow: ends.iter().any(is_slow) || slow.contains(&Suspect::Path(*ends)),
        }
    });
    let mut timed: Vec<usize> = by_pair.keys().flatten().copied().collect();
    timed.sort_unstable();
    timed.dedup();
    let node = |port: &usize| endpoints[*port].node;
    let usual = |metric: Metric| whole(metric, metric.usual(&peers.sweep).as_ref());
    let open = peers.inquiries.iter();
    let first = &endpoints[peers.members[0]];
    PeersSummary {
        name: first.name(),
        rail: first.rail,
        rate: first.port.rate.clone(),
        nodes: timed.iter().map(node).collect(),
        slow_nodes: timed.iter().filter(|it| is_slow(it)).map(node).collect(),
        bytes_per_second: usual(Metric::Bandwidth),
        latency_nanoseconds: usual(Metric::Latency),
        undecided: open.filter(|it| it.standing() == Standing::Open).count(),
        pairs: pairs.collect(),
    }
}
