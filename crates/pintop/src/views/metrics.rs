//! A survey in Prometheus's text format. What is unknown has no sample, and a label marks each
//! bound.

use std::{collections::BTreeMap, fmt};

use pintop_core::{
    Cause,
    evidence::Object,
    figure::{Cap, Figure},
    finding::Usage,
    rules::Scope,
    text::printable,
    units::Unit,
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text::encode},
    metrics::MetricType,
    registry::Registry,
};

use crate::survey::{Counts, DeviceLimit, Holding, JobUse, Survey};

/// A job chooses its own id, and must not choose the size of a scrape.
const LONGEST_LABEL: usize = 128;

/// A name and its help. All are gauges.
type Metric = (&'static str, &'static str);
type Labels = Vec<(&'static str, String)>;

const BUILD: Metric = ("pintop_build_info", "The release of pintop, as a label.");
const HIDDEN: Metric = (
    "pintop_processes_hidden",
    "1 if /proc hides other users' processes from pintop.",
);
const USED: Metric = (
    "pintop_limit_used",
    "Use of a limit, in the unit that the label gives.",
);
const CAPACITY: Metric = (
    "pintop_limit_capacity",
    "What a limit allows; infinite if it is unlimited.",
);
const PINNED: Metric = (
    "pintop_node_pinned_bytes",
    "VmPin, summed over the node's processes.",
);
const DEVICE: Metric = (
    "pintop_device_info",
    "An RDMA device and its driver, as labels.",
);
const DEVICE_OBJECTS: Metric = (
    "pintop_device_objects",
    "Objects on a device, the kernel's included.",
);
const JOB_PROCESSES: Metric = (
    "pintop_job_processes",
    "A job's processes that pin memory or hold objects.",
);

/// The metrics that a job and a process both have.
struct HoldingMetrics {
    pinned: Metric,
    locked: Metric,
    objects: Metric,
    registrations: Metric,
    registration_seconds: Metric,
}

const JOB: HoldingMetrics = HoldingMetrics {
    pinned: (
        "pintop_job_pinned_bytes",
        "VmPin, summed over a job's processes.",
    ),
    locked: (
        "pintop_job_locked_bytes",
        "VmLck, summed over a job's processes.",
    ),
    objects: (
        "pintop_job_objects",
        "RDMA objects that a job holds, over all devices.",
    ),
    registrations: (
        "pintop_job_registrations",
        "Registrations so far by a traced job's living processes.",
    ),
    registration_seconds: (
        "pintop_job_registration_seconds",
        "Time that a traced job's living processes have spent in registering and deregistering.",
    ),
};
const PROCESS: HoldingMetrics = HoldingMetrics {
    pinned: ("pintop_process_pinned_bytes", "A process's VmPin."),
    locked: ("pintop_process_locked_bytes", "A process's VmLck."),
    objects: (
        "pintop_process_objects",
        "RDMA objects that a process holds, over all devices.",
    ),
    registrations: (
        "pintop_process_registrations",
        "Registrations so far by a traced process.",
    ),
    registration_seconds: (
        "pintop_process_registration_seconds",
        "Time that a traced process has spent in registering and deregistering.",
    ),
};

#[derive(Clone, Copy, Debug)]
enum Value {
    Whole(u64),
    Real(f64),
}

#[derive(Debug, Default)]
struct Samples(BTreeMap<Metric, BTreeMap<Labels, Value>>);

pub fn metrics(mut survey: Survey, per_process: bool) -> String {
    // Before grouping, so that ids that become alike make one job, and not two series of one name.
    for job in survey
        .processes
        .iter_mut()
        .filter_map(|process| process.job.as_mut())
    {
        job.id = label(&job.id);
    }
    let mut samples = Samples::default();
    samples.add(
        BUILD,
        with(&[], [("version", env!("CARGO_PKG_VERSION"))]),
        1,
    );
    samples.add(HIDDEN, Labels::new(), survey.hides_processes.into());
    if let Some(pinned) = survey.total().pinned {
        samples.add(PINNED, Labels::new(), pinned.0);
    }
    survey
        .limits
        .iter()
        .for_each(|usage| samples.limit(&[], "node", usage));
    for used in &survey.devices {
        let device = with(&[], [("device", &used.device.name)]);
        samples.add(
            DEVICE,
            with(
                &device,
                [("driver", used.device.driver.as_deref().unwrap_or(""))],
            ),
            1,
        );
        samples.objects(DEVICE_OBJECTS, &device, &used.device.used);
        used.limits
            .iter()
            .for_each(|usage| samples.limit(&device, "device", usage));
    }
    survey
        .jobs()
        .iter()
        .for_each(|job| samples.job(job, &survey.limits, per_process));

    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(samples));
    encode(&mut text, &registry).expect("a String takes any text");
    text
}

