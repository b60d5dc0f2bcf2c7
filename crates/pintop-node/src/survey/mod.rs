//! What every process, job and device of a node holds right now, and how near each is to its
//! limits. A survey dumps no large table and stops no process, so it may repeat.

pub(crate) mod census;
mod holding;
mod jobs;
pub(crate) mod processes;

use std::collections::{BTreeMap, BTreeSet};

use census::{Census, Dumps, Owner, Processes};
pub use holding::{Counts, Holding, sum};
pub use jobs::JobId;
use pintop_abi::uverbs::{OBJECT_DEVX_OBJ, OBJECT_DEVX_UMEM};
use pintop_core::{
    evidence::{Device, Evidence, Node, Object, PerObject, Process, QueueCaps},
    figure::{Bound, Figure},
    finding::{Finding, Usage},
    judge,
    rules::Scope,
    units::{Address, Bytes, Pid},
    usage,
};
pub use processes::exists;
use processes::{Live, Remembered};

use crate::{
    Root,
    netlink::{Netlink, SMALL_TABLE},
    process::user_name,
    verbs,
};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub node: Node,
    /// The limits that the whole node shares.
    pub limits: Vec<Usage>,
    pub devices: Vec<DeviceUse>,
    /// In order of pid.
    pub processes: Vec<ProcessUse>,
    /// Whether /proc is mounted with `hidepid`, and hides other users' processes from us.
    pub hides_processes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct DeviceUse {
    /// With its use and its maxima; see [`Device::table`].
    pub device: Device,
    /// The limits that all its users share.
    pub limits: Vec<Usage>,
    pub kernel: Counts,
    /// Held by processes that cannot be named: in another PID namespace, or exiting.
    pub unattributed: Counts,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessUse {
    pub pid: Pid,
    /// `None`, like its user and its sizes, if /proc hides it.
    pub command: Option<String>,
    pub uid: Option<u32>,
    pub user: Option<String>,
    pub job: Option<JobId>,
    pub rank: Option<u32>,
    pub holding: Holding,
    /// The devices on which it holds anything.
    pub devices: Vec<String>,
    /// Every limit that it runs under and of which something is known, the nearest first.
    pub limits: Vec<DeviceLimit>,
    /// What the judge says of the limits that it is near.
    pub findings: Vec<Finding>,
    /// What the rules were given.
    pub evidence: Process,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceLimit {
    pub usage: Usage,
    /// For a limit that each device has of its own.
    pub device: Option<String>,
}

impl DeviceLimit {
    pub fn share(&self) -> Option<f64> {
        self.usage.reading.gauge.share()
    }
}

impl ProcessUse {
    pub fn nearest(&self) -> Option<&DeviceLimit> {
        self.limits.first().filter(|limit| limit.share().is_some())
    }
}

/// The processes of one job, or with no `id` those of none.
#[derive(Clone, Debug)]
pub struct JobUse<'a> {
    pub id: Option<&'a JobId>,
    pub holding: Holding,
    pub processes: Vec<&'a ProcessUse>,
}

impl<'a> JobUse<'a> {
    /// Groups processes by job, and keeps their order within each.
    pub fn group(processes: impl IntoIterator<Item = &'a ProcessUse>) -> Vec<Self> {
        let mut jobs: BTreeMap<Option<&JobId>, Vec<&ProcessUse>> = BTreeMap::new();
        for process in processes {
            jobs.entry(process.job.as_ref()).or_default().push(process);
        }
        let job = |(id, processes): (_, Vec<&'a ProcessUse>)| Self {
            id,
            holding: Holding::sum(processes.iter().map(|process| &process.holding)),
            processes,
        };
        jobs.into_iter().map(job).collect()
    }

    /// The user, if all its processes have the same.
    pub fn user(&self) -> Option<&'a str> {
        let first = self.processes.first()?.user.as_deref();
        first.filter(|_| {
            self.processes
                .iter()
                .all(|process| process.user.as_deref() == first)
        })
    }

    pub fn nearest(&self) -> Option<&'a DeviceLimit> {
        self.processes
            .iter()
            .filter_map(|process| process.nearest())
            .min_by(|a, b| nearest_first(a, b))
    }

    /// The findings of these jobs' processes, with one that several share given once.
    pub fn findings(jobs: &[Self]) -> Vec<&'a Finding> {
        let mut said = std::collections::HashSet::new();
        let all = jobs
            .iter()
            .flat_map(|job| &job.processes)
            .flat_map(|process| &process.findings);
        all.filter(|finding| said.insert((finding.cause, &finding.subject, &finding.claim)))
            .collect()
    }
}

