//! The charts of each rail: which pairs were tried, and how fast they were.

use pintop_core::{
    judge::FleetDiagnosis,
    pairs::{Metric, Outcome, PairSpeed, PairTest, PeersSummary, Rail, TrialSettings},
};

use super::chart::{Chart, Mark, height, shortened};
use crate::fleet::Gathered;

/// Beside the axis.
const LONGEST_NAME: usize = 9;

pub struct RailCharts {
    pub name: String,
    pub has_trouble: bool,
    pub charts: Vec<Chart>,
}

pub fn charts(gathered: &Gathered, diagnosis: &FleetDiagnosis) -> Vec<RailCharts> {
    let Some(test) = gathered.pairs.as_ref().map(|it| &it.test) else {
        return Vec::new();
    };
    let hosts: Vec<&str> = gathered.snapshots.iter().map(|it| it.host()).collect();
    let speeds = diagnosis.pairs.iter().flat_map(|it| &it.speeds);
    let peers: Vec<&PeersSummary> = speeds.flat_map(|it| &it.peers).collect();
    let of_rail = |rail: &Rail| {
        let mut peers = peers.clone();
        peers.retain(|it| it.rail == rail.number);
        let mut charts = vec![pairs(test, rail, &peers, &hosts)];
        charts.extend(figures(Metric::Bandwidth, &peers, &hosts));
        charts.extend(figures(Metric::Latency, &peers, &hosts));
        let has_failed = rail.groups.iter().any(|it| it.failures().next().is_some());
        RailCharts {
            name: test.first(rail.main()).name(),
            has_trouble: has_failed
                || !rail.broken_pairs.is_empty()
                || peers.iter().flat_map(|it| &it.pairs).any(|it| it.is_slow),
            charts,
        }
    };
    let mut all: Vec<RailCharts> = test.rails().iter().map(of_rail).collect();
    all.sort_by_key(|it| !it.has_trouble);
    all
}

fn mark_of(pair: &PairSpeed) -> Mark {
    if pair.is_slow {
        Mark::Slow
    } else {
        Mark::Sound
    }
}

/// A node has a row and a column, so one that is bad shows as a cross.
fn pairs(test: &PairTest, rail: &Rail, peers: &[&PeersSummary], hosts: &[&str]) -> Chart {
    let mut chart = Chart::new("Pairs that were tried", hosts);
    let row = |chart: &Chart, node| height(1.0 - chart.share(node));
    let mut add = |mark, [first, second]: [usize; 2]| {
        chart.add(mark, first, row(&chart, second));
        chart.add(mark, second, row(&chart, first));
    };
    for result in &test.results {
        let ends = result.trial.ends.map(|end| &test.endpoints[end]);
        let is_of_the_rail = ends.iter().all(|it| it.rail == rail.number);
        let mark = match &result.outcome {
            _ if !is_of_the_rail || result.trial.setting != TrialSettings::AS_THE_JOB => continue,
            Outcome::Passed => Mark::Sound,
            outcome if outcome.is_failure() => Mark::Failed,
            _ => continue,
        };
        add(mark, ends.map(|it| it.node));
    }
    for pair in peers.iter().flat_map(|it| &it.pairs) {
        add(mark_of(pair), pair.nodes);
    }
    let tick = |node: usize| (row(&chart, node), shortened(hosts[node], LONGEST_NAME));
    chart.ticks = [0, hosts.len() - 1].map(tick).into();
    let cut_off = rail.groups[1..].iter();
    let cut_off = cut_off.filter(|it| it.failures().next().is_some());
    let slow = peers.iter().flat_map(|it| it.slow_nodes.iter().copied());
    for node in cut_off.map(|it| test.first(it).node).chain(slow) {
        chart.label(node, hosts[node]);
    }
    chart
}

/// A pair is drawn at both of its nodes, unless one of the two is to blame for its figure.
fn figures(metric: Metric, peers: &[&PeersSummary], hosts: &[&str]) -> Option<Chart> {
    let figure = |pair: &PairSpeed| match metric {
        Metric::Bandwidth => Some(pair.bytes_per_second as f64),
        Metric::Latency => Some(pair.latency_nanoseconds? as f64 / 1e9),
    };
    let all = || peers.iter().flat_map(|it| &it.pairs);
    let most = all().filter_map(figure).max_by(f64::total_cmp);
    let most = most.filter(|it| *it > 0.0)?;
    let title = match metric {
        Metric::Bandwidth => "Bandwidth of each node's pairs",
        Metric::Latency => "Latency of each node's pairs",
    };
    let mut chart = Chart::new(title, hosts);
    let tick = |share: f64| (height(share), metric.show(most * share));
    chart.ticks = vec![(height(0.0), "0".into()), tick(0.5), tick(1.0)];
    let slow = Vec::from_iter(peers.iter().flat_map(|it| it.slow_nodes.iter().copied()));
    for (pair, figure) in all().filter_map(|it| Some((it, figure(it)?))) {
        let has_slow_port = pair.nodes.iter().any(|it| slow.contains(it));
        for node in pair.nodes {
            if !has_slow_port || slow.contains(&node) {
                chart.add(mark_of(pair), node, height(figure / most));
            }
        }
    }
    slow.iter().for_each(|it| chart.label(*it, hosts[*it]));
    Some(chart)
}
