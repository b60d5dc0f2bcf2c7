//! Reads one process from `/proc`.

use std::os::unix::fs::MetadataExt;

use pintop_core::{
    evidence::{Memory, Process},
    figure::Figure,
    stacks::{self, StackId},
    units::{Address, Bytes},
};
use pintop_frames::unwind::is_own_library;
use pintop_node::{
    Root,
    mappings::{Mapping, memory_at},
};
use pintop_record::Overlap;

use super::{growth::AtLastReading, traced::Traced};
use crate::ledger::Descriptor;

/// What one pass over the mappings found.
struct Mappings {
    count: u64,
    /// Those that the range of interest touches.
    around: Vec<Mapping>,
    has_new_code: bool,
}

/// Reading the mappings is most of a sample's cost. While a process replaces its objects and their
/// number stays within this, it is done only every so many seconds; and if the mappings have stayed
/// within it too, no more often than for a process at rest.
const STEADY_WITHIN: u64 = 4;
const STEADY_PAUSE: f64 = 10.0;

impl Traced {
    /// Returns whether the process's code has changed.
    pub(super) fn read_code(&mut self) -> bool {
        self.read_mappings(None)
            .is_some_and(|found| found.has_new_code)
    }

    /// One pass that keeps nothing it does not need.
    fn read_mappings(&mut self, range: Option<(Address, Bytes)>) -> Option<Mappings> {
        let sites = &mut self.ledger.sites.all;
        let numbered = sites.iter().enumerate();
        let mut probes: Vec<(u64, usize)> = numbered
            .filter_map(|(index, site)| Some((site.last_address?.0, index)))
            .collect();
        probes.sort_unstable();
        let mut probes = probes.into_iter().peekable();
        let (mut code, mut around, mut maps_device) = (Vec::new(), Vec::new(), false);
        let places = &mut self.places;
        let visit = |mapping: Mapping| {
            places.look_up(&mapping);
            while let Some((address, index)) = probes.next_if(|(address, _)| *address < mapping.end)
            {
                if address >= mapping.start && sites[index].memory.is_none() {
                    sites[index].memory = Some(mapping.kind());
                }
            }
            maps_device |= mapping.name.starts_with("/dev/infiniband/")
                || mapping.name.starts_with("/dev/char/");
            let touches = |(start, length): (Address, Bytes)| {
                mapping.end > start.0 && mapping.start < start.0.saturating_add(length.0.max(1))
            };
            if range.is_some_and(touches) {
                around.push(mapping.clone());
            }
            if mapping.is_code() {
                code.push(mapping);
            }
        };
        let count = Root::live().process(self.pid).each_mapping(visit).ok()?;
        self.places.end_look_up();
        let is_nccl = |it: &Mapping| stacks::owner_of(it.file_name()) == Some(StackId::Nccl);
        self.has_nccl = self.has_nccl || code.iter().any(is_nccl);
        self.has_library = code.iter().any(is_own_library);
        self.samples_without_library = match self.has_library {
            true => 0,
            false => self.samples_without_library + 1,
        };
        if !maps_device {
            self.ledger.release_closed();
        }
        Some(Mappings {
            count,
            around,
            has_new_code: self.stacks.unwinder.set_code(code),
        })
    }

    /// Reads the process, and says what `range` lies in. It is marked as ended if it has gone.
    pub fn sample(&mut self, range: Option<(Address, Bytes)>, now: f64) -> Option<Memory> {
        self.read(range, self.is_active, now)
    }

    /// The same, for the timeline alone.
    pub fn sample_routinely(&mut self, now: f64) {
        let last = &self.at_last_reading;
        let is_steady = (last.had_as_many_mappings || now - last.time < STEADY_PAUSE)
            && self.ledger.sites.all.len() == last.sites
            && [self.ledger.total(), self.ledger.recent_total]
                .iter()
                .all(|objects| objects.abs_diff(last.objects) <= STEADY_WITHIN);
        self.read(None, self.is_active && !is_steady, now);
    }

    fn read(
        &mut self,
        range: Option<(Address, Bytes)>,
        has_changed: bool,
        now: f64,
    ) -> Option<Memory> {
        self.take_python_sample();
        let was_at_rest = !self.has_work();
        let fresh = match Root::live().process(self.pid).evidence() {
            Ok(fresh) => fresh,
            Err(error) => {
                self.ended = self.ended.or(error.is_gone().then_some(now));
                return None;
            }
        };
        self.note_peak();
        self.sampled = Process {
            mappings: self.sampled.mappings,
            scheduling: Root::live()
                .process(self.pid)
                .scheduling(now - self.started),
            file_settings: std::mem::take(&mut self.sampled.file_settings),
            ..fresh
        };
        let pinned = self.sampled.pinned.map_or(Bytes(0), |pinned| pinned.value);
        self.peak_pinned = self.peak_pinned.max(pinned);
        self.is_sample_current = true;
        let may_have_changed = has_changed
            || self.is_unseen
            || self.has_nccl && self.places.has_pending()
            || self.ledger.holdings.is_empty() && now - self.started < 10.0
            || range.is_some()
            || self.ledger.has_closed()
            || now >= self.next_reading + 60.0;
        let mappings = may_have_changed
            .then(|| self.read_mappings(range))
            .flatten();
        if let Some(Mappings { count, .. }) = mappings {
            let (objects, backlog) = (self.ledger.total(), self.backlog());
            self.next_reading = self.next_reading.max(now - 5.0);
            self.growth.sample(objects + backlog, count, backlog == 0);
            self.ledger.recent_total = objects;
            self.at_last_reading = AtLastReading {
                time: now,
                objects,
                sites: self.ledger.sites.all.len(),
                had_as_many_mappings: (self.sampled.mappings).is_some_and(|before| {
                    before.value.abs_diff(count) <= STEADY_WITHIN
                        && now - self.at_last_reading.time >= 1.0
                }),
            };
            self.sampled.mappings = Some(Figure::measured(count));
        }
        if self.has_nccl {
            self.config_files.add_to(&mut self.sampled, self.pid);
        }
        if was_at_rest && !self.has_work() {
            self.forget_lost_descriptors();
            self.untraced.sample(pinned, self.ledger.charged);
        }
        let charged = self.ledger.charged;
        if charged.0 > self.overlap.map_or(0, |overlap| overlap.charged.0 / 4 * 5) {
            let unique = self.ledger.unique();
            self.overlap = Some(Overlap { charged, unique });
        }
        if let Some(ring) = self.ring.as_ref().filter(|_| !self.is_active)
            && std::mem::take(&mut self.stacks.has_copied)
        {
            ring.release_stack_buffers();
        }
        self.is_active = false;
        let ((address, length), mappings) = range.zip(mappings)?;
        Some(memory_at(&mappings.around, address, length))
    }

    /// `exec`, `close_range` and `dup2` close descriptors without a word to us.
    fn forget_lost_descriptors(&mut self) {
        for Descriptor { fd, device } in self.ledger.descriptors() {
            let is_lost = match std::fs::metadata(format!("/proc/{}/fd/{fd}", self.pid)) {
                Ok(about) => about.rdev() as u32 != device,
                Err(error) => error.kind() == std::io::ErrorKind::NotFound,
            };
            if is_lost && Root::live().process(self.pid).has_memory() {
                self.ledger.close(fd);
            }
        }
    }
}
