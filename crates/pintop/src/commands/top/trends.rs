//! What `top` remembers from one survey to the next: trend lines, and growth toward each limit.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use pintop_core::{
    Cause,
    evidence::{Evidence, Object, PerObject, Process, Site},
    finding::{Finding, Usage},
    forecast::History,
    judge,
    rules::{Held, Scope},
    units::Pid,
};

use super::growth::Suspect;
use crate::survey::{Holding, JobId, Survey};

/// More than the widest trend line.
const SAMPLES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrendOf {
    Job(Option<JobId>),
    Process(Pid),
}

/// A limit, its size, and the device and process that it is of. One whose size changes starts
/// afresh.
type LimitKey = (Cause, u64, Option<String>, Option<Pid>);

struct HoldingHistory {
    pinned: History,
    objects: PerObject<History>,
}

impl HoldingHistory {
    fn new() -> Self {
        Self {
            pinned: History::of_the_last(SAMPLES),
            objects: PerObject::from_fn(|_| History::of_the_last(SAMPLES)),
        }
    }

    fn push(&mut self, seconds: f64, holding: &Holding) {
        if let Some(pinned) = holding.pinned {
            self.pinned.push(seconds, pinned.0);
        }
        for object in Object::ALL {
            if let Some(count) = holding.objects[object] {
                self.objects[object].push(seconds, count.value);
            }
        }
    }
}

pub struct Trends {
    warn_after: Duration,
    started: Option<Instant>,
    holdings: BTreeMap<TrendOf, HoldingHistory>,
    histories: BTreeMap<LimitKey, History>,
    /// The soonest first.
    pub forecasts: Vec<Finding>,
    /// The process behind the soonest: its own, or the one that has gained most of what is shared.
    suspect: Option<Suspect>,
    is_watching: bool,
    growing: Option<(Suspect, Site)>,
}

impl Trends {
    pub fn new(warn_after: Duration) -> Self {
        Self {
            warn_after,
            started: None,
            holdings: BTreeMap::new(),
            histories: BTreeMap::new(),
            forecasts: Vec::new(),
            suspect: None,
            is_watching: false,
            growing: None,
        }
    }

    /// Whose call sites to watch, unless a watch has yet to be answered with [`Self::watched`].
    pub fn next_to_watch(&mut self) -> Option<Suspect> {
        self.suspect
            .filter(|_| !mem::replace(&mut self.is_watching, true))
    }

    /// Growth can be slower than one watch, so the last answer stands while its process gains and
    /// no other is given.
    pub fn watched(&mut self, suspect: Suspect, site: Option<Site>) {
        self.is_watching = false;
        self.growing = site.map(|site| (suspect, site)).or(self.growing.take());
    }

    pub fn growing(&self) -> Option<(Pid, &Site)> {
        let (named, site) = self.growing.as_ref()?;
        let now = self.suspect.filter(|now| now.cause == named.cause)?;
        (now.pid == named.pid || self.gain(*named) > 0).then_some((named.pid, site))
    }

    /// Pinned bytes, oldest first.
    pub fn pinned(&self, subject: &TrendOf) -> Vec<u64> {
        let history = self.holdings.get(subject).into_iter();
        let points = history.flat_map(|it| it.pinned.points());
        points.map(|(_, bytes)| *bytes).collect()
    }

    /// Over the samples that are kept.
    fn gain(&self, Suspect { pid, cause }: Suspect) -> u64 {
        let Some(history) = self.holdings.get(&TrendOf::Process(pid)) else {
            return 0;
        };
        match cause.rule().held {
            Held::Nothing => 0,
            Held::PinnedBytes => history.pinned.gain(),
            Held::Shared(object) => history.objects[object].gain(),
            Held::Objects | Held::JobsObjects => Object::ALL
                .iter()
                .map(|it| history.objects[*it].gain())
                .sum(),
        }
    }

    fn fastest(&self, survey: &Survey, cause: Cause, device: Option<&str>) -> Option<Suspect> {
        let users = survey.processes.iter().filter(|process| {
            device.is_none_or(|name| process.devices.iter().any(|used| used == name))
        });
        let suspects = users.map(|process| Suspect {
            pid: process.pid,
            cause,
        });
        suspects
            .max_by_key(|suspect| self.gain(*suspect))
            .filter(|suspect| self.gain(*suspect) > 0)
    }

    /// Whatever the survey no longer has is forgotten.
    pub fn record(&mut self, survey: &Survey, when: Instant) {
        let seconds = (when - *self.started.get_or_insert(when)).as_secs_f64();
        let mut before = mem::take(&mut self.holdings);
        let jobs = survey
            .jobs()
            .into_iter()
            .map(|job| (TrendOf::Job(job.id.cloned()), job.holding));
        let processes = survey
            .processes
            .iter()
            .map(|process| (TrendOf::Process(process.pid), process.holding));
        for (subject, holding) in jobs.chain(processes) {
            let mut history = before.remove(&subject).unwrap_or_else(HoldingHistory::new);
            history.push(seconds, &holding);
            self.holdings.insert(subject, history);
        }

        self.forecast(survey, seconds);
    }

