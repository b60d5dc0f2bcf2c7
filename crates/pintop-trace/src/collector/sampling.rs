//! Samples the processes and devices from time to time, for the timelines and their forecasts.

use std::time::Duration;

use pintop_core::{evidence::Ending, units::Pid};
use pintop_node::Root;

use super::{
    state::Collector,
    untraced::{has_device, link_of},
};
use crate::{
    clock::{monotonic, thread_time, wall_clock},
    process::Traced,
    reporter::Reason,
    shrink,
};

/// Seconds that a launcher may take to end after the kernel has killed one of its processes.
const SLOWEST_LAUNCHER: f64 = 60.0;

impl Collector {
    /// Adds a point to each of a process's timelines, and speaks if a forecast begins or ends.
    pub fn note(&mut self, pid: Pid) -> Option<()> {
        let process = self.processes.get(&pid)?;
        let (number, started) = (process.rank, self.ranks.get(&process.rank)?.header.started);
        let mut devices: Vec<Option<u32>> =
            process.ledger.holdings.keys().copied().map(Some).collect();
        devices.resize(devices.len().max(1), None);
        for rdev in devices {
            let mut evidence = self.evidence(self.processes.get(&pid)?, rdev, None);
            let warn_after = self.settings.warn_after.as_secs_f64();
            let timeline = &mut self.processes.get_mut(&pid)?.timeline;
            for change in timeline.sample(&evidence, wall_clock() - started, warn_after) {
                self.add_holders(&mut evidence, rdev);
                self.send(
                    number,
                    Reason::Forecast(change, Box::new(evidence.clone())),
                    None,
                );
            }
        }
        Some(())
    }

    fn is_busy(&self) -> bool {
        let is_young = |it: &Traced| !it.is_attached() && wall_clock() - it.started < 5.0;
        (self.processes.values()).any(|it| it.is_active || it.is_unseen || is_young(it))
    }

    /// Sampling takes at most 0.1% of a core for each rank, and 0.03% while nothing happens. A young
    /// job gets up to 0.5%, for a sample each time that its age has grown by half.
    fn interval(&self) -> Duration {
        let cost_for_each = self.sample_cost / self.ranks.len().max(1) as u32;
        let wanted = match self.is_busy() {
            true => (self.age_at_sample / 2)
                .clamp(cost_for_each * 200, cost_for_each * 1000)
                .max(Duration::from_secs(1)),
            false => (cost_for_each * 3000).max(Duration::from_secs(5)),
        };
        let often_enough_to_warn = (self.settings.warn_after / 8)
            .clamp(Duration::from_millis(100), Duration::from_secs(30));
        // Whatever else holds, most of the time is left for the events.
        wanted.min(often_enough_to_warn).max(self.sample_cost * 4)
    }

    pub fn until_sample(&self) -> Duration {
        (self.last_sample + self.interval()).saturating_sub(monotonic())
    }

    /// `between` is called after each process, so that no waiting call has to sit out the round.
    pub fn sample_all(&mut self, mut between: impl FnMut(&mut Self)) {
        let (now, every) = (wall_clock(), self.interval());
        let had_events = self.processes.values().any(|it| it.is_active);
        let mut cost = Duration::ZERO;
        let mut timed = |this: &mut Self, work: &dyn Fn(&mut Self)| {
            let before = thread_time();
            work(this);
            cost += thread_time() - before;
            between(this);
        };
        self.node.memory = Root::live().memory();
        for number in self.ranks.keys().copied().collect::<Vec<_>>() {
            timed(self, &|this| _ = this.sample_rank(number, wall_clock()));
        }
        self.read_ports();
        self.tell_lookout();
        // The reading of the devices takes at most 0.2% of a core.
        let life = (every * 9 / 10).max(self.reading.cost * 500).min(every * 4);
        if self.reading.taken + life <= monotonic() {
            self.reading
                .renew(&self.devices, self.processes.values(), &self.node, false);
            self.note_shared_devices();
        }
        for pid in self.pids() {
            timed(self, &|this| _ = this.note(pid));
        }
        (self.sample_cost, self.last_sample) = (cost, monotonic());
        self.age_at_sample = Duration::from_secs_f64((now - self.started).max(0.0));

        // Making and saving records takes memory that sampling does not need. While events keep
        // coming, the next save would only take it again.
        if !had_events && !std::mem::replace(&mut self.has_shrunk, true) {
            shrink::heap();
            shrink::program();
        }

        // Thousands of nodes share a file system, so saves thin out as the job ages.
        let since_save = now - self.last_save;
        let pause = ((now - self.started) / 2.0).clamp(2.0, 60.0);
        for number in self.ranks.keys().copied().collect::<Vec<_>>() {
            let is_unsaved = self.ranks.get(&number).is_some_and(|it| it.is_unsaved);
            if since_save >= if is_unsaved { pause } else { 300.0 } {
                self.send(number, Reason::Save, None);
                self.last_save = now;
                between(self);
            }
        }
    }

    fn sample_rank(&mut self, number: usize, now: f64) -> Option<()> {
        self.find_unseen(number, now);
        for pid in self.pids_of(number) {
            let process = self.processes.get_mut(&pid)?;
            let is_news = process.is_active || process.is_unseen || !process.is_whole();
            process.sample_routinely(now);
            // One sample can fall between `exec` and the loader's work, which a busy file system
            // makes slow.
            let lacks_library = process.samples_without_library >= 3 && now - process.started > 4.0;
            process.is_unseen |= !process.is_attached()
                && process.ledger.holdings.is_empty()
                && (lacks_library || process.pins_memory() && has_device(pid));
            process.is_unanswered |=
                process.is_unseen && process.has_library && link_of(pid).is_some();
            self.ranks.get_mut(&number)?.is_unsaved |= is_news;
        }
        let rank = self.ranks.get_mut(&number)?;
        let was_just_killed = |process: &Traced| {
            process.ending == Some(Ending::KILL) && process.ended > Some(now - SLOWEST_LAUNCHER)
        };
        // The count from before a kill has to last until the command has ended of it.
        if !rank.ended.iter().any(was_just_killed) {
            rank.oom_kills.sample();
        }
        Some(())
    }
}
