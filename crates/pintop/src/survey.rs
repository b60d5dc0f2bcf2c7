//! A sample of the node, with how near each process, job and device is to its limits. `ps`, `top`
//! and `export` draw it.

use std::collections::BTreeMap;

use pintop_core::{
    evidence::{Device, Evidence, Node, Object, Process},
    finding::{Finding, Usage},
    judge,
    rules::Scope,
    units::Pid,
    usage,
};
use pintop_node::{
    Root,
    sample::{Sample, Sampler, Traced, TracedDevice},
};
pub use pintop_node::{
    holding::{Counts, Holding, Registrations, sum},
    sample::JobId,
};
use pintop_trace::live;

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
        let mut said: Vec<&Finding> = Vec::new();
        let all = jobs
            .iter()
            .flat_map(|job| &job.processes)
            .flat_map(|process| &process.findings);
        for finding in all {
            if !said.iter().any(|known| known.says_the_same_as(finding)) {
                said.push(finding);
            }
        }
        said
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

pub struct Surveyor(Sampler);

impl Surveyor {
    pub fn new(root: Root) -> Self {
        Self(Sampler::new(root, ask_tracer))
    }

    pub fn survey(&mut self) -> Survey {
        Survey::from(self.0.sample())
    }
}

fn ask_tracer(pid: Pid) -> Option<Traced> {
    let counts = live::counts(pid).filter(|counts| counts.complete)?;
    let device = |(name, it): (String, live::DeviceCounts)| {
        let devx = Object::ALL
            .iter()
            .map(|object| it.devx[*object])
            .fold(it.umems, u64::saturating_add);
        (
            name,
            TracedDevice {
                objects: it.objects,
                devx,
            },
        )
    };
    Some(Traced {
        registrations: Registrations {
            count: counts.registrations,
            seconds: counts.registration_seconds,
        },
        devices: counts.devices.into_iter().map(device).collect(),
    })
}

impl From<Sample> for Survey {
    fn from(sample: Sample) -> Self {
        let mut evidence = Evidence {
            node: sample.node.clone(),
            ..Evidence::default()
        };
        let mut survey = Self {
            node: sample.node,
            limits: in_scope(&evidence, Scope::Node),
            hides_processes: sample.hides_processes,
            ..Self::default()
        };
        for sampled in sample.devices {
            evidence.device = Some(sampled.device.clone());
            survey.devices.push(DeviceUse {
                device: sampled.device,
                limits: in_scope(&evidence, Scope::Device),
                kernel: sampled.kernel,
                unattributed: sampled.unattributed,
            });
        }
        for sampled in sample.processes {
            evidence.process = sampled.evidence;
            let mut process = ProcessUse {
                pid: sampled.pid,
                command: evidence.process.command.clone(),
                uid: sampled.uid,
                user: sampled.user,
                job: sampled.job,
                rank: evidence.process.rank,
                holding: sampled.holding,
                devices: sampled.devices.into_keys().collect(),
                ..ProcessUse::default()
            };
            add_limits(&mut process, &mut evidence, &survey.devices);
            process.evidence = std::mem::take(&mut evidence.process);
            survey.processes.push(process);
        }
        survey
    }
}

fn in_scope(evidence: &Evidence, scope: Scope) -> Vec<Usage> {
    usage(evidence)
        .into_iter()
        .filter(|usage| usage.cause.rule().scope == scope)
        .collect()
}

/// Asks the rules about a process on each of its devices in turn.
fn add_limits(process: &mut ProcessUse, evidence: &mut Evidence, devices: &[DeviceUse]) {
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
