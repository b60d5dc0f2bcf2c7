//! Many records, made from the real record of one rank that failed in the lab.
//!
//! `many-records DIR NODES RANKS_ON_EACH` makes those of one large job. Five eighths of the way
//! through the nodes is one that uses about three times as much as the others, and whose first rank
//! fails. Every timeline is as long as a collector lets it get.
//!
//! `many-records --spool DIR JOBS` makes that many jobs of the calling user, each on one node.

use std::{fs, path::Path};

use pintop_core::{evidence::Ending, rules::Scope, units::Pid};
use pintop_record::{NodeRecord, ProcessRecord, Record, Spool};

const REAL: &str = include_str!("../../../crates/pintop/tests/released/record-1.pintop");
const POINTS: u32 = 96;
const SECONDS: f64 = 2691.0;

#[derive(Clone, Copy)]
struct Shape {
    nodes: u32,
    ranks_on_each: u32,
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |text: &String| text.parse().expect("a number");
    let real = Record::parse(REAL).unwrap();
    match &arguments[..] {
        [flag, directory, jobs] if flag == "--spool" => fill_spool(&real, directory, number(jobs)),
        [directory, nodes, each] => {
            let shape = Shape {
                nodes: number(nodes),
                ranks_on_each: number(each),
            };
            for index in 0..shape.nodes {
                node(&real, shape, index)
                    .save(Path::new(directory))
                    .unwrap();
            }
        }
        _ => panic!("usage: many-records DIR NODES RANKS_ON_EACH, or --spool DIR JOBS"),
    }
}

/// One job in ten has failed. The files are links to a few, to save room.
fn fill_spool(real: &Record, directory: &str, jobs: u32) {
    const LINKS_TO_EACH: u32 = 1000;
    let (spool, mut originals) = (Spool::at(directory), Vec::new());
    let shape = Shape {
        nodes: 10,
        ranks_on_each: 1,
    };
    for job in 0..jobs {
        let path = spool
            .job_directory(&job.to_string())
            .unwrap()
            .join("node.pintop");
        let index = job % shape.nodes;
        if job % (LINKS_TO_EACH * shape.nodes) < shape.nodes {
            fs::write(&path, node(real, shape, index).to_bytes().unwrap()).unwrap();
            originals.push(path);
        } else {
            let latest = originals.len() - shape.nodes as usize;
            fs::hard_link(&originals[latest + index as usize], path).unwrap();
        }
    }
}

fn node(real: &Record, shape: Shape, index: u32) -> NodeRecord {
    let host = format!("node{index:0width$}", width = shape.nodes.to_string().len());
    let ranks = (0..shape.ranks_on_each).map(|local| {
        rank(
            real.clone(),
            shape,
            &host,
            index * shape.ranks_on_each + local,
        )
    });
    NodeRecord {
        ranks: ranks.collect(),
        host,
        collector: Pid(19_999),
        started: real.header.started,
        updated: real.header.started + SECONDS,
    }
}

fn rank(mut record: Record, shape: Shape, host: &str, rank: u32) -> Record {
    let (node, local) = (rank / shape.ranks_on_each, rank % shape.ranks_on_each);
    let is_odd = node == shape.nodes * 5 / 8;
    let header = &mut record.header;
    (header.host, header.updated) = (host.into(), header.started + SECONDS);
    header.identity.rank = Some(rank);
    header.identity.ranks = Some(shape.nodes * shape.ranks_on_each);
    if !is_odd || local > 0 {
        (record.incidents, header.ending) = (Vec::new(), Some(Ending::Signal(15)));
    }
    let (pid, process) = (Some(Pid(20_000 + local)), &mut record.processes[0]);
    let of_node = match is_odd {
        true => 1.0,
        false => 0.28 + 0.08 * chance(node, 0),
    };
    let of_rank = of_node * (1.0 - 0.1 * chance(rank, 1));
    shrink(process, of_node, of_rank, rank);
    process.ended = Some(header.updated);
    for incident in &mut record.incidents {
        (incident.first, incident.last) = (header.updated, header.updated);
        let failure = incident.evidence.failure.as_mut().unwrap();
        (failure.host, failure.rank, failure.pid) = (Some(host.into()), Some(rank), pid);
        (failure.time, failure.after) = (Some(header.updated), Some(SECONDS));
    }
    let calls = record.incidents.iter_mut().map(|it| &mut it.evidence);
    for evidence in calls.chain([&mut process.last]) {
        evidence.node.host = Some(host.into());
        (evidence.process.rank, evidence.process.pid) = (Some(rank), pid);
        evidence.holders.clear();
    }
    record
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