fn label(text: &str) -> String {
    printable(text).chars().take(LONGEST_LABEL).collect()
}

/// To Prometheus an empty label is no label.
fn with<const N: usize>(
    labels: &[(&'static str, String)],
    more: [(&'static str, &str); N],
) -> Labels {
    let more = more.into_iter().filter(|(_, value)| !value.is_empty());
    labels
        .iter()
        .cloned()
        .chain(more.map(|(name, value)| (name, label(value))))
        .collect()
}

/// For each limit and device, the process that is nearest. Those that the node or a device shares
/// are left out, unless the job has a tighter one of its own.
fn nearest<'a>(
    job: &JobUse<'a>,
    of_node: &[Usage],
) -> impl Iterator<Item = &'a DeviceLimit> + use<'a> {
    let height = |limit: &DeviceLimit| {
        (
            limit.share(),
            limit.usage.reading.gauge.used.map(|used| used.value),
        )
    };
    let mut nearest: BTreeMap<(Cause, Option<&str>), &DeviceLimit> = BTreeMap::new();
    for limit in job.processes.iter().flat_map(|process| &process.limits) {
        if limit.usage.cause.rule().scope != Scope::Device && !of_node.contains(&limit.usage) {
            let known = nearest
                .entry((limit.usage.cause, limit.device.as_deref()))
                .or_insert(limit);
            if height(limit) > height(known) {
                *known = limit;
            }
        }
    }
    nearest.into_values()
}

impl Samples {
    fn add(&mut self, metric: Metric, labels: Labels, value: u64) {
        self.set(metric, labels, Value::Whole(value));
    }

    fn set(&mut self, metric: Metric, labels: Labels, value: Value) {
        self.0.entry(metric).or_default().insert(labels, value);
    }

    fn figure(&mut self, metric: Metric, labels: &Labels, figure: Figure) {
        self.add(
            metric,
            with(labels, [("bound", &figure.bound_id())]),
            figure.value,
        );
    }

    fn limit(
        &mut self,
        owner: &[(&'static str, String)],
        scope: &str,
        Usage { cause, reading }: &Usage,
    ) {
        let unit = if reading.unit == Unit::Bytes {
            "bytes"
        } else {
            "count"
        };
        let labels = with(
            owner,
            [("limit", cause.id()), ("scope", scope), ("unit", unit)],
        );
        if let Some(used) = reading.gauge.used {
            self.figure(USED, &labels, used);
        }
        match reading.gauge.cap {
            Some(Cap::Limit(capacity)) => self.figure(CAPACITY, &labels, capacity),
            Some(Cap::Unlimited) => self.set(CAPACITY, labels, Value::Real(f64::INFINITY)),
            None => {}
        }
    }

    fn objects(&mut self, metric: Metric, owner: &Labels, counts: &Counts) {
        for object in Object::ALL {
            if let Some(count) = counts[object] {
                self.figure(
                    metric,
                    &with(owner, [("object", &object.short().to_lowercase())]),
                    count,
                );
            }
        }
    }

    fn holding(&mut self, metrics: HoldingMetrics, owner: &Labels, holding: &Holding) {
        let HoldingMetrics {
            pinned,
            locked,
            objects,
            registrations,
            registration_seconds,
        } = metrics;
        if let Some(so_far) = holding.registrations {
            self.add(registrations, owner.clone(), so_far.count);
            self.set(
                registration_seconds,
                owner.clone(),
                Value::Real(so_far.seconds),
            );
        }
        for (metric, bytes) in [(pinned, holding.pinned), (locked, holding.locked)] {
            bytes
                .into_iter()
                .for_each(|bytes| self.add(metric, owner.clone(), bytes.0));
        }
        self.objects(objects, owner, &holding.objects);
        if let Some(devx) = holding.devx.filter(|devx| devx.value > 0) {
            self.figure(objects, &with(owner, [("object", "devx")]), devx);
        }
    }

    fn job(&mut self, job: &JobUse, of_node: &[Usage], per_process: bool) {
        // `job` is Prometheus's own label.
        let (id, kind) = job.id.map_or(("none", "none"), |job| (&job.id, &job.kind));
        let named = with(&[], [("job_id", id), ("job_kind", kind)]);
        let owner = with(&named, [("user", job.id.and(job.user()).unwrap_or(""))]);
        self.add(JOB_PROCESSES, owner.clone(), job.processes.len() as u64);
        self.holding(JOB, &owner, &job.holding);
        for limit in nearest(job, of_node) {
            self.limit(
                &with(&owner, [("device", limit.device.as_deref().unwrap_or(""))]),
                "job",
                &limit.usage,
            );
        }
        for process in job.processes.iter().filter(|_| per_process) {
            let rank = process
                .rank
                .map(|rank| rank.to_string())
                .unwrap_or_default();
            let [user, command] =
                [&process.user, &process.command].map(|text| text.as_deref().unwrap_or(""));
            let own = [
                ("user", user),
                ("pid", &process.pid.to_string()),
                ("rank", &rank),
                ("command", command),
            ];
            self.holding(PROCESS, &with(&named, own), &process.holding);
        }
    }
}

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for ((name, help), samples) in &self.0 {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in samples {
                let mut sample = metric.encode_family(labels)?;
                match *value {
                    Value::Whole(whole) => match i64::try_from(whole) {
                        Ok(whole) => sample.encode_gauge(&whole)?,
                        Err(_) => sample.encode_gauge(&f64::INFINITY)?,
                    },
                    Value::Real(real) => sample.encode_gauge(&real)?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::survey::{JobId, ProcessUse};
    use pintop_core::{
        figure::Gauge,
        units::{Bytes, Pid},
    };

    use super::*;

    fn process(pid: u32, job: &str, pinned: u64, memlock: Option<u64>) -> ProcessUse {
        let reading = Gauge::measured(Bytes(pinned), memlock.map(Bytes))
            .reading()
            .unwrap();
        let objects = Counts {
            qp: Some(Figure::measured(3).at_least()),
            ..Counts::default()
        };
        ProcessUse {
            pid: Pid(pid),
            job: Some(JobId {
                kind: "slurm".into(),
                id: job.into(),
            }),
            holding: Holding {
                pinned: Some(Bytes(pinned)),
                objects,
                ..Holding::default()
            },
            limits: vec![DeviceLimit {
                usage: Usage {
                    cause: Cause::Memlock,
                    reading,
                },
                device: None,
            }],
            ..ProcessUse::default()
        }
    }

    fn lines(processes: Vec<ProcessUse>, prefix: &str) -> Vec<String> {
        let text = metrics(
            Survey {
                processes,
                ..Survey::default()
            },
            false,
        );
        let found = text.lines().filter_map(|line| line.strip_prefix(prefix));
        found
            .map(|line| line.replace(r#",job_kind="slurm""#, ""))
            .collect()
    }

    #[test]
    fn a_jobs_limit_is_that_of_its_nearest_process_and_unlimited_is_infinite() {
        let all = vec![
            process(1, "7", 90, Some(900)),
            process(2, "7", 50, Some(60)),
            process(3, "8", 5, None),
        ];
        let found = lines(all, "pintop_limit_");
        let found: Vec<_> = found
            .iter()
            .map(|line| line.replace(r#",limit="memlock",scope="job",unit="bytes""#, ""))
            .collect();
        assert_eq!(
            found,
            [
                r#"capacity{job_id="7"} 60"#,
                r#"capacity{job_id="8"} inf"#,
                r#"used{job_id="7"} 50"#,
                r#"used{job_id="8"} 5"#
            ]
        );
    }

    #[test]
    fn a_bound_says_so_and_an_unknown_count_has_no_sample() {
        assert_eq!(
            lines(vec![process(1, "7", 1, None)], "pintop_job_objects"),
            [r#"{job_id="7",object="qp",bound="at-least"} 3"#]
        );
    }

    #[test]
    fn hostile_job_ids_stay_short_text_and_never_make_one_series_twice() {
        let long = "x".repeat(LONGEST_LABEL);
        let ids = [
            "\"} 1\n\x1b\\".to_owned(),
            format!("{long}a"),
            format!("{long}b"),
        ];
        assert_eq!(
            lines(
                ids.iter().map(|id| process(1, id, 4, None)).collect(),
                "pintop_job_pinned_bytes"
            ),
            [
                r#"{job_id="\"} 1\\n\\u{1b}\\"} 4"#.to_owned(),
                format!(r#"{{job_id="{long}"}} 8"#)
            ]
        );
    }
}