impl Survey {
    pub fn jobs(&self) -> Vec<JobUse<'_>> {
        JobUse::group(&self.processes)
    }

    /// Over all processes, without the kernel.
    pub fn total(&self) -> Holding {
        Holding::sum(self.processes.iter().map(|process| &process.holding))
    }
}

/// Takes surveys, and keeps between them what is costly to ask.
pub struct Surveyor {
    root: Root,
    /// By netlink index too, since a device can be replaced by another of its name.
    maxima: BTreeMap<(String, Option<u32>), (Counts, QueueCaps)>,
    users: BTreeMap<u32, String>,
    remembered: Remembered,
}

impl Surveyor {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            maxima: BTreeMap::new(),
            users: BTreeMap::new(),
            remembered: Remembered::default(),
        }
    }

    pub fn survey(&mut self) -> Survey {
        let root = &self.root;
        let (node, pinning) = (root.node(), processes::pinning(root));
        let mut live = Live::new(root, &pinning, &mut self.remembered);
        let mut devices = Vec::new();
        for (name, index, netlink) in &netlink_devices(root) {
            let mut device = root.device(name);
            let key = (name.clone(), *index);
            if root.is_live() && !self.maxima.contains_key(&key) {
                let asked = verbs::Context::open(name).and_then(|open| open.maxima());
                self.maxima
                    .extend(asked.map(|maxima| (key.clone(), maxima)));
            }
            (device.max, device.caps) = self.maxima.get(&key).copied().unwrap_or_default();
            let dumps = netlink
                .as_ref()
                .zip(*index)
                .map(|(netlink, index)| Dumps::read(netlink, index, SMALL_TABLE));
            let census = Census::take(name, &dumps.unwrap_or_default(), &mut live);
            devices.push((device, census));
        }
        let holders = devices.iter().flat_map(|(_, census)| census.held.keys());
        let holders = holders.filter_map(|owner| {
            if let Owner::Process(pid) = owner {
                Some(*pid)
            } else {
                None
            }
        });
        let pids: BTreeSet<Pid> = holders.chain(pinning.iter().copied()).collect();
        let own_cgroups = root.text("/proc/self/cgroup").unwrap_or_default();
        let mut found: Vec<_> = pids
            .into_iter()
            .filter_map(|pid| describe(root, pid, &own_cgroups, &devices, &mut live))
            .collect();

        let mut survey = Survey {
            node,
            hides_processes: hides_processes(root),
            ..Survey::default()
        };
        let mut evidence = Evidence {
            node: survey.node.clone(),
            ..Evidence::default()
        };
        survey.limits = in_scope(&evidence, Scope::Node);
        for (device, census) in devices {
            evidence.device = Some(with_use(device, &census, &found, &evidence));
            let limits = in_scope(&evidence, Scope::Device);
            let (kernel, unattributed) = (census.of(Owner::Kernel), census.of(Owner::Unknown));
            survey
                .devices
                .extend(evidence.device.take().map(|device| DeviceUse {
                    device,
                    limits,
                    kernel,
                    unattributed,
                }));
        }
        for (mut process, facts) in found.drain(..) {
            process.user = process.uid.map(|uid| {
                self.users
                    .entry(uid)
                    .or_insert_with(|| user_name(uid))
                    .clone()
            });
            evidence.process = facts;
            weigh(&mut process, &mut evidence, &survey.devices);
            survey.processes.push(ProcessUse {
                evidence: std::mem::take(&mut evidence.process),
                ..process
            });
        }
        survey
    }
}

