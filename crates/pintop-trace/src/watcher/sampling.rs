//! Samples the processes and devices from time to time, for the timelines and their forecasts.

use std::time::Duration;

use pintop_core::units::Pid;
use pintop_node::Root;
use pintop_record::Tracing;

use super::Watcher;

use crate::{neighbours::Reading, scribe::Errand, shared::monotonic, traced::OomKills, wall_clock};

impl Watcher {
    /// Adds a point to each of a process's timelines, and speaks if a forecast begins or ends.
    pub(super) fn note(&mut self, pid: Pid) {
        let Some(process) = self.processes.get(&pid) else {
            return;
        };
        let mut devices: Vec<Option<u32>> =
            process.ledger.holdings.keys().copied().map(Some).collect();
        devices.resize(devices.len().max(1), None);
        for rdev in devices {
            let mut evidence = self.evidence(&self.processes[&pid], rdev, None);
            let seconds = wall_clock() - self.header.started;
            let changes = self
                .processes
                .get_mut(&pid)
                .map(|process| process.timeline.sample(&evidence, seconds, self.warn_after));
            for (cause, forecast) in changes.unwrap_or_default() {
                self.add_holders(&mut evidence);
                self.send(
                    Errand::Forecast {
                        cause,
                        forecast,
                        evidence: Box::new(evidence.clone()),
                    },
                    None,
                );
            }
        }
    }

    /// Returns the time until the next sample. Sampling takes at most 0.5% of a core, and 0.03%
    /// while nothing happens; the node's one reading of its devices, at most 0.2% of one.
    pub(super) fn sample_if_due(&mut self) -> Duration {
        let interval = |this: &Self| {
            let (least, cost) = if this.processes.values().any(|process| process.is_active) {
                (1.0, 200)
            } else {
                (5.0, 3000)
            };
            let often_enough_to_warn =
                Duration::from_secs_f64((this.warn_after / 8.0).clamp(0.1, 30.0));
            Duration::from_secs_f64(least)
                .max(this.sample_cost * cost)
                .min(often_enough_to_warn)
        };
        let every = interval(self);
        if let Some(left) = (self.last_sample + every).checked_sub(monotonic()) {
            return left;
        }
        let (now, cpu) = (wall_clock(), thread_time());
        self.node.memory = Root::live().memory();
        for pid in self.processes.keys().copied().collect::<Vec<_>>() {
            let has_ended = self.processes.get_mut(&pid).is_some_and(|process| {
                process.sample(self.ring, None, now);
                process.ended.is_some()
            });
            if has_ended && pid != self.child {
                self.retire(pid, now);
            }
        }
        if self
            .processes
            .get(&self.child)
            .is_some_and(|child| child.ended.is_none())
        {
            self.oom_kills = [self.oom_kills[1], OomKills::now()];
        }
        self.publish();
        self.sample_cost = thread_time() - cpu;
        let stale_after =
            |reading: &Reading| (every * 9 / 10).max(reading.cost * 500).min(every * 4);
        self.read_devices(
            |reading| reading.taken + stale_after(reading) > monotonic(),
            false,
        );
        self.processes
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|pid| self.note(pid));
        self.last_sample = monotonic();

        // Without events, each sample is news.
        self.is_unsaved |= self.tracing(false) != Tracing::Whole;
        // Thousands of ranks share a file system, so saves thin out as the job ages.
        let pause = ((now - self.header.started) / 4.0).clamp(2.0, 60.0);
        if now - self.last_save >= if self.is_unsaved { pause } else { 300.0 } {
            self.send(Errand::Save, None);
        }
        interval(self)
    }

    pub(super) fn note_last(&mut self, pid: Pid) {
        let evidence = self.evidence(
            &self.processes[&pid],
            self.processes[&pid].main_device(),
            None,
        );
        let seconds = wall_clock() - self.header.started;
        self.processes
            .entry(pid)
            .and_modify(|process| process.timeline.end(&evidence, seconds));
    }
}

fn thread_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}
