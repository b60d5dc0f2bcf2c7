//! Registers up to a given amount in steps, and stops while the node and the cgroup still have
//! memory.

use std::{
    fs,
    time::{Duration, Instant},
};

use pintop_core::{
    evidence::{Device, Evidence, Failure, Probe, ProbeEnd},
    figure::{Figure, Gauge},
    units::Bytes,
};

use crate::{devices, netlink::Netlink, process::Proc, verbs::Context};

/// How often progress is reported, so that a long probe is not taken for a hang.
const HEARTBEAT: Duration = Duration::from_millis(500);

const LARGEST_STEP: Bytes = Bytes::mib(64);
/// A tenth of every pool of memory stays free, and at least this much.
const LEAST_SPARED: Bytes = Bytes::mib(64);

pub fn probe(
    us: Proc,
    context: &Context,
    device: &Device,
    wanted: Bytes,
    advance: impl Fn(Bytes),
) -> Probe {
    // If memory runs out meanwhile, the kernel should kill pintop and not a job.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    advance(Bytes(0));
    let page = Bytes(rustix::param::page_size() as u64);
    let domain = match context.domain() {
        Ok(domain) => domain,
        Err(failure) => {
            return Probe {
                wanted,
                registered: Bytes(0),
                stop: refused(us, device, *failure, Bytes(0)),
            };
        }
    };
    let (mut regions, mut registered, mut step, mut told) =
        (Vec::new(), Bytes(0), LARGEST_STEP, Instant::now());
    let mut tell = |registered| {
        if told.elapsed() > HEARTBEAT {
            advance(registered);
            told = Instant::now();
        }
    };
    let bound_to = numa_nodes(us);
    let stop = loop {
        if registered >= wanted {
            break ProbeEnd::Reached;
        }
        let (room, pool) = room(us, bound_to.as_deref());
        if room < Bytes::mib(4) {
            break ProbeEnd::Spared(pool);
        }
        // A quarter at a time, since other probes may be measuring the same room.
        let length = step.min(Bytes::mib(room.0 >> 22)).min(wanted - registered);
        match domain.register(length) {
            Ok(region) => {
                regions.push(region);
                registered += length;
            }
            Err(_) if length > page => step = page.times((length.0 / page.0 / 2).max(1)),
            Err(failure) => break refused(us, device, *failure, registered),
        }
        tell(registered);
    };
    while regions.pop().is_some() {
        tell(registered);
    }
    Probe {
        wanted,
        registered,
        stop,
    }
}

/// What may still be taken from the tightest pool, and that pool's name.
fn room(us: Proc, bound_to: Option<&[String]>) -> (Bytes, String) {
    let spare = |pool: Gauge<Bytes>| {
        Some(Bytes(pool.free()?) - Bytes(pool.limit()?.value.0 / 10).max(LEAST_SPARED))
    };
    // Unknown memory counts as none.
    let node = (
        spare(us.root.memory()).unwrap_or_default(),
        "the node's RAM".to_owned(),
    );
    let cgroup = us
        .memory_cgroup()
        .and_then(|cgroup| Some((spare(cgroup.memory)?, "the job's memory cgroup".into())));
    let numa = bound_to.and_then(|nodes| {
        Some((
            spare(numa_memory(us, nodes)?)?,
            "the NUMA nodes that it is bound to".into(),
        ))
    });
    cgroup.into_iter().chain(numa).fold(node, Ord::min)
}

/// The NUMA nodes that a policy or a cpuset confines the process to; `None` if it may use all.
fn numa_nodes(us: Proc) -> Option<Vec<String>> {
    let policies = us.text("numa_maps").unwrap_or_default();
    let bound = policies
        .split_whitespace()
        .nth(1)
        .filter(|policy| policy.starts_with("bind"));
    let allowed = match bound.and_then(|policy| policy.rsplit(':').next()) {
        Some(list) => numbers(list)?,
        None => us
            .status()
            .ok()?
            .memory_nodes?
            .into_iter()
            .flat_map(|(first, last)| first..=last)
            .collect(),
    };
    let all = numbers(&us.root.line("/sys/devices/system/node/has_memory")?)?;
    (allowed != all).then(|| {
        allowed
            .iter()
            .map(|number| format!("node{number}"))
            .collect()
    })
}

/// `0-1,4` is 0, 1 and 4.
fn numbers(list: &str) -> Option<Vec<u32>> {
    let mut all = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        all.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(all)
}

fn numa_memory(us: Proc, nodes: &[String]) -> Option<Gauge<Bytes>> {
    let read = |node: &String| {
        us.root
            .text(&format!("/sys/devices/system/node/{node}/meminfo"))
            .ok()
    };
    let text: String = nodes.iter().filter_map(read).collect();
    let sum = |key: &str| -> Bytes {
        let each = text.lines().filter_map(|line| {
            line.split_once(key)?
                .1
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        });
        each.map(Bytes::kib).sum()
    };
    let total = sum("MemTotal:");
    (total > Bytes(0)).then(|| {
        Gauge::measured(
            total - sum("MemFree:") - sum("Inactive(file):"),
            Some(total),
        )
    })
}

/// Reads everything while the regions are still held.
fn refused(us: Proc, device: &Device, failure: Failure, registered: Bytes) -> ProbeEnd {
    let mut device = Device {
        registered: Some(Figure::measured(registered)),
        ..device.clone()
    };
    let (mut process, node) = (us.evidence().unwrap_or_default(), us.root.node());
    process.mappings = us.count_mappings().ok().map(Figure::measured);
    device.used = Netlink::open()
        .map(|netlink| devices::count(&netlink, &device))
        .unwrap_or_default();
    // Every step is a power of two of pages or near one, so little of the table is lost to
    // rounding.
    device.mtt_entries = node
        .page_size
        .map(|page| Figure::modelled(registered.0 / page.0).at_least());
    ProbeEnd::Refused(Box::new(Evidence {
        failure: Some(failure),
        process,
        device: Some(device),
        node,
        ..Evidence::default()
    }))
}
