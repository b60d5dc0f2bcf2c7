//! Takes events from the ring, samples the processes, and hands drafts of the record to the scribe.

use std::{
    collections::BTreeMap,
    sync::{Mutex, OnceLock, atomic::Ordering, mpsc::Sender},
    time::Duration,
};

use pintop_abi::{
    event::{Awaits, Event, What},
    ring::{Next, Ring, reader},
};
use pintop_core::{
    evidence::{Device, Ending, Evidence, Failure, Node, PerObject},
    units::{Bytes, Pid},
};
use pintop_node::{Root, holders, netlink::Netlink, verbs};

use crate::{
    failures, lock,
    neighbours::{self, Member, Reading, Table},
    parent::Options,
    record::{Header, ProcessRecord, Record, Tracing},
    scribe::{Draft, Errand},
    shared::{self, monotonic},
    traced::{OomKills, Traced},
    unwind::Binaries,
    wall_clock,
};

/// How the command ended, once it has.
pub type Finish = OnceLock<Ending>;

const NAP: Duration = Duration::from_millis(50);
/// A writer that takes longer than this over one slot is taken for dead.
const STUCK: Duration = Duration::from_millis(200);
/// How long a failed call waits for another parent's reading of the devices before it does without.
const OTHERS_READING: Duration = Duration::from_millis(400);
/// The record keeps this many processes that have ended, those with failed calls and large peaks first.
const MOST_ENDED: usize = 48;
const LIVE_SITES: usize = 6;

pub struct Watcher {
    ring: &'static Ring,
    child: Pid,
    header: Header,
    warn_after: f64,
    table: Table,
    drafts: Sender<Draft>,
    pub(crate) processes: BTreeMap<Pid, Traced>,
    ended: Vec<Traced>,
    binaries: Binaries,
    /// By `st_rdev`: each device's name, and its maxima if a process was told them.
    pub(crate) devices: BTreeMap<u32, Device>,
    node: Node,
    reading: Reading,
    published: Vec<Member>,
    /// The counts at the sample before last and at the last, so that only a recent kill explains a death.
    oom_kills: [OomKills; 2],

    lost_events: bool,
    is_unsaved: bool,
    stuck_since: Option<(u64, Duration)>,
    last_sample: Duration,
    sample_cost: Duration,
    last_save: f64,
}

impl Watcher {
    pub fn new(
        shared: (&'static Ring, &str),
        child: Pid,
        options: &Options,
        table: Table,
        oom_kills: OomKills,
        drafts: Sender<Draft>,
    ) -> Self {
        let node = Node { ranks: options.identity.local_ranks, ..Root::live().node() };
        let header = Header::new(options, &node, wall_clock());
        let first = Traced::new(child, node.page_size.unwrap_or(Bytes(4096)), header.started);
        Self {
            ring: shared.0,
            child,
            header,
            warn_after: options.warn_after,
            table,
            drafts,
            processes: BTreeMap::from([(child, first)]),
            ended: Vec::new(),
            binaries: Binaries::with_library(shared.1),
            devices: BTreeMap::new(),
            node,
            reading: Reading::default(),
            published: Vec::new(),
            oom_kills: [oom_kills; 2],

            lost_events: false,
            is_unsaved: true,
            stuck_since: None,
            last_sample: Duration::ZERO,
            sample_cost: Duration::ZERO,
            last_save: 0.0,
        }
    }

    pub fn work(this: &Mutex<Self>, finish: &Finish) {
        let ring = lock(this).ring;
        loop {
            let mut watcher = lock(this);
            let ending = finish.get().copied();
            let was_busy = watcher.drain();
            if let Some(ending) = ending {
                return watcher.finish(ending);
            }
            let until_sample = watcher.sample_if_due();
            drop(watcher);
            let (how, longest) = if was_busy {
                (reader::NAPPING, NAP.min(until_sample))
            } else {
                (reader::ASLEEP, until_sample)
            };
            shared::sleep(ring, how, longest, || ring.has_event() || finish.get().is_some());
        }
    }

    /// Takes at most one ring's worth, so that a busy job cannot keep us from sampling. True if there was any.
    pub(crate) fn drain(&mut self) -> bool {
        let (ring, now) = (self.ring, wall_clock());
        ring.unanswered.store(0, Ordering::Relaxed);
        for taken in 0..pintop_abi::ring::SLOTS {
            match ring.pop() {
                Next::Event(event) => self.take(&event, now),
                Next::Damaged => self.lost_events = true,
                Next::Empty => {
                    ring.release_all();
                    return taken > 0;
                }
                Next::Unfinished => {
                    let stuck = self.stuck_since.filter(|(position, _)| *position == ring.position());
                    if monotonic()
                        - self.stuck_since.insert(stuck.unwrap_or((ring.position(), monotonic()))).1
                        < STUCK
                    {
                        break;
                    }
                    ring.skip_unfinished();
                }
            }
        }
        true
    }

    fn take(&mut self, event: &Event, now: f64) {
        let pid = Pid(event.pid);
        match event.action.what {
            What::Started => {
                self.processes.entry(pid).and_modify(|process| process.has_library = true);
                // `exec` closes every uverbs descriptor and removes every mapping.
                if self.processes.get(&pid).is_some_and(|process| !process.ledger.holdings.is_empty()) {
                    self.retire(pid, now);
                    (pid == self.child).then(|| self.track(pid, now));
                }
            }
            What::Queried => {
                let (tables, queues, size) = event.action.maxima();
                let device = self.device(event.device);
                (device.max, device.caps) = verbs::maxima(tables, queues, size);
            }
            What::Failed => return self.failed(event),
            What::Closed | What::Destroyed if !self.processes.contains_key(&pid) => {}
            _ => {
                let pins_queues =
                    self.device(event.device).driver().is_some_and(|driver| driver.pins_queues == Some(true));
                self.track(pid, now);
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.apply(event, self.ring, &mut self.binaries, now);
                    if event.action.what == What::Closed {
                        process.settle_closed(pins_queues);
                    }
                }
            }
        }
        self.is_unsaved |= event.action.what != What::Started;
        if event.awaits == Some(Awaits::Sample) {
            self.processes.get_mut(&pid).map(|process| process.sample(self.ring, None, wall_clock()));
            shared::answer(self.ring, Awaits::Sample, self.ring.position());
            self.publish();
            self.note(pid);
        }
    }