    fn forecast(&mut self, survey: &Survey, seconds: f64) {
        let (mut before, mut found) = (mem::take(&mut self.histories), Vec::new());
        let mut follow = |usage: &Usage, device: Option<&str>, process: Process| {
            let (used, capacity) = (
                usage.reading.gauge.used?.value,
                usage.reading.gauge.limit()?.value,
            );
            let series = (
                usage.cause,
                capacity,
                device.map(str::to_owned),
                process.pid,
            );
            let history = before.remove(&series).unwrap_or_default();
            let history = self.histories.entry(series).or_insert(history);
            history.push(seconds, used);
            let forecast = history
                .forecast(capacity, self.warn_after.as_secs_f64())
                .filter(|_| usage.cause.rule().is_forecast())?;
            let device = survey
                .devices
                .iter()
                .map(|used| &used.device)
                .find(|each| Some(&*each.name) == device);
            let evidence = Evidence {
                process,
                device: device.cloned(),
                node: survey.node.clone(),
                ..Evidence::default()
            };
            found.push((
                forecast.seconds_left,
                judge(judge::Growth {
                    cause: usage.cause,
                    forecast,
                    evidence: &evidence,
                }),
                evidence,
            ));
            Some(())
        };
        for usage in &survey.limits {
            follow(usage, None, Process::default());
        }
        for (used, usage) in survey
            .devices
            .iter()
            .flat_map(|used| used.limits.iter().map(move |usage| (used, usage)))
        {
            follow(usage, Some(&used.device.name), Process::default());
        }
        for process in &survey.processes {
            let own = process
                .limits
                .iter()
                .filter(|limit| limit.usage.cause.rule().scope != Scope::Device);
            for limit in own.filter(|limit| !survey.limits.contains(&limit.usage)) {
                follow(
                    &limit.usage,
                    limit.device.as_deref(),
                    process.evidence.clone(),
                );
            }
        }
        found.sort_by(|(a, ..), (b, ..)| a.total_cmp(b));
        self.suspect =
            found
                .first()
                .and_then(|(_, finding, evidence)| match evidence.process.pid {
                    Some(pid) => Some(Suspect {
                        pid,
                        cause: finding.cause,
                    }),
                    None => self.fastest(survey, finding.cause, evidence.device_name()),
                });
        self.growing.take_if(|_| self.suspect.is_none());
        // The ranks of a job tend to grow alike.
        let mut said = BTreeSet::new();
        self.forecasts = found
            .into_iter()
            .map(|(_, finding, _)| finding)
            .filter(|finding| said.insert(finding.cause))
            .collect();
    }
}

#[cfg(test)]
mod tests {
    use crate::survey::{DeviceUse, ProcessUse};
    use pintop_core::{
        evidence::Device,
        figure::{Figure, Gauge},
    };

    use super::*;

    #[test]
    fn a_table_that_keeps_filling_is_warned_of_with_who_fills_it_until_its_device_goes() {
        let (mut trends, start) = (Trends::new(Duration::from_secs(60)), Instant::now());
        let holder = |pid, count| {
            let mut process = ProcessUse {
                pid: Pid(pid),
                devices: vec!["rxe0".into()],
                ..ProcessUse::default()
            };
            process.holding.objects.mr = Some(Figure::measured(count));
            process
        };
        for second in (0..=720).step_by(4) {
            let reading = Gauge::measured(second * 10, Some(30_000))
                .reading()
                .unwrap();
            let device = Device {
                name: "rxe0".into(),
                ..Device::default()
            };
            let used = DeviceUse {
                device,
                limits: vec![Usage {
                    cause: Cause::MaxMr,
                    reading,
                }],
                ..DeviceUse::default()
            };
            trends.record(
                &Survey {
                    devices: vec![used],
                    processes: vec![holder(1, 20_000), holder(2, second * 10)],
                    ..Survey::default()
                },
                start + Duration::from_secs(second),
            );
        }
        let summary = &trends.forecasts[0].summary();
        assert!(
            summary.contains("rxe0") && summary.ends_with("about 38 minutes"),
            "{summary}"
        );

        let leaker = Suspect {
            pid: Pid(2),
            cause: Cause::MaxMr,
        };
        assert_eq!(
            trends.next_to_watch(),
            Some(leaker),
            "the largest holder is steady"
        );
        for (watched, named) in [
            (leaker, Some(Pid(2))),
            (
                Suspect {
                    pid: Pid(1),
                    ..leaker
                },
                None,
            ),
            (
                Suspect {
                    cause: Cause::Memlock,
                    ..leaker
                },
                None,
            ),
        ] {
            trends.watched(watched, Some(Site::default()));
            assert_eq!(trends.growing().map(|(pid, _)| pid), named);
        }

        trends.record(&Survey::default(), start + Duration::from_secs(724));
        assert!(trends.forecasts.is_empty() && trends.histories.is_empty());
    }
}
