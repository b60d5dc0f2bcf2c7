//! What every process and device of a node holds right now. A sample dumps no large table and stops
//! no process, so it may repeat.

mod jobs;
mod pinning;
mod traced;

use std::collections::{BTreeMap, BTreeSet};

pub use jobs::JobId;
use pintop_abi::uverbs::{OBJECT_DEVX_OBJ, OBJECT_DEVX_UMEM};
use pintop_core::{
    evidence::{Device, Node, Object, PerObject, Process, QueueCaps},
    figure::{Bound, Figure},
    units::{Address, Bytes, Pid},
};
use traced::Tracers;
pub use traced::{AskTracer, Traced, TracedDevice};

use crate::{
    holding::{Counts, Holding, sum},
    netlink::SMALL_TABLE,
    owners::{
        counts::{ObjectCounts, Owner, Processes},
        live::{CountCache, Live, NetlinkDevice},
    },
    process::{exists, user_name},
    root::Root,
    verbs,
};

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub node: Node,
    pub devices: Vec<DeviceSample>,
    /// In order of pid.
    pub processes: Vec<ProcessSample>,
    /// Whether /proc is mounted with `hidepid`, and hides other users' processes from us.
    pub hides_processes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct DeviceSample {
    /// With its use and its maxima; see [`Device::table`].
    pub device: Device,
    pub kernel: Counts,
    /// Held by processes that cannot be named: in another PID namespace, or exiting.
    pub unattributed: Counts,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessSample {
    pub pid: Pid,
    /// `None`, like its user and its sizes, if /proc hides it.
    pub uid: Option<u32>,
    pub user: Option<String>,
    pub job: Option<JobId>,
    pub holding: Holding,
    /// Its objects on each device where it has any.
    pub devices: BTreeMap<String, Counts>,
    pub evidence: Process,
}

/// Takes samples, and keeps between them what is costly to ask.
pub struct Sampler {
    root: Root,
    traced: AskTracer,
    /// By netlink index too, since a device can be replaced by another of its name.
    maxima: BTreeMap<(String, Option<u32>), (Counts, QueueCaps)>,
    users: BTreeMap<u32, String>,
    cache: CountCache,
}

impl Sampler {
    pub fn new(root: Root, traced: AskTracer) -> Self {
        Self {
            root,
            traced,
            maxima: BTreeMap::new(),
            users: BTreeMap::new(),
            cache: CountCache::default(),
        }
    }

    pub fn sample(&mut self) -> Sample {
        let root = &self.root;
        let (node, pinning) = (root.node(), pinning::pinning(root));
        let mut live = Live::new(root, &pinning, &mut self.cache);
        let mut devices = Vec::new();
        for listed in NetlinkDevice::all(root) {
            let mut device = root.device(&listed.name);
            let key = (listed.name.clone(), listed.index);
            if root.is_live() && !self.maxima.contains_key(&key) {
                let asked = verbs::Context::open(&listed.name).and_then(|open| open.maxima());
                self.maxima
                    .extend(asked.map(|maxima| (key.clone(), maxima)));
            }
            (device.max, device.caps) = self.maxima.get(&key).copied().unwrap_or_default();
            devices.push((device, listed.count(SMALL_TABLE, &mut live)));
        }
        let owners = devices.iter().flat_map(|(_, objects)| objects.held.keys());
        let owners = owners.filter_map(|owner| match owner {
            Owner::Process(pid) => Some(*pid),
            Owner::Kernel | Owner::Unknown => None,
        });
        let pids: BTreeSet<Pid> = owners.chain(pinning.iter().copied()).collect();
        let own_cgroups = root.text("/proc/self/cgroup").unwrap_or_default();
        let (mut processes, mut tracers) = (Vec::new(), Tracers::new(self.traced));
        for pid in pids {
            let Some(mut process) = identify(root, pid, &own_cgroups, &mut live) else {
                continue;
            };
            let traced = tracers.ask(pid, process.uid, &process.job);
            count_objects(&mut process, &devices, &mut live, traced);
            let name = |uid| {
                self.users
                    .entry(uid)
                    .or_insert_with(|| user_name(uid))
                    .clone()
            };
            process.user = process.uid.map(name);
            processes.push(process);
        }
        let device = |(device, objects): (Device, ObjectCounts)| DeviceSample {
            device: with_use(device, &objects, &processes, &node),
            kernel: objects.of(Owner::Kernel),
            unattributed: objects.of(Owner::Unknown),
        };
        Sample {
            devices: devices.into_iter().map(device).collect(),
            hides_processes: root.process(Pid(1)).status().is_err(),
            node,
            processes,
        }
    }
}

/// `None` if it has gone.
fn identify(root: &Root, pid: Pid, own_cgroups: &str, live: &mut Live) -> Option<ProcessSample> {
    let mut sample = ProcessSample {
        pid,
        ..ProcessSample::default()
    };
    if let Some(process) = root.process(pid).living() {
        sample.evidence = process.evidence().ok()?;
        sample.evidence.mappings = live.mappings(process);
        sample.uid = Some(process.status().ok()?.uid);
        sample.job = jobs::job_of(process, &process.identity(), own_cgroups);
    } else if root.process(pid).status().is_ok() || !exists(root, pid) {
        return None;
    }
    sample.evidence.pid = Some(pid);
    Some(sample)
}

fn count_objects(
    process: &mut ProcessSample,
    devices: &[(Device, ObjectCounts)],
    live: &mut Live,
    traced: Option<Traced>,
) {
    let (pid, owner) = (process.pid, Owner::Process(process.pid));
    let mut each = Vec::new();
    for (device, objects) in devices {
        let mut held = Holding {
            objects: objects.of(owner),
            devx: Some(Figure::measured(0)),
            ..Holding::default()
        };
        if objects.held.contains_key(&owner) {
            let is_exact = Object::ALL
                .iter()
                .all(|object| held.objects[*object].is_some_and(Figure::is_exact));
            match traced.as_ref().and_then(|it| it.devices.get(&device.name)) {
                Some(counted) if !is_exact || hides_objects(device) => {
                    held.objects =
                        Counts::from_fn(|object| Some(Figure::measured(counted.objects[object])));
                    held.devx = Some(Figure::measured(counted.devx));
                }
                _ if hides_objects(device) => {
                    let kinds = [OBJECT_DEVX_OBJ, OBJECT_DEVX_UMEM];
                    held.devx = sum(kinds.map(|id| live.borrow_count(pid, &device.name, id)));
                    held.objects = beside_devx(held.objects, held.devx);
                }
                _ => {}
            }
            process.devices.insert(device.name.clone(), held.objects);
        }
        each.push(held);
    }
    let evidence = &mut process.evidence;
    process.holding = Holding {
        pinned: evidence.pinned.map(|pinned| pinned.value),
        locked: evidence.locked,
        resident: evidence.resident,
        registrations: traced.map(|it| it.registrations),
        ..Holding::sum(each.iter())
    };
    evidence.objects = process.holding.objects;
}

fn hides_objects(device: &Device) -> bool {
    device.driver().is_some_and(|driver| driver.hides_objects)
}

/// Any DEVX object may be a queue or a memory key that netlink did not count.
fn beside_devx(counts: Counts, devx: Option<Figure>) -> Counts {
    Counts::from_fn(|object| match counts[object]? {
        count
            if devx == Some(Figure::measured(0))
                || matches!(object, Object::Mr | Object::Context) =>
        {
            Some(count)
        }
        count if count.bound == Bound::AtMost => Some(Figure::modelled(count.value)),
        count => Some(count.at_least()),
    })
}

fn with_use(
    mut device: Device,
    objects: &ObjectCounts,
    processes: &[ProcessSample],
    node: &Node,
) -> Device {
    device.used = PerObject::from_fn(|object| {
        let total = crate::devices::total(&device, object, objects.totals[object]?);
        // The owners' own counts can include DEVX objects, which netlink's total leaves out.
        let owners = processes
            .iter()
            .filter_map(|it| Some(it.devices.get(&device.name)?[object]));
        let others = [Owner::Kernel, Owner::Unknown].map(|owner| objects.of(owner)[object]);
        let by_owner = sum(owners.chain(others))
            .filter(|sum| sum.proves_at_least() && sum.value > total.value);
        Some(
            by_owner
                .filter(|_| !total.is_exact())
                .map_or(total, Figure::at_least),
        )
    });
    let lengths = objects
        .lengths
        .iter()
        .flatten()
        .map(|(_, length)| (1, *length));
    // Where the table is too large to dump, each process's regions are taken to be of its average
    // size.
    let averages = processes
        .iter()
        .filter(|_| objects.lengths.is_none())
        .filter_map(|process| {
            let here = objects.of(Owner::Process(process.pid)).mr?.value;
            Some((
                here,
                Bytes(
                    process
                        .holding
                        .pinned?
                        .0
                        .checked_div(process.holding.objects.mr?.value)?,
                ),
            ))
        });
    let regions = lengths.chain(averages);
    if objects.totals.mr.is_some() {
        let registered = regions
            .clone()
            .map(|(count, length)| length.times(count))
            .sum();
        let figure = if objects.lengths.is_some() {
            Figure::measured
        } else {
            Figure::modelled
        };
        device.registered = Some(figure(registered));
        let mtt = device
            .driver()
            .and_then(|driver| driver.mtt?(&device, node));
        device.mtt_entries = mtt.map(|mtt| {
            let cost = |length: Bytes| {
                mtt.cost(length.pages(Address(0), node.page_size.unwrap_or(Bytes(4096))))
            };
            let each = regions.map(|(count, length)| cost(length).saturating_mul(count));
            Figure::modelled(each.fold(0, u64::saturating_add))
        });
    }
    device
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_are_a_lower_bound_unless_there_is_no_devx_object() {
        let four = Figure::measured(4);
        let beside = |devx: Option<u64>| {
            beside_devx(Counts::from_fn(|_| Some(four)), devx.map(Figure::measured))
        };
        assert_eq!(
            [None, Some(9), Some(0)].map(|devx| beside(devx).qp),
            [four.at_least(), four.at_least(), four].map(Some)
        );
        assert_eq!(beside(None).mr, Some(four));
    }
}