    fn track(&mut self, pid: Pid, now: f64) {
        let page = self.node.page_size.unwrap_or(Bytes(4096));
        self.processes.entry(pid).or_insert_with(|| Traced::new(pid, page, now));
    }

    fn device(&mut self, rdev: u32) -> &mut Device {
        self.devices.entry(rdev).or_insert_with(|| {
            let name = Root::live().device_of(rustix::fs::major(rdev.into()), rustix::fs::minor(rdev.into()));
            name.map(|name| Root::live().device(&name)).unwrap_or_default()
        })
    }

    fn retire(&mut self, pid: Pid, now: f64) {
        let Some(mut process) = self.processes.remove(&pid) else { return };
        process.ended.get_or_insert(now);
        process.ledger.forget_objects();
        self.ended.push(process);
        if self.ended.len() > MOST_ENDED {
            let worth = |process: &Traced| {
                (process.failures.incidents().next().is_some(), process.ledger.peak_objects.mr)
            };
            let least = (0..MOST_ENDED).min_by_key(|index| worth(&self.ended[*index]));
            self.ended.remove(least.unwrap_or(0));
            self.header.omitted_processes += 1;
        }
        self.is_unsaved = true;
    }

    fn failed(&mut self, event: &Event) {
        let (pid, action, now, since) = (Pid(event.pid), &event.action, wall_clock(), monotonic());
        self.is_unsaved = true;
        self.track(pid, now);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if event.awaits.is_none() && process.failures.repeat(action, now) {
            self.ring.release(event.stack);
            if now - self.last_save > 1.0 {
                self.send(Errand::Save, None);
            }
            return;
        }
        let mut failure = failures::failure(action);
        process.is_active = true;
        failure.request.memory =
            process.sample(self.ring, failure.request.address.zip(failure.request.length), now);
        failure.stack = process.stack_of(event, self.ring, &mut self.binaries, now);
        let (rdev, after) =
            (Some(event.device).filter(|rdev| *rdev != 0).or(process.main_device()), now - process.started);
        let failure = Failure {
            host: self.node.host.clone(),
            pid: Some(pid),
            time: Some(now),
            after: Some(after),
            ..failure
        };

        rdev.map(|rdev| self.device(rdev));
        self.node = Node { ranks: self.node.ranks, ..Root::live().node() };
        self.publish();
        while !self.read_devices(|reading| reading.taken >= since, true)
            && monotonic() - since < OTHERS_READING
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut evidence = self.evidence(&self.processes[&pid], rdev, Some(failure));
        evidence.signs.extend(failures::firmware_sign(action));
        if self.reading.taken < since || event.awaits.is_none() {
            lower_to_bounds(&mut evidence);
        }
        self.add_holders(&mut evidence);
        self.note(pid);
        self.processes.entry(pid).and_modify(|process| process.failures.add(action, evidence, now));
        self.send(Errand::Failure { pid, position: self.ring.position(), since }, None);
    }

