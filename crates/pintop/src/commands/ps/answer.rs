//! What `ps --json` prints.

use std::collections::BTreeMap;

use pintop_core::{
    evidence::Object,
    figure::Figure,
    finding::{Finding, Usage},
    units::{Bytes, Pid},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::survey::{self, Counts, DeviceLimit, DeviceUse, Holding, JobUse, ProcessUse, Survey};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Ps")]
pub struct Answer {
    host: Option<String>,
    processes: Vec<Process>,
    jobs: Vec<Job>,
    devices: Vec<Device>,
    /// Over all processes of the node, whatever the filters.
    total: Held,
    /// The kernel's own objects, over all devices.
    kernel: Objects,
    /// Warnings about limits that the listed processes are near.
    findings: Vec<Finding>,
    /// Whether /proc hides other users' processes.
    processes_hidden: bool,
}

#[derive(Serialize, JsonSchema)]
struct Process {
    pid: Pid,
    command: Option<String>,
    user: Option<String>,
    uid: Option<u32>,
    job: Option<String>,
    rank: Option<u32>,
    devices: Vec<String>,
    #[serde(flatten)]
    held: Held,
    nearest_limit: Option<Limit>,
}

#[derive(Serialize, JsonSchema)]
struct Job {
    /// Null for the processes of no job.
    job: Option<String>,
    /// `slurm`, `pbs`, `lsf`, `sge`, `flux`, `container` or `launcher`.
    kind: Option<String>,
    user: Option<String>,
    process_count: usize,
    #[serde(flatten)]
    held: Held,
    nearest_limit: Option<Limit>,
}

#[derive(Serialize, JsonSchema)]
struct Device {
    name: String,
    driver: Option<String>,
    /// Over all processes and the kernel.
    #[serde(flatten)]
    objects: Objects,
    kernel: Objects,
    /// Held by processes that cannot be named.
    unattributed: Objects,
    limits: Vec<Usage>,
}

#[derive(Serialize, JsonSchema)]
struct Held {
    /// VmPin: a charge for each registration, which can exceed `resident_bytes`.
    pinned_bytes: Option<Bytes>,
    locked_bytes: Option<Bytes>,
    resident_bytes: Option<Bytes>,
    #[serde(flatten)]
    objects: Objects,
    /// mlx5's DEVX objects and buffers, which the other counts leave out unless it is traced.
    devx_count: Option<u64>,
    /// Since it started; `None` unless it is traced.
    registrations: Option<u64>,
    /// Spent in registering and deregistering.
    registration_seconds: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Objects {
    mr_count: Option<u64>,
    qp_count: Option<u64>,
    cq_count: Option<u64>,
    srq_count: Option<u64>,
    context_count: Option<u64>,
    /// The counts that are not exact, by field name: `at-least`, `at-most` or `about`.
    bounds: BTreeMap<String, String>,
}

#[derive(Serialize, JsonSchema)]
struct Limit {
    #[serde(flatten)]
    usage: Usage,
    device: Option<String>,
    /// Use over capacity, where 1 is full.
    share: Option<f64>,
}

impl Answer {
    pub fn new(survey: &Survey, jobs: &[JobUse]) -> Self {
        let kernel = Counts::from_fn(|object| {
            survey::sum(survey.devices.iter().map(|used| used.kernel[object]))
        });
        Self {
            host: survey.node.host.clone(),
            processes: jobs
                .iter()
                .flat_map(|job| &job.processes)
                .map(|used| process(used))
                .collect(),
            jobs: jobs.iter().map(job).collect(),
            devices: survey.devices.iter().map(device).collect(),
            total: held(&survey.total()),
            kernel: objects(&kernel),
            findings: JobUse::findings(jobs).into_iter().cloned().collect(),
            processes_hidden: survey.hides_processes,
        }
    }
}

fn process(used: &ProcessUse) -> Process {
    Process {
        pid: used.pid,
        command: used.command.clone(),
        user: used.user.clone(),
        uid: used.uid,
        job: used.job.as_ref().map(|job| job.id.clone()),
        rank: used.rank,
        devices: used.devices.clone(),
        held: held(&used.holding),
        nearest_limit: used.nearest().map(limit),
    }
}

fn job(used: &JobUse) -> Job {
    Job {
        job: used.id.map(|job| job.id.clone()),
        kind: used.id.map(|job| job.kind.clone()),
        user: used.user().map(str::to_owned),
        process_count: used.processes.len(),
        held: held(&used.holding),
        nearest_limit: used.nearest().map(limit),
    }
}

fn device(used: &DeviceUse) -> Device {
    Device {
        name: used.device.name.clone(),
        driver: used.device.driver.clone(),
        objects: objects(&used.device.used),
        kernel: objects(&used.kernel),
        unattributed: objects(&used.unattributed),
        limits: used.limits.clone(),
    }
}

fn held(holding: &Holding) -> Held {
    let mut objects = objects(&holding.objects);
    objects.bounds.extend(bound("devx", holding.devx));
    Held {
        pinned_bytes: holding.pinned,
        locked_bytes: holding.locked,
        resident_bytes: holding.resident,
        objects,
        devx_count: holding.devx.map(|count| count.value),
        registrations: holding.registrations.map(|it| it.count),
        registration_seconds: holding.registrations.map(|it| it.seconds),
    }
}

fn objects(counts: &Counts) -> Objects {
    let [mr_count, qp_count, cq_count, srq_count, context_count] =
        Object::ALL.map(|object| counts[object].map(|count| count.value));
    let bounds = Object::ALL
        .iter()
        .filter_map(|object| bound(&object.short().to_lowercase(), counts[*object]));
    Objects {
        mr_count,
        qp_count,
        cq_count,
        srq_count,
        context_count,
        bounds: bounds.collect(),
    }
}

fn bound(name: &str, count: Option<Figure>) -> Option<(String, String)> {
    let word = Some(count?.bound_id()).filter(|word| !word.is_empty())?;
    Some((format!("{name}_count"), word))
}

fn limit(limit: &DeviceLimit) -> Limit {
    Limit {
        usage: limit.usage,
        device: limit.device.clone(),
        share: limit.share(),
    }
}
