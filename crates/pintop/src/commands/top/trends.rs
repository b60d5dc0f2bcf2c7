//! What `top` remembers from one survey to the next: trend lines, and growth toward each limit.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use pintop_core::{
    Cause,
    evidence::{Evidence, Process, Site},
    finding::{Finding, Usage},
    forecast::History,
    limits::{Held, Scope},
    units::Pid,
};
use pintop_node::survey::{JobId, Survey};

/// More than the widest trend line.
const SAMPLES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Job(Option<JobId>),
    Process(Pid),
}

/// A limit, its size, and the device and process that it is of. One whose size changes starts afresh.
type Series = (Cause, u64, Option<String>, Option<Pid>);

pub struct Trends {
    warn_after: Duration,
    started: Option<Instant>,
    pinned: BTreeMap<Subject, Vec<u64>>,
    histories: BTreeMap<Series, History>,
    /// The soonest first.
    pub forecasts: Vec<Finding>,
    /// The process behind the soonest: its own, or the largest holder of what is shared.
    suspect: Option<Pid>,
    is_watching: bool,
    growing: Option<(Pid, Site)>,
}

impl Trends {
    pub fn new(warn_after: Duration) -> Self {
        Self {
            warn_after,
            started: None,
            pinned: BTreeMap::new(),
            histories: BTreeMap::new(),
            forecasts: Vec::new(),
            suspect: None,
            is_watching: false,
            growing: None,
        }
    }

    /// Whose call sites to watch, unless a watch has yet to be answered with [`Self::watched`].
    pub fn next_to_watch(&mut self) -> Option<Pid> {
        self.suspect.filter(|_| !mem::replace(&mut self.is_watching, true))
    }

    /// Growth can be slower than one watch, so the last answer stands until there is another.
    pub fn watched(&mut self, pid: Pid, site: Option<Site>) {
        self.is_watching = false;
        self.growing = site.map(|site| (pid, site)).or(self.growing.take());
    }

    pub fn growing(&self) -> Option<(Pid, &Site)> {
        self.growing.as_ref().map(|(pid, site)| (*pid, site)).filter(|_| self.suspect.is_some())
    }

    /// Pinned bytes, oldest first.
    pub fn pinned(&self, subject: &Subject) -> &[u64] {
        self.pinned.get(subject).map_or(&[], Vec::as_slice)
    }

    /// Whatever the survey no longer has is forgotten.
    pub fn record(&mut self, survey: &Survey, when: Instant) {
        let mut before = mem::take(&mut self.pinned);
        let jobs = survey.jobs().into_iter().map(|job| (Subject::Job(job.id.cloned()), job.holding));
        let processes =
            survey.processes.iter().map(|process| (Subject::Process(process.pid), process.holding));
        for (subject, holding) in jobs.chain(processes) {
            let mut samples = before.remove(&subject).unwrap_or_default();
            samples.extend(holding.pinned.map(|bytes| bytes.0));
            samples.drain(..samples.len().saturating_sub(SAMPLES));
            self.pinned.insert(subject, samples);
        }
        let seconds = (when - *self.started.get_or_insert(when)).as_secs_f64();
        self.forecast(survey, seconds);
    }

    fn forecast(&mut self, survey: &Survey, seconds: f64) {
        let (mut before, mut found) = (mem::take(&mut self.histories), Vec::new());
        let mut follow = |usage: &Usage, device: Option<&str>, process: Process| {
            let (used, capacity) = (usage.reading.gauge.used?.value, usage.reading.gauge.limit()?.value);
            let series = (usage.cause, capacity, device.map(str::to_owned), process.pid);
            let history = before.remove(&series).unwrap_or_default();
            let history = self.histories.entry(series).or_insert(history);
            history.push(seconds, used);
            let forecast = history
                .forecast(capacity, self.warn_after.as_secs_f64())
                .filter(|_| usage.cause.limit().is_forecast())?;
            let device =
                survey.devices.iter().map(|used| &used.device).find(|each| Some(&*each.name) == device);
            let evidence = Evidence {
                process,
                device: device.cloned(),
                node: survey.node.clone(),
                ..Evidence::default()
            };
            let suspect = match usage.cause.limit().held {
                Held::Nothing => None,
                held => evidence.process.pid.or_else(|| largest_holder(survey, held, evidence.device_name())),
            };
            found.push((forecast.seconds_left, forecast.finding(usage.cause, &evidence), suspect));
            Some(())
        };
        for usage in &survey.limits {
            follow(usage, None, Process::default());
        }
        for (used, usage) in
            survey.devices.iter().flat_map(|used| used.limits.iter().map(move |usage| (used, usage)))
        {
            follow(usage, Some(&used.device.name), Process::default());
        }
        for process in &survey.processes {
            let own = process.limits.iter().filter(|limit| limit.usage.cause.limit().scope != Scope::Device);
            for limit in own.filter(|limit| !survey.limits.contains(&limit.usage)) {
                follow(&limit.usage, limit.device.as_deref(), process.evidence.clone());
            }
        }
        found.sort_by(|(a, ..), (b, ..)| a.total_cmp(b));
        self.suspect = found.first().and_then(|(.., suspect)| *suspect);
        self.growing.take_if(|(pid, _)| {
            self.suspect.is_none() || survey.processes.iter().all(|process| process.pid != *pid)
        });
        // The ranks of a job tend to grow alike.
        let mut said = BTreeSet::new();
        self.forecasts = found
            .into_iter()
            .map(|(_, finding, _)| finding)
            .filter(|finding| said.insert(finding.cause))
            .collect();
    }
}

fn largest_holder(survey: &Survey, held: Held, device: Option<&str>) -> Option<Pid> {
    let users = survey
        .processes
        .iter()
        .filter(|process| device.is_none_or(|name| process.devices.iter().any(|used| used == name)));
    let largest = users.max_by_key(|process| match held {
        Held::Shared(object) => process.holding.objects[object].map(|count| count.value),
        _ => process.holding.pinned.map(|bytes| bytes.0),
    });
    largest.map(|process| process.pid)
}

#[cfg(test)]
mod tests {
    use pintop_core::{evidence::Device, figure::Gauge};
    use pintop_node::survey::DeviceUse;

    use super::*;

    #[test]
    fn a_table_that_keeps_filling_is_warned_of_until_its_device_goes() {
        let (mut trends, start) = (Trends::new(Duration::from_secs(60)), Instant::now());
        for second in (0..=720).step_by(4) {
            let reading = Gauge::measured(second * 10, Some(30_000)).reading().unwrap();
            let device = Device { name: "rxe0".into(), ..Device::default() };
            let used = DeviceUse {
                device,
                limits: vec![Usage { cause: Cause::MaxMr, reading }],
                ..DeviceUse::default()
            };
            trends.record(
                &Survey { devices: vec![used], ..Survey::default() },
                start + Duration::from_secs(second),
            );
        }
        let summary = &trends.forecasts[0].summary;
        assert!(summary.contains("rxe0") && summary.ends_with("about 38 minutes"), "{summary}");
        trends.record(&Survey::default(), start + Duration::from_secs(724));
        assert!(trends.forecasts.is_empty() && trends.histories.is_empty());
    }
}
