//! One process under the tracer: its ledger, and what the kernel said of it when it was last
//! sampled.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::PathBuf};

use pintop_abi::{
    event::{Call, Event, What},
    ring::Ring,
};
use pintop_core::{
    evidence::{Device, Frame, Memory, PerObject, Process},
    figure::Figure,
    stacks::{self, Stack, StackId},
    units::{Address, Bytes, Pid},
};
use pintop_node::{
    Root,
    mappings::{Mapping, memory_at},
};
use pintop_record::{Overlap, Peaks, ProcessRecord};

use crate::{
    failures::Failures,
    growth::MappingGrowth,
    ledger::{Ledger, object_of},
    neighbours::Member,
    series::Timeline,
    untraced::Untraced,
    unwind::{Binaries, OWN_LIBRARY, Unwinder},
};

/// The kernel's counts of OOM kills, in our cgroup and on the node.
#[derive(Clone, Copy, Debug, Default)]
pub struct OomKills {
    pub cgroup: Option<u64>,
    pub node: Option<u64>,
}

impl OomKills {
    pub fn now() -> Self {
        let root = Root::live();
        let cgroup = root.process(Pid(std::process::id())).memory_cgroup();
        Self {
            cgroup: cgroup.and_then(|cgroup| cgroup.oom_kills),
            node: root.oom_kills(),
        }
    }

    pub fn since(self, before: Self) -> Self {
        let rise = |now: Option<u64>, before: Option<u64>| Some(now?.saturating_sub(before?));
        Self {
            cgroup: rise(self.cgroup, before.cgroup),
            node: rise(self.node, before.node),
        }
    }
}

pub struct Traced {
    pub pid: Pid,
    /// Seconds since 1970.
    pub started: f64,
    pub ended: Option<f64>,
    pub ledger: Ledger,
    pub failures: Failures,
    pub timeline: Timeline,
    /// Events have come since the last sample.
    pub is_active: bool,
    /// How many looks in a row have not found our library in the program that it runs now.
    pub looks_without_library: u32,
    sampled: Process,
    untraced: Untraced,
    is_exact: bool,
    peak_pinned: Bytes,
    overlap: Option<Overlap>,
    unwinder: Unwinder,
    addresses: Vec<u64>,
    growth: MappingGrowth,
    /// When unknown code may next cost a look at the mappings.
    next_look: f64,
}

impl Traced {
    pub fn new(pid: Pid, page: Bytes, started: f64) -> Self {
        Self {
            pid,
            started,
            ended: None,
            ledger: Ledger::new(page),
            failures: Failures::default(),
            timeline: Timeline::default(),
            is_active: true,
            looks_without_library: 1,
            sampled: Process {
                pid: Some(pid),
                ..Process::default()
            },
            untraced: Untraced::default(),
            is_exact: true,
            peak_pinned: Bytes(0),
            overlap: None,
            unwinder: Unwinder::default(),
            addresses: Vec::new(),
            growth: MappingGrowth::default(),
            next_look: 0.0,
        }
    }

    /// `pins_queues` is what is known of the event's driver.
    pub fn apply(
        &mut self,
        event: &Event,
        pins_queues: Option<bool>,
        ring: &Ring,
        binaries: &mut Binaries,
        now: f64,
    ) {
        let (action, charged) = (&event.action, self.ledger.charged);
        match action.what {
            What::Made | What::Changed => {
                self.unwind(event, ring, binaries, now);
                let Self {
                    unwinder,
                    addresses,
                    ..
                } = self;
                let site = self
                    .ledger
                    .sites
                    .find(object_of(action.call).0, addresses, || {
                        unwinder.frames(addresses)
                    });
                match action.what {
                    What::Made => self.ledger.made(event.fd, event.device, action, site, now),
                    _ => self.ledger.changed(event.fd, action, site, now),
                }
                self.failures.succeeded(action.call);
            }
            What::Destroyed => self.ledger.destroyed(event.fd, action.handle),
            What::Closed => self.ledger.close(event.fd),
            What::Started | What::Failed | What::Queried => return,
        }
        let may_pin_queues = pins_queues != Some(false) && self.ledger.charged == charged;
        self.untraced.event(
            self.ledger.charged - charged,
            may_pin_queues || action.call == Call::OpenDevice,
        );
        (self.is_active, self.is_exact) = (true, false);
        if action.what == What::Closed {
            self.settle_closed(pins_queues == Some(true));
        }
    }

    /// A closed context lives on while anything of it is mapped. Beside an open one the mappings
    /// cannot be told apart, and the driver decides: only queues in the kernel's memory stay
    /// mapped after `ibv_close_device`.
    fn settle_closed(&mut self, pins_queues: bool) {
        if pins_queues && !self.ledger.descriptors().is_empty() {
            self.ledger.release_closed();
        } else if self.ledger.has_closed() {
            self.read_mappings(None, None);
        }
    }