/// Each device's name and netlink index, with a socket of its own: one that timed out on a hung
/// device still has that device's answer to come.
pub(crate) fn netlink_devices(root: &Root) -> Vec<(String, Option<u32>, Option<Netlink>)> {
    let names = root.device_names();
    let open = || root.is_live().then(Netlink::open).and_then(Result::ok);
    let listed = names
        .first()
        .and_then(|_| open()?.devices().ok())
        .unwrap_or_default();
    let index = |name: &String| {
        listed
            .iter()
            .find(|(_, listed)| listed == name)
            .map(|(index, _)| *index)
    };
    names
        .iter()
        .map(|name| (name.clone(), index(name), open()))
        .collect()
}

/// `None` if it has gone.
fn describe(
    root: &Root,
    pid: Pid,
    own_cgroups: &str,
    devices: &[(Device, Census)],
    live: &mut Live,
) -> Option<(ProcessUse, Process)> {
    let mut described = ProcessUse {
        pid,
        ..ProcessUse::default()
    };
    let mut facts = Process {
        pid: Some(pid),
        ..Process::default()
    };
    if let Some(process) = root.process(pid).living() {
        let identity = process.identity();
        facts = Process {
            pid: Some(pid),
            mappings: live.mappings(process),
            ..process.evidence().ok()?
        };
        described.uid = Some(process.status().ok()?.uid);
        described.job = jobs::job_of(process, &identity, own_cgroups);
    } else if root.process(pid).status().is_ok() || !processes::exists(root, pid) {
        return None;
    }
    let mut each = Vec::new();
    for (device, census) in devices {
        let mut held = Holding {
            objects: census.of(Owner::Process(pid)),
            ..Holding::default()
        };
        held.devx = Some(Figure::measured(0));
        if census.held.contains_key(&Owner::Process(pid)) {
            described.devices.push(device.name.clone());
            if hides_objects(device) {
                held.devx = sum([OBJECT_DEVX_OBJ, OBJECT_DEVX_UMEM]
                    .map(|id| live.borrow_count(pid, &device.name, id)));
                held.objects = beside_devx(held.objects, held.devx);
            }
        }
        each.push(held);
    }
    let pinned = facts.pinned.map(|pinned| pinned.value);
    described.holding = Holding {
        pinned,
        locked: facts.locked,
        resident: facts.resident,
        ..Holding::sum(each.iter())
    };
    facts.objects = described.holding.objects;
    Some((
        ProcessUse {
            command: facts.command.clone(),
            rank: facts.rank,
            ..described
        },
        facts,
    ))
}

fn hides_objects(device: &Device) -> bool {
    device.driver().is_some_and(|driver| driver.hides_objects)
}

