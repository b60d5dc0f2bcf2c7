//! `many-records DIR NODES RANKS_ON_EACH`: the records of a large job, made from the real record of
//! one rank that failed in the lab. Five eighths of the way through the nodes is one that uses
//! about three times as much as the others, and whose first rank fails. Every timeline is as long
//! as a parent lets it get.

use std::path::Path;

use pintop_core::{evidence::Ending, rules::Scope, units::Pid};
use pintop_record::{ProcessRecord, Record};

const REAL: &str = include_str!("../../../crates/pintop/tests/released/record-1.pintop");
const POINTS: u32 = 96;
const SECONDS: f64 = 2691.0;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, directory, nodes, each] = &arguments[..] else {
        panic!("usage: many-records DIR NODES RANKS_ON_EACH")
    };
    let [nodes, each]: [u32; 2] = [nodes, each].map(|number| number.parse().expect("a number"));
    let real = Record::parse(REAL).unwrap();
    for rank in 0..nodes * each {
        let (node, mut record) = (rank / each, real.clone());
        let (host, is_odd) = (
            format!("node{node:0width$}", width = nodes.to_string().len()),
            node == nodes * 5 / 8,
        );
        let header = &mut record.header;
        (header.host, header.updated) = (host.clone(), header.started + SECONDS);
        (header.identity.rank, header.identity.ranks) = (Some(rank), Some(nodes * each));
        if !is_odd || rank % each > 0 {
            (record.incidents, header.ending) = (Vec::new(), Some(Ending::Signal(15)));
        }
        let (pid, process) = (Some(Pid(20_000 + rank % each)), &mut record.processes[0]);
        let of_node = if is_odd {
            1.0
        } else {
            0.28 + 0.08 * chance(node, 0)
        };
        shrink(
            process,
            of_node,
            of_node * (1.0 - 0.1 * chance(rank, 1)),
            rank,
        );
        process.ended = Some(header.updated);
        for incident in &mut record.incidents {
            (incident.first, incident.last) = (header.updated, header.updated);
            let failure = incident.evidence.failure.as_mut().unwrap();
            (failure.host, failure.rank, failure.pid) = (Some(host.clone()), Some(rank), pid);
            (failure.time, failure.after) = (Some(header.updated), Some(SECONDS));
        }
        for evidence in record
            .incidents
            .iter_mut()
            .map(|incident| &mut incident.evidence)
            .chain([&mut process.last])
        {
            (
                evidence.node.host,
                evidence.process.rank,
                evidence.process.pid,
            ) = (Some(host.clone()), Some(rank), pid);
            evidence.holders.clear();
        }
        record.save(Path::new(directory)).unwrap();
    }
}

/// From 0 to 1, and the same for the same arguments.
fn chance(who: u32, what: u32) -> f64 {
    let mixed = (u64::from(who) << 32 | u64::from(what))
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64 / f64::from(1 << 24)
}

fn shrink(process: &mut ProcessRecord, of_node: f64, of_rank: f64, rank: u32) {
    let scale = |value: &mut u64, by: f64| *value = (*value as f64 * by).ceil() as u64;
    let sites = process
        .sites
        .iter_mut()
        .flat_map(|site| [&mut site.peak.count, &mut site.peak.bytes.0]);
    let peaks = process
        .peaks
        .pinned
        .iter_mut()
        .map(|bytes| &mut bytes.0)
        .chain(&mut process.peaks.objects.mr);
    let sizes = process.sizes.iter_mut().map(|class| &mut class.peak_count);
    sites
        .chain(peaks)
        .chain(sizes)
        .for_each(|value| scale(value, of_rank));
    for cgroup in process.last.process.rdma_cgroups.iter_mut().flatten() {
        cgroup
            .objects
            .used
            .iter_mut()
            .for_each(|used| scale(&mut used.value, of_node));
    }
    for series in &mut process.timeline {
        let peak = &mut series.peak.gauge.used.as_mut().unwrap().value;
        scale(
            peak,
            if series.cause.rule().scope == Scope::Process {
                of_rank
            } else {
                of_node
            },
        );
        let point = |index: u32| {
            let part = f64::from(index) / f64::from(POINTS - 1);
            let used = 1.0 - (1.0 - part) * (0.8 + 0.05 * chance(rank, index));
            ((SECONDS * part).round(), (*peak as f64 * used) as u64)
        };
        (series.points, series.forecast) = ((0..POINTS).map(point).collect(), None);
    }
}