    fn unwind(&mut self, event: &Event, ring: &Ring, binaries: &mut Binaries, now: f64) {
        self.addresses.clear();
        if event.stack.words == 0 {
            return;
        }
        let walk = |this: &mut Self, binaries: &mut Binaries| {
            this.unwinder.unwind(
                this.pid,
                event.registers,
                ring.stack(event.stack),
                binaries,
                &mut this.addresses,
            )
        };
        if !walk(self, binaries)
            && (now >= self.next_look
                || event.action.call == Call::OpenDevice
                || event.awaits.is_some())
        {
            let changed = self.read_mappings(None, None).1;
            // Code made at run time is in no file, and must not cost a look for every call.
            self.next_look = if changed { now } else { now + 5.0 };
            walk(self, binaries);
        }
        if !ring.release(event.stack) {
            self.addresses.clear();
        }
    }

    pub fn stack_of(
        &mut self,
        event: &Event,
        ring: &Ring,
        binaries: &mut Binaries,
        now: f64,
    ) -> Vec<Frame> {
        self.unwind(event, ring, binaries, now);
        self.unwinder.frames(&self.addresses)
    }

    /// One pass that keeps nothing it does not need. `backlog` makes it a sample: the number of
    /// events that the ledger has yet to see. Returns what `range` lies in, and whether the
    /// process's code has changed.
    fn read_mappings(
        &mut self,
        range: Option<(Address, Bytes)>,
        backlog: Option<u64>,
    ) -> (Option<Memory>, bool) {
        let sites = &mut self.ledger.sites.all;
        let mut probes: Vec<(u64, usize)> = sites
            .iter()
            .enumerate()
            .filter_map(|(i, site)| Some((site.last_address?.0, i)))
            .collect();
        probes.sort_unstable();
        let (mut probes, mut code, mut around) =
            (probes.into_iter().peekable(), Vec::new(), Vec::new());
        let mut maps_device = false;
        let counted = Root::live()
            .process(self.pid)
            .each_mapping(|mapping: Mapping| {
                while let Some((address, index)) =
                    probes.next_if(|(address, _)| *address < mapping.end)
                {
                    if address >= mapping.start && sites[index].memory.is_none() {
                        sites[index].memory = Some(mapping.kind());
                    }
                }
                maps_device |= mapping.name.starts_with("/dev/infiniband/")
                    || mapping.name.starts_with("/dev/char/");
                if range.is_some_and(|(start, length)| {
                    mapping.end > start.0 && mapping.start < start.0.saturating_add(length.0.max(1))
                }) {
                    around.push(mapping.clone());
                }
                if mapping.is_code() {
                    code.push(mapping);
                }
            });
        let Ok(count) = counted else {
            return (None, false);
        };
        let has_library = code
            .iter()
            .any(|mapping| mapping.file_name().ends_with(OWN_LIBRARY));
        self.looks_without_library = if has_library {
            0
        } else {
            self.looks_without_library + 1
        };
        if !maps_device {
            self.ledger.release_closed();
        }
        if let Some(backlog) = backlog {
            self.growth
                .sample(self.ledger.total() + backlog, count, backlog == 0);
            self.ledger.recent_total = self.ledger.total();
            self.sampled.mappings = Some(Figure::measured(count));
        }
        (
            range.map(|(address, length)| memory_at(&around, address, length)),
            self.unwinder.set_code(code),
        )
    }

    /// Reads the process, and says what `range` lies in. It is marked as ended if it has gone.
    pub fn sample(
        &mut self,
        ring: &Ring,
        range: Option<(Address, Bytes)>,
        now: f64,
    ) -> Option<Memory> {
        let root = Root::live();
        let process = root.process(self.pid);
        let before = ring.backlog();
        let fresh = match process.evidence() {
            Ok(fresh) => fresh,
            Err(error) => {
                // Its last events may still be in the ring.
                self.ended = self
                    .ended
                    .or((error.is_gone() && ring.backlog() == 0).then_some(now));
                return None;
            }
        };
        self.note_peak();
        self.sampled = Process {
            mappings: self.sampled.mappings,
            ..fresh
        };
        let pinned = self.sampled.pinned.map_or(Bytes(0), |pinned| pinned.value);
        self.peak_pinned = self.peak_pinned.max(pinned);
        self.is_exact = true;
        let memory = if self.is_active
            || self.ledger.holdings.is_empty() && now - self.started < 10.0
            || range.is_some()
            || self.ledger.has_closed()
            || now >= self.next_look + 60.0
        {
            self.next_look = self.next_look.max(now - 5.0);
            self.read_mappings(range, Some(ring.backlog())).0
        } else {
            None
        };
        if before == 0 && ring.backlog() == 0 {
            self.forget_lost_descriptors();
            self.untraced.sample(pinned, self.ledger.charged);
        }
        let charged = self.ledger.charged;
        if charged.0 > self.overlap.map_or(0, |overlap| overlap.charged.0 / 4 * 5) {
            self.overlap = Some(Overlap {
                charged,
                unique: self.ledger.unique(),
            });
        }
        self.is_active = false;
        memory
    }