/// Any DEVX object may be a queue that netlink did not count.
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
    census: &Census,
    found: &[(ProcessUse, Process)],
    evidence: &Evidence,
) -> Device {
    device.used = PerObject::from_fn(|object| {
        Some(crate::devices::total(
            &device,
            object,
            census.totals[object]?,
        ))
    });
    let lengths = census
        .lengths
        .iter()
        .flatten()
        .map(|(_, length)| (1, *length));
    // Where the table is too large to dump, each process's regions are taken to be of its average
    // size.
    let averages = found
        .iter()
        .filter(|_| census.lengths.is_none())
        .filter_map(|(process, _)| {
            let here = census.of(Owner::Process(process.pid)).mr?.value;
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
    if census.totals.mr.is_some() {
        let registered = regions
            .clone()
            .map(|(count, length)| length.times(count))
            .sum();
        let figure = if census.lengths.is_some() {
            Figure::measured
        } else {
            Figure::modelled
        };
        device.registered = Some(figure(registered));
        let mtt = device
            .driver()
            .and_then(|driver| driver.mtt?(&device, &evidence.node));
        device.mtt_entries = mtt.map(|mtt| {
            let cost = |length: Bytes| mtt.cost(length.pages(Address(0), evidence.page()));
            let each = regions.map(|(count, length)| cost(length).saturating_mul(count));
            Figure::modelled(each.fold(0, u64::saturating_add))
        });
    }
    device
}

fn in_scope(evidence: &Evidence, scope: Scope) -> Vec<Usage> {
    usage(evidence)
        .into_iter()
        .filter(|usage| usage.cause.rule().scope == scope)
        .collect()
}

/// Asks the rules about a process on each of its devices in turn.
fn weigh(process: &mut ProcessUse, evidence: &mut Evidence, devices: &[DeviceUse]) {
    let used = devices
        .iter()
        .map(|used| &used.device)
        .filter(|device| process.devices.contains(&device.name));
    for device in std::iter::once(None).chain(used.map(Some)) {
        evidence.device = device.cloned();
        for usage in usage(evidence) {
            let on_device = usage.cause.rule().scope == Scope::Device
                || usage.cause == pintop_core::Cause::RdmaCgroup;
            if on_device == device.is_some() {
                process.limits.push(DeviceLimit {
                    usage,
                    device: device.map(|device| device.name.clone()),
                });
            }
        }
        for finding in device.iter().flat_map(|_| judge(&*evidence).findings) {
            if process
                .findings
                .iter()
                .all(|other| !other.says_the_same_as(&finding))
            {
                process.findings.push(finding);
            }
        }
    }
    process.limits.sort_by(nearest_first);
}

fn nearest_first(a: &DeviceLimit, b: &DeviceLimit) -> std::cmp::Ordering {
    b.share()
        .unwrap_or(-1.0)
        .total_cmp(&a.share().unwrap_or(-1.0))
}

fn hides_processes(root: &Root) -> bool {
    root.process(Pid(1)).status().is_err()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use pintop_core::Cause;

    use super::*;

    fn process(root: &Root, pid: u32, name: &str, parent: u32, pinned_kib: u64, environment: &str) {
        let directory = root.path(&format!("/proc/{pid}"));
        fs::create_dir_all(&directory).unwrap();
        let status = format!(
            "Name:\t{name}\nTgid:\t{pid}\nPPid:\t{parent}\nUid:\t4242\nVmLck:\t0 kB\nVmPin:\t{pinned_kib} kB\nVmRSS:\t900 kB\n"
        );
        fs::write(directory.join("status"), status).unwrap();
        fs::write(
            directory.join("limits"),
            "Max locked memory  1048576  1048576  bytes\n",
        )
        .unwrap();
        fs::write(directory.join("environ"), environment.replace(' ', "\0")).unwrap();
    }

    #[test]
    fn ranks_are_grouped_under_their_launcher_and_a_process_that_vanishes_is_left_out() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::at(directory.path());
        process(&root, 10, "mpiexec", 1, 0, "");
        process(&root, 11, "hydra_pmi_proxy", 10, 0, "");
        process(&root, 12, "sh", 11, 0, "PMI_RANK=0");
        process(&root, 13, "app", 12, 512, "PMI_RANK=0");
        process(&root, 14, "app", 11, 1000, "PMI_RANK=1");
        process(&root, 20, "other", 1, 4, "LSB_JOBID=9");
        process(&root, 30, "going", 1, 4, "");
        fs::remove_file(root.path("/proc/30/limits")).unwrap();

        let survey = Surveyor::new(root).survey();
        let jobs: Vec<_> = survey
            .jobs()
            .iter()
            .map(|job| (job.id.unwrap().id.clone(), job.holding.pinned))
            .collect();
        assert_eq!(
            jobs,
            [
                ("mpiexec-10".into(), Some(Bytes::kib(1512))),
                ("9".into(), Some(Bytes::kib(4)))
            ]
        );
        let nearest = survey.processes[0].nearest().unwrap();
        assert_eq!(
            (nearest.usage.cause, nearest.share()),
            (Cause::Memlock, Some(0.5))
        );
        assert!(
            survey.processes[1].holding.is_overcharged()
                && !survey.processes[0].holding.is_overcharged()
        );
    }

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