    fn publish(&mut self) {
        let holding = self.processes.values().filter(|process| !process.ledger.holdings.is_empty());
        let members: Vec<Member> = holding.map(|process| process.member(&self.devices)).collect();
        if members != self.published {
            self.table.publish(&members);
            self.published = members;
        }
    }

    /// False if another parent is just reading them.
    fn read_devices(&mut self, is_fresh: impl Fn(&Reading) -> bool, after_failure: bool) -> bool {
        let read = |old| {
            neighbours::read_devices(
                old,
                &self.devices,
                &self.table.members(&self.published),
                &self.node,
                after_failure,
            )
        };
        let reading = if self.devices.is_empty() {
            Some(Reading::default())
        } else {
            self.table.reading(&self.reading, is_fresh, read)
        };
        reading.map(|reading| self.reading = reading).is_some()
    }

    pub(crate) fn is_whole(&self) -> bool {
        !self.lost_events && self.ring.stopped.load(Ordering::Relaxed) == 0
    }

    fn evidence(&self, traced: &Traced, rdev: Option<u32>, mut failure: Option<Failure>) -> Evidence {
        let mut process = traced.process(self.is_whole(), self.node.max_map_count.map(|limit| limit.value));
        process.stacks = traced.stacks(failure.as_ref().map_or(&[], |failure| &failure.stack));
        if traced.pid == self.child {
            process.rank = process.rank.or(self.header.identity.rank);
        }
        // The count is since the cgroup was made; only `finish` knows whether a kill was this job's.
        process.memory_cgroup.iter_mut().for_each(|cgroup| cgroup.oom_kills = None);
        failure.iter_mut().for_each(|failure| failure.rank = process.rank);
        let own = rdev.and_then(|rdev| self.devices.get(&rdev)).filter(|device| !device.name.is_empty());
        let device = own.map(|own| self.reading.devices.get(&own.name).unwrap_or(own).clone());
        let ranks = self.node.ranks.max(Some(self.reading.processes).filter(|count| *count > 0));
        let node = Node { ranks, ..self.node.clone() };
        Evidence {
            failure,
            process,
            device,
            node,
            sites: traced.ledger.sites.live(LIVE_SITES),
            ..Evidence::default()
        }
    }

    fn add_holders(&self, evidence: &mut Evidence) {
        let Some(device) = evidence.device_name().map(str::to_owned) else { return };
        let members = self.table.members(&self.published);
        let object = evidence.failure.as_ref().and_then(|failure| failure.makes.object());
        evidence.holders = members.iter().filter_map(|member| member.holder(&device)).collect();
        evidence.holders.sort_by_key(|holder| {
            std::cmp::Reverse(holder.objects[object.unwrap_or_default()].map(|held| held.value))
        });
        evidence.holders.truncate(8);
        let Some(object) = object else { return };
        let ours: u64 =
            members.iter().filter_map(|member| Some(member.holdings.get(&device)?.objects[object])).sum();
        let all = evidence.device.as_ref().and_then(|device| device.used[object]).map_or(0, |all| all.value);
        if let Some(netlink) =
            (all.saturating_sub(ours) > all / 20 + 8).then(|| Netlink::open().ok()).flatten()
        {
            let is_ours = |pid| members.iter().any(|member| member.pid == pid);
            evidence.holders.extend(holders::others(&Root::live(), &netlink, &device, object, is_ours));
        }
    }