    /// `close_range` and `dup2` close descriptors without a word to us.
    fn forget_lost_descriptors(&mut self) {
        for (fd, device) in self.ledger.descriptors() {
            let found = std::fs::metadata(format!("/proc/{}/fd/{fd}", self.pid));
            if found.map_or_else(
                |error| error.kind() == std::io::ErrorKind::NotFound,
                |about| about.rdev() as u32 != device,
            ) && Root::live().process(self.pid).has_memory()
            {
                self.ledger.close(fd);
            }
        }
    }

    fn note_peak(&mut self) {
        self.peak_pinned = self
            .peak_pinned
            .max(self.ledger.recent_charged + self.untraced.bytes);
        self.ledger.recent_charged = self.ledger.charged;
    }

    /// The process now: its last sample, moved on by the events since. `whole` says that no event
    /// was lost.
    pub fn process(&self, whole: bool, max_map_count: Option<u64>) -> Process {
        let bounded = |figure: Figure<u64>| if whole { figure } else { figure.at_least() };
        let traced = bounded(Figure::measured(self.ledger.charged.0)).map(Bytes);
        let moved_on = Some(Figure::modelled(self.ledger.charged + self.untraced.bytes));
        let is_current = self.is_exact && self.ended.is_none();
        Process {
            pinned: if self.is_exact {
                self.sampled.pinned
            } else {
                moved_on
            },
            traced: Some(traced),
            mappings: if is_current {
                self.sampled.mappings
            } else {
                self.growth
                    .estimate(self.ledger.recent_total, max_map_count)
            },
            objects: PerObject::from_fn(|object| {
                Some(bounded(Figure::measured(self.ledger.objects[object])))
            }),
            ..self.sampled.clone()
        }
    }

    /// The libraries that made its objects, the one on `failed` first; or, with no stacks to go by,
    /// those that it loaded. Their versions are left to the scribe.
    pub fn stacks(&self, failed: &[Frame]) -> Vec<Stack> {
        let owner = |stack: &[Frame]| {
            stack
                .iter()
                .find_map(|frame| stacks::owner_of(&frame.module))
        };
        let sites = self.ledger.sites.history(8, 0.0);
        let mut weights: BTreeMap<StackId, u64> = owner(failed)
            .map(|id| (id, u64::MAX / 2))
            .into_iter()
            .collect();
        for site in &sites {
            owner(&site.peak.stack)
                .into_iter()
                .for_each(|id| *weights.entry(id).or_default() += site.peak.count);
        }
        if sites.iter().all(|site| site.peak.stack.is_empty()) && failed.is_empty() {
            let files = self.files();
            weights.extend(
                files
                    .iter()
                    .filter_map(|file| Some((stacks::owner_of(file.file_name()?.to_str()?)?, 0))),
            );
        }
        if weights.is_empty() && self.sampled.settings.contains_key("MV2_COMM_WORLD_SIZE") {
            weights.insert(StackId::Mvapich2, 0);
        }
        let mut ranked: Vec<_> = weights.into_iter().collect();
        ranked.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
        ranked
            .into_iter()
            .map(|(id, _)| Stack { id, version: None })
            .collect()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.unwinder.files()
    }

    pub fn member(&self, devices: &BTreeMap<u32, Device>) -> Member {
        let named =
            self.ledger.holdings.iter().filter_map(|(device, held)| {
                Some((devices.get(device)?.name.clone(), held.clone()))
            });
        Member {
            pid: self.pid,
            rank: self.sampled.rank,
            holdings: named.collect(),
        }
    }

    /// The device on which it holds most.
    pub fn main_device(&self) -> Option<u32> {
        self.ledger
            .holdings
            .iter()
            .max_by_key(|(_, held)| held.objects.mr + held.objects.qp)
            .map(|(device, _)| *device)
    }

    /// Without its last state, which needs what the watcher knows of the node.
    pub fn record(&mut self, now: f64) -> ProcessRecord {
        self.note_peak();
        let objects = self.ledger.peak_objects;
        ProcessRecord {
            started: self.started,
            ended: self.ended,
            peaks: Peaks {
                pinned: Some(self.peak_pinned),
                objects: PerObject::from_fn(|object| Some(objects[object])),
            },
            overlap: self.overlap,
            sites: self
                .ledger
                .sites
                .history(10, self.ended.unwrap_or(now) - self.started),
            sizes: self.ledger.sizes(),
            timeline: self.timeline.series(),
            ..ProcessRecord::default()
        }
    }
}
