//! One process of the job: its ledger, and what the kernel said of it when it was last sampled.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use pintop_abi::event::Event;
use pintop_core::{
    evidence::{Ending, Fabric, Frame, PerObject, Process, Scheduling},
    figure::Figure,
    stacks::{self, Stack, StackId},
    units::{Bytes, Pid},
};
use pintop_frames::python::PythonLines;
use pintop_record::{Overlap, Peaks, ProcessRecord, Registrations};

use super::{
    config_files::ConfigFiles,
    failures::Failures,
    growth::{AtLastReading, MappingGrowth},
    large_regions::Places,
    network::Network,
    reuse::Repeats,
    series::Timeline,
    stacks::Stacks,
    untraced::Untraced,
};
use crate::{
    clock::{seconds_per_tick, wall_clock},
    ledger::Ledger,
    shared::SharedRing,
};

/// All that a process has registered.
#[derive(Default)]
pub struct Registered {
    pub count: u64,
    pub bytes: Bytes,
    pub ticks: u64,
}

pub struct Traced {
    pub pid: Pid,
    /// The collector's number for the rank that it belongs to.
    pub rank: usize,
    /// `None` until it uses the network, and again once it has gone.
    pub ring: Option<Arc<SharedRing>>,
    /// Seconds since 1970.
    pub started: f64,
    pub ended: Option<f64>,
    /// As it told us itself, or as the kernel showed it.
    pub ending: Option<Ending>,
    /// When it told us so.
    pub ending_since: Option<f64>,
    pub ledger: Ledger,
    pub registered: Registered,
    pub network: Network,
    /// Read when it fails, or seems to use TCP.
    pub fabric: Option<Fabric>,
    pub failures: Failures,
    pub timeline: Timeline,
    /// Events have come since the last sample.
    pub is_active: bool,
    /// It uses RDMA, or may, and none of its calls reach us.
    pub is_unseen: bool,
    /// It is unseen although it has the library, which did not reach us.
    pub is_unanswered: bool,
    /// A call has failed as one did before, and the record does not have that yet.
    pub has_failed_again: bool,
    /// Whether the last sample found our library in it.
    pub has_library: bool,
    /// How many samples in a row have not found our library in the program that it runs now.
    pub samples_without_library: u32,
    pub(super) has_nccl: bool,
    pub(super) places: Places,
    pub(super) config_files: ConfigFiles,
    pub(super) repeats: Repeats,
    /// It has become another program, which has not asked for a ring yet.
    pub(super) is_replaced: bool,
    pub(super) has_lost_events: bool,
    /// An event that was taken from the ring, and that the collector has yet to act on.
    pub(super) pending: Option<Event>,
    pub(super) sampled: Process,
    pub(super) untraced: Untraced,
    /// No object was made or destroyed since the last sample.
    pub(super) is_sample_current: bool,
    pub(super) peak_pinned: Bytes,
    pub(super) overlap: Option<Overlap>,
    pub(super) stacks: Stacks,
    pub(super) python: PythonLines,
    pub(super) growth: MappingGrowth,
    pub(super) at_last_reading: AtLastReading,
    /// When unknown code may next make us read its mappings.
    pub(super) next_reading: f64,
}

impl Traced {
    pub fn new(pid: Pid, rank: usize, page: Bytes, started: f64) -> Self {
        Self {
            pid,
            rank,
            ring: None,
            started,
            ended: None,
            ending: None,
            ending_since: None,
            ledger: Ledger::new(page),
            registered: Registered::default(),
            network: Network::default(),
            fabric: None,
            failures: Failures::default(),
            timeline: Timeline::default(),
            is_active: true,
            is_unseen: false,
            is_unanswered: false,
            has_failed_again: false,
            has_library: false,
            samples_without_library: 0,
            has_nccl: false,
            places: Places::default(),
            config_files: ConfigFiles::default(),
            repeats: Repeats::default(),
            is_replaced: false,
            has_lost_events: false,
            pending: None,
            sampled: Process {
                pid: Some(pid),
                ..Process::default()
            },
            untraced: Untraced::default(),
            is_sample_current: true,
            peak_pinned: Bytes(0),
            overlap: None,
            stacks: Stacks::default(),
            python: PythonLines::new(pid),
            growth: MappingGrowth::default(),
            at_last_reading: AtLastReading::default(),
            next_reading: 0.0,
        }
    }

    /// How many events the ledger has yet to see.
    pub fn backlog(&self) -> u64 {
        self.ring.as_ref().map_or(0, |ring| ring.backlog())
    }

    pub fn has_work(&self) -> bool {
        self.pending.is_some() || self.backlog() > 0
    }

    /// False also while a thread is in the middle of writing the next one.
    pub fn has_ready_event(&self) -> bool {
        self.pending.is_some() || self.ring.as_ref().is_some_and(|ring| ring.has_event())
    }

    /// Whether no event was lost.
    pub fn is_whole(&self) -> bool {
        let has_stopped = |ring: &Arc<SharedRing>| ring.stopped.load(Ordering::Relaxed) != 0;
        !self.has_lost_events && !self.ring.as_ref().is_some_and(has_stopped)
    }

