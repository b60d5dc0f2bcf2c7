//! Takes events from the ring, samples the processes, and hands drafts of the record to the scribe.

mod draft;
mod evidence;
mod failed;
mod sampling;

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
    evidence::{Device, Ending, Node},
    units::{Bytes, Pid},
};
use pintop_node::{Root, verbs};
use pintop_record::Header;

use crate::{
    lock,
    neighbours::{Member, Reading, Table},
    parent::Options,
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
/// The record keeps this many processes that have ended, those with failed calls and large peaks
/// first.
const MOST_ENDED: usize = 48;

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
    /// The counts at the sample before last and at the last, so that only a recent kill explains a
    /// death.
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
        let node = Node {
            ranks: options.identity.local_ranks,
            ..Root::live().node()
        };
        let header = Header::new(&options.command[0], &options.identity, &node, wall_clock());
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
            shared::sleep(ring, how, longest, || {
                ring.has_event() || finish.get().is_some()
            });
        }
    }

    /// Takes at most one ring's worth, so that a busy job cannot keep us from sampling. True if
    /// there was any.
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
                    let (position, now) = (ring.position(), monotonic());
                    self.stuck_since
                        .take_if(|(stuck_at, _)| *stuck_at != position);
                    if now.saturating_sub(self.stuck_since.get_or_insert((position, now)).1) < STUCK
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
                self.processes
                    .entry(pid)
                    .and_modify(|process| process.looks_without_library = 0);
                // `exec` closes every uverbs descriptor and removes every mapping.
                if self
                    .processes
                    .get(&pid)
                    .is_some_and(|process| !process.ledger.holdings.is_empty())
                {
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
                let pins_queues = self
                    .device(event.device)
                    .driver()
                    .and_then(|driver| driver.pins_queues);
                self.track(pid, now);
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.apply(event, pins_queues, self.ring, &mut self.binaries, now);
                }
            }
        }
        self.is_unsaved |= event.action.what != What::Started;
        if event.awaits == Some(Awaits::Sample) {
            self.processes
                .get_mut(&pid)
                .map(|process| process.sample(self.ring, None, wall_clock()));
            shared::answer(self.ring, Awaits::Sample, self.ring.position());
            self.publish();
            self.note(pid);
        }
    }

    fn track(&mut self, pid: Pid, now: f64) {
        let page = self.node.page_size.unwrap_or(Bytes(4096));
        self.processes
            .entry(pid)
            .or_insert_with(|| Traced::new(pid, page, now));
    }

    fn device(&mut self, rdev: u32) -> &mut Device {
        self.devices.entry(rdev).or_insert_with(|| {
            let name = Root::live().device_of(
                rustix::fs::major(rdev.into()),
                rustix::fs::minor(rdev.into()),
            );
            name.map(|name| Root::live().device(&name))
                .unwrap_or_default()
        })
    }

    fn retire(&mut self, pid: Pid, now: f64) {
        let Some(mut process) = self.processes.remove(&pid) else {
            return;
        };
        process.ended.get_or_insert(now);
        process.ledger.forget_objects();
        self.ended.push(process);
        if self.ended.len() > MOST_ENDED {
            let worth = |process: &Traced| {
                (
                    process.failures.incidents().next().is_some(),
                    process.ledger.peak_objects.mr,
                )
            };
            let least = (0..MOST_ENDED).min_by_key(|index| worth(&self.ended[*index]));
            self.ended.remove(least.unwrap_or(0));
            self.header.omitted_processes += 1;
        }
        self.is_unsaved = true;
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
            self.processes
                .entry(pid)
                .and_modify(|process| _ = process.ended.get_or_insert(now));
            self.note_last(pid);
        }
        if !ending.is_bad() {
            self.table.publish(&[]);
        }
        self.send(Errand::End, Some(ending));
    }
}
