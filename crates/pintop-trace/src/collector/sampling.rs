//! Samples the processes and devices from time to time, for the timelines and their forecasts.

use std::time::Duration;

use pintop_core::units::Pid;
use pintop_node::Root;

use super::{oom::OomKills, ranks::start_of, records::witness_of, state::Collector};
use crate::{
    clock::{monotonic, thread_time, wall_clock},
    process::Traced,
    reporter::Reason,
    shrink,
};

/// The search for a rank's untraced processes stops after this many.
const MOST_DESCENDANTS: usize = 512;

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

    /// Sampling takes at most 0.5% of a core for each rank, and 0.03% while nothing happens.
    fn interval(&self) -> Duration {
        let is_young = |it: &Traced| !it.is_attached() && wall_clock() - it.started < 5.0;
        let is_busy = self
            .processes
            .values()
            .any(|it| it.is_active || it.is_unseen || is_young(it));
        let (least, cost) = if is_busy { (1, 200) } else { (5, 3000) };
        let cost_for_each = self.sample_cost / self.ranks.len().max(1) as u32;
        let often_enough_to_warn = (self.settings.warn_after / 8)
            .clamp(Duration::from_millis(100), Duration::from_secs(30));
        let wanted = Duration::from_secs(least).max(cost_for_each * cost);
        // Whatever else holds, most of the time is left for the events.
        wanted.min(often_enough_to_warn).max(self.sample_cost * 4)
    }

    pub fn until_sample(&self) -> Duration {
        (self.last_sample + self.interval()).saturating_sub(monotonic())
    }

    /// `between` is called after each process, so that no waiting call has to sit out the round.
    pub fn sample_all(&mut self, mut between: impl FnMut(&mut Self)) {
        let (now, every) = (wall_clock(), self.interval());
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
        // The reading of the devices takes at most 0.2% of a core.
        let life = (every * 9 / 10).max(self.reading.cost * 500).min(every * 4);
        if self.reading.taken + life <= monotonic() {
            self.reading
                .renew(&self.devices, self.processes.values(), &self.node, false);
        }
        for pid in self.pids() {
            timed(self, &|this| _ = this.note(pid));
        }
        (self.sample_cost, self.last_sample) = (cost, monotonic());

        // Making and saving records takes memory that sampling does not need.
        if !std::mem::replace(&mut self.has_shrunk, true) {
            shrink::heap();
            shrink::program();
        }

        // Thousands of nodes share a file system, so saves thin out as the job ages.
        let since_save = now - self.last_save;
        let pause = ((now - self.started) / 4.0).clamp(2.0, 60.0);
        for number in self.ranks.keys().copied().collect::<Vec<_>>() {
            let is_unsaved = self
                .ranks
                .get(&number)
                .is_some_and(|it| it.is_unsaved && it.command.is_some());
            if since_save >= if is_unsaved { pause } else { 300.0 } && self.has_begun(number) {
                self.send(number, Reason::Save, None);
                self.last_save = now;
                between(self);
            }
        }
    }

    fn has_begun(&self, number: usize) -> bool {
        self.ranks
            .get(&number)
            .is_some_and(|rank| rank.command.is_some())
    }

    fn sample_rank(&mut self, number: usize, now: f64) -> Option<()> {
        let command = self.ranks.get(&number)?.command?;
        self.find_unseen(number, command, now);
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
            self.ranks.get_mut(&number)?.is_unsaved |= is_news;
        }
        let rank = self.ranks.get_mut(&number)?;
        if self
            .processes
            .get(&command)
            .is_some_and(|it| it.ended.is_none())
        {
            rank.oom_kills = [rank.oom_kills[1], OomKills::now(witness_of(rank))];
        }
        Some(())
    }

    /// Adds the descendants of a command that pin memory through a device, and send us no events.
    fn find_unseen(&mut self, number: usize, command: Pid, now: f64) {
        let (root, page) = (Root::live(), self.page());
        let mut queue = vec![command];
        for _ in 0..MOST_DESCENDANTS {
            let Some(pid) = queue.pop() else { return };
            let process = root.process(pid);
            let pins = || {
                process
                    .status()
                    .is_ok_and(|it| it.pinned.is_some_and(|pinned| pinned.0 > 0))
            };
            if !self.processes.contains_key(&pid)
                && pins()
                && has_device(pid)
                && self.is_ours(pid, number)
            {
                let mut traced = Traced::new(pid, number, page, start_of(pid).unwrap_or(now));
                traced.is_unseen = true;
                self.processes.insert(pid, traced);
            }
            for thread in root.names(&process.file("task")) {
                let children = process
                    .text(&format!("task/{thread}/children"))
                    .unwrap_or_default();
                queue.extend(
                    children
                        .split_whitespace()
                        .filter_map(|it| it.parse().ok().map(Pid)),
                );
            }
        }
    }

    /// False for a process under another `pintop run`, and for one that has told us of its end.
    fn is_ours(&self, pid: Pid, number: usize) -> bool {
        let root = Root::live();
        let Some(rank) = self.ranks.get(&number) else {
            return false;
        };
        let environment = root.process(pid).environment().unwrap_or_default();
        let value = environment.get(&*pintop_abi::link::VARIABLE.to_string_lossy());
        let parent = value.and_then(|value| value.split_once(' ')?.1.parse().ok().map(Pid));
        let is_anothers = parent.is_some_and(|parent| parent != rank.header.parent);
        !is_anothers && rank.ended.iter().all(|it| it.pid != pid) && rank.parent.is_some()
    }
}

fn has_device(pid: Pid) -> bool {
    let root = Root::live();
    let directory = root.process(pid).file("fd");
    let mut files = root
        .names(&directory)
        .into_iter()
        .filter_map(|fd| root.link(&format!("{directory}/{fd}")));
    files.any(|file| file.starts_with("/dev/infiniband/uverbs"))
}