    /// Adds a point to each of a process's timelines, and speaks if a forecast begins or ends.
    fn note(&mut self, pid: Pid) {
        let Some(process) = self.processes.get(&pid) else { return };
        let mut devices: Vec<Option<u32>> = process.ledger.holdings.keys().copied().map(Some).collect();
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
                self.send(Errand::Forecast { cause, forecast, evidence: Box::new(evidence.clone()) }, None);
            }
        }
    }

    /// Returns the time until the next sample. Sampling takes at most 0.5% of a core, and 0.03% while nothing
    /// happens; the node's one reading of its devices, at most 0.2% of one.
    fn sample_if_due(&mut self) -> Duration {
        let interval = |this: &Self| {
            let (least, cost) = if this.processes.values().any(|process| process.is_active) {
                (1.0, 200)
            } else {
                (5.0, 3000)
            };
            let often_enough_to_warn = Duration::from_secs_f64((this.warn_after / 8.0).clamp(0.1, 30.0));
            Duration::from_secs_f64(least).max(this.sample_cost * cost).min(often_enough_to_warn)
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
        if self.processes.get(&self.child).is_some_and(|child| child.ended.is_none()) {
            self.oom_kills = [self.oom_kills[1], OomKills::now()];
        }
        self.publish();
        self.sample_cost = thread_time() - cpu;
        let stale_after = |reading: &Reading| (every * 9 / 10).max(reading.cost * 500).min(every * 4);
        self.read_devices(|reading| reading.taken + stale_after(reading) > monotonic(), false);
        self.processes.keys().copied().collect::<Vec<_>>().into_iter().for_each(|pid| self.note(pid));
        self.last_sample = monotonic();

        // Thousands of ranks share a file system, so saves thin out as the job ages.
        let pause = ((now - self.header.started) / 4.0).clamp(2.0, 60.0);
        if now - self.last_save >= if self.is_unsaved { pause } else { 300.0 } {
            self.send(Errand::Save, None);
        }
        interval(self)
    }

    fn finish(&mut self, ending: Ending) {
        let now = wall_clock();
        // Writers that died with the command will never finish their slots.
        for _ in 0..64 {
            if self.ring.backlog() > 0 {
                self.ring.skip_unfinished();
                self.drain();
            }
        }
        for pid in self.processes.keys().copied().collect::<Vec<_>>() {
            self.processes.entry(pid).and_modify(|process| _ = process.ended.get_or_insert(now));
            self.note_last(pid);
        }
        if !ending.is_bad() {
            self.table.publish(&[]);
        }
        self.send(Errand::End, Some(ending));
    }

    fn note_last(&mut self, pid: Pid) {
        let evidence = self.evidence(&self.processes[&pid], self.processes[&pid].main_device(), None);
        let seconds = wall_clock() - self.header.started;
        self.processes.entry(pid).and_modify(|process| process.timeline.end(&evidence, seconds));
    }

    fn send(&mut self, errand: Errand, ending: Option<Ending>) {
        let now = wall_clock();
        let has_library = self.processes.get(&self.child).is_none_or(|child| child.has_library);
        let only_samples =
            !has_library && self.devices.is_empty() && (ending.is_some() || now - self.header.started > 1.0);
        let tracing = if only_samples {
            Tracing::SamplesOnly
        } else if self.is_whole() {
            Tracing::Whole
        } else {
            Tracing::Stopped
        };
        let mut records: Vec<ProcessRecord> =
            self.processes.values_mut().chain(&mut self.ended).map(|process| process.record(now)).collect();
        let all: Vec<&Traced> = self.processes.values().chain(&self.ended).collect();
        let deaths = ending.filter(|ending| ending.is_bad()).map(|_| {
            (
                OomKills::now().since(self.oom_kills[0]),
                Root::live().process(Pid(std::process::id())).memory_cgroup(),
            )
        });
        for (record, traced) in records.iter_mut().zip(&all) {
            record.is_command = traced.pid == self.child;
            record.last = self.evidence(traced, traced.main_device(), None);
            if let Some((kills, own_cgroup)) = &deaths {
                record.last.node.oom_kills = kills.node;
                let cgroup = &mut record.last.process.memory_cgroup;
                *cgroup = cgroup.take().or(own_cgroup.clone());
                if let Some((cgroup, own)) =
                    cgroup.as_mut().zip(own_cgroup.as_ref()).filter(|(its, own)| its.path == own.path)
                {
                    (cgroup.oom_kills, cgroup.peak) = (kills.cgroup, own.peak);
                }
            }
            if only_samples {
                (record.peaks.objects, record.last.process.objects, record.last.process.traced) =
                    (PerObject::default(), PerObject::default(), None);
            }
        }
        // A shell or a launcher that only starts the real program is of no interest.
        let takes_part = |traced: &Traced| {
            !traced.ledger.holdings.is_empty() || traced.failures.incidents().next().is_some()
        };
        let anybody = all.iter().any(|traced| takes_part(traced));
        let processes = records
            .into_iter()
            .zip(&all)
            .filter(|(_, traced)| takes_part(traced) || !anybody)
            .map(|(record, _)| record);
        let record = Record {
            header: Header { updated: now, ending, tracing, ..self.header.clone() },
            incidents: all.iter().flat_map(|traced| traced.failures.incidents()).cloned().collect(),
            processes: processes.collect(),
            is_cut_off: false,
        };
        let files = all.iter().map(|traced| (traced.pid, traced.files())).collect();
        let _ = self.drafts.send(Draft { record, files, errand });
        (self.last_save, self.is_unsaved) = (now, false);
    }
}

/// Readings that were not taken while the failed call waited can confirm a cause, and rule none out.
fn lower_to_bounds(evidence: &mut Evidence) {
    let used = evidence.device.iter_mut().map(|device| &mut device.used);
    used.for_each(|used| *used = PerObject::from_fn(|object| used[object].map(|figure| figure.at_least())));
    evidence
        .device
        .iter_mut()
        .for_each(|device| device.mtt_entries = device.mtt_entries.map(|figure| figure.at_least()));
    evidence.node.memory.used = evidence.node.memory.used.map(|figure| figure.at_least());
}

fn thread_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
