//! Repeats folded into counts, in bounded memory. Tallies of parts of a log merge in any order.

use std::{
    cmp::Ordering,
    collections::hash_map::Entry as Slot,
    hash::{BuildHasher, Hash},
};

use pintop_core::{
    evidence::{Errno, ReadFrom, Request},
    stacks::{StackId, message::Role},
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::catalog::{ENTRIES, Entry};

/// Different calls, errnos or values that are kept for one message.
const MOST_VARIANTS: usize = 200;
/// Processes that are told apart, over all messages. Past it, counts of processes are lower bounds.
const MOST_SPEAKERS: usize = 60_000;
/// What each message may still keep once that is reached.
const FEWEST_SPEAKERS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub line: u64,
    /// Orders what is on one line.
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// In `ENTRIES`.
    pub entry: usize,
    /// A hash of the call's name, or of a fact's values.
    pub variant: u64,
    pub errno: Option<Errno>,
    pub quiet: bool,
}

pub fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// One process, as far as the log tells them apart.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    /// Of its first such message.
    pub time: Option<f64>,
}

/// A message in full.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub place: Place,
    pub quote: String,
    pub process: Process,
    pub stack: Option<StackId>,
    pub device: Option<String>,
    /// A call's, or a fact's.
    pub name: String,
    pub request: Request,
    pub value: String,
    pub hard: Option<String>,
    pub read_from: ReadFrom,
}

/// By the clock where both have one, since ranks' lines reach a log in any order; else by their
/// places.
pub fn order(a: (Option<f64>, Place), b: (Option<f64>, Place)) -> Ordering {
    a.0.zip(b.0)
        .map_or(Ordering::Equal, |(a, b)| a.total_cmp(&b))
        .then(a.1.cmp(&b.1))
}

impl Sighting {
    pub fn when(&self) -> (Option<f64>, Place) {
        (self.process.time, self.place)
    }
}

/// All sightings of one message with one call and errno.
#[derive(Debug)]
pub struct Group {
    pub key: Key,
    pub first: Sighting,
    pub last: Place,
    pub count: u64,
    /// Processes that a launcher only counted.
    pub more: u64,
    /// Boxed, so that the table, which every repeat looks at, stays in the processor's cache.
    pub processes: FxHashMap<u64, Box<Process>>,
    /// There were more processes than those.
    pub overflowed: bool,
}

impl Group {
    pub fn entry(&self) -> &'static Entry {
        &ENTRIES[self.key.entry]
    }

    pub fn role(&self) -> Role {
        self.entry().message.role
    }

    /// The fault that it tells of, unless it is debugging output.
    pub fn fault(&self) -> Option<&'static str> {
        match self.role() {
            Role::Fault(what) if !self.key.quiet => Some(what),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    groups: FxHashMap<Key, Group>,
    variants: FxHashMap<usize, usize>,
    speakers: usize,
}

impl Tally {
    /// Counts a message. Only the earliest of its kind is read in full, which is what makes repeats
    /// cheap.
    pub fn add(
        &mut self,
        key: Key,
        when: (Option<f64>, Place),
        more: u64,
        in_full: impl FnOnce() -> Sighting,
    ) {
        let group = match self.groups.entry(key) {
            Slot::Occupied(slot) => {
                let group = slot.into_mut();
                if order(when, group.first.when()).is_lt() {
                    group.first = in_full();
                }
                group
            }
            Slot::Vacant(slot) => {
                let variants = self.variants.entry(key.entry).or_default();
                if *variants == MOST_VARIANTS {
                    return;
                }
                *variants += 1;
                let processes = FxHashMap::default();
                slot.insert(Group {
                    key,
                    first: in_full(),
                    last: when.1,
                    count: 0,
                    more: 0,
                    processes,
                    overflowed: false,
                })
            }
        };
        group.last = group.last.max(when.1);
        group.count += u64::from(more == 0);
        group.more = group.more.saturating_add(more);
    }

    /// Notes that a process, known by this hash, printed a message that has been added.
    pub fn said_by(&mut self, key: Key, who: u64, process: impl FnOnce() -> Process) {
        let Some(group) = self
            .groups
            .get_mut(&key)
            .filter(|group| !group.processes.contains_key(&who))
        else {
            return;
        };
        if self.speakers < MOST_SPEAKERS || group.processes.len() < FEWEST_SPEAKERS {
            self.speakers += 1;
            group.processes.insert(who, Box::new(process()));
        } else {
            group.overflowed = true;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, from) in other.groups {
            self.add(key, from.first.when(), 1, || from.first);
            let Some(group) = self.groups.get_mut(&key) else {
                continue;
            };
            group.count += from.count;
            group.more = (group.more - 1).saturating_add(from.more);
            group.last = group.last.max(from.last);
            group.overflowed |= from.overflowed;
            for (who, process) in &from.processes {
                if let Some(known) = group
                    .processes
                    .get_mut(who)
                    .filter(|known| process.time < known.time)
                {
                    known.time = process.time;
                }
            }
            from.processes
                .into_iter()
                .for_each(|(who, process)| self.said_by(key, who, || *process));
        }
    }

    /// In the order of the files.
    pub fn groups(&self) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups.values().collect();
        groups.sort_by_key(|group| (group.first.place, group.key));
        groups
    }
}