    /// Whether it used RDMA, or tried to. A shell that only starts the real program did not.
    pub fn takes_part(&self) -> bool {
        !self.ledger.holdings.is_empty()
            || self.failures.incidents().next().is_some()
            || self.is_unseen && self.pins_memory()
    }

    /// Whether it has just come down to under half of the most queue pairs that it had.
    pub fn begins_to_disconnect(&mut self) -> bool {
        let has_few = self.network.reached_a_peer()
            && self.ledger.objects.qp * 2 < self.ledger.peak_objects.qp;
        !std::mem::replace(&mut self.network.is_disconnecting, has_few) && has_few
    }

    pub fn pins_memory(&self) -> bool {
        self.peak_pinned.0 > 0
    }

    pub fn name(&self) -> Option<&str> {
        self.sampled.command.as_deref()
    }

    pub fn scheduling(&self) -> Option<&Scheduling> {
        self.sampled.scheduling.as_ref()
    }

    pub fn rank_number(&self) -> Option<u32> {
        self.sampled.rank
    }

    /// Whether the program that it runs now writes to a ring.
    pub fn is_attached(&self) -> bool {
        let has_mapped = |ring: &Arc<SharedRing>| ring.attached.load(Ordering::Acquire) != 0;
        !self.is_replaced && self.ring.as_ref().is_some_and(has_mapped)
    }

    /// It has a new ring, as after each `exec`.
    pub fn attach(&mut self, ring: Option<Arc<SharedRing>>) {
        self.stacks.forget_walks();
        (self.ring, self.pending, self.next_reading) = (ring, None, 0.0);
        self.is_replaced = false;
    }

    /// Stops tracing it, and keeps its last figures.
    pub fn retire(&mut self) {
        self.has_lost_events = !self.is_whole();
        self.ledger.forget_objects();
        self.repeats.forget_ranges();
        self.stacks.forget_walks();
        self.ring.take().iter().for_each(|ring| ring.erase());
    }

    pub(super) fn note_peak(&mut self) {
        let recent = self.ledger.recent_charged + self.untraced.bytes;
        self.peak_pinned = self.peak_pinned.max(recent);
        self.ledger.recent_charged = self.ledger.charged;
    }

    /// The process now: its last sample, moved on by the events since.
    pub fn process(&self, max_map_count: Option<u64>) -> Process {
        let mut process = self.sampled.clone();
        if !self.is_sample_current {
            process.pinned = Some(Figure::modelled(self.ledger.charged + self.untraced.bytes));
        }
        if !self.is_sample_current || self.ended.is_some() {
            process.mappings = self
                .growth
                .estimate(self.ledger.recent_total, max_map_count);
        }
        process.large_regions =
            Some(self.places.found).filter(|it| self.has_nccl && *it != Default::default());
        if !self.is_unseen {
            let counted = |number: u64| match self.is_whole() {
                true => Figure::measured(number),
                false => Figure::measured(number).at_least(),
            };
            let lifetime = self.ended.unwrap_or_else(wall_clock) - self.started;
            process.reuse = self.repeats.reuse(lifetime, seconds_per_tick());
            process.traced = Some(counted(self.ledger.charged.0).map(Bytes));
            process.objects =
                PerObject::from_fn(|object| Some(counted(self.ledger.objects[object])));
        }
        process
    }

    /// The libraries that made its objects, the one on `failed` first; or, with no stacks to go by,
    /// those that it loaded. Their versions are left to the reporter.
    pub fn stacks(&self, failed: &[Frame]) -> Vec<Stack> {
        let owner = |stack: &[Frame]| {
            stack
                .iter()
                .find_map(|frame| stacks::owner_of(&frame.module))
        };
        let sites = self.ledger.sites.history(8, 0.0, 0.0);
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
        self.stacks.unwinder.files()
    }

    /// The device on which it holds most.
    pub fn main_device(&self) -> Option<u32> {
        self.ledger
            .holdings
            .iter()
            .max_by_key(|(_, held)| held.objects.mr + held.objects.qp)
            .map(|(device, _)| *device)
    }

    pub fn registrations(&self) -> Registrations {
        Registrations {
            count: self.registered.count,
            bytes: self.registered.bytes,
            seconds: self.registered.ticks as f64 * seconds_per_tick(),
        }
    }

    /// Without its last state, which needs what the collector knows of the node.
    pub fn record(&self, now: f64) -> ProcessRecord {
        let (objects, is_traced) = (self.ledger.peak_objects, !self.is_unseen);
        let recent = self.ledger.recent_charged + self.untraced.bytes;
        let lifetime = self.ended.unwrap_or(now) - self.started;
        ProcessRecord {
            started: self.started,
            ended: self.ended.or(self.ending_since),
            ending: self.ending,
            peaks: Peaks {
                pinned: Some(self.peak_pinned.max(recent)),
                objects: PerObject::from_fn(|object| is_traced.then_some(objects[object])),
            },
            overlap: self.overlap,
            sites: self.ledger.sites.history(10, lifetime, seconds_per_tick()),
            sizes: self.ledger.sizes(),
            timeline: self.timeline.series(),
            registrations: is_traced.then(|| self.registrations()),
            ..ProcessRecord::default()
        }
    }
}
