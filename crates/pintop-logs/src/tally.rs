//! Repeats folded into counts, in bounded memory. Tallies of parts of a log merge in any order.

use std::{
    cmp::Ordering,
    collections::hash_map::Entry as Slot,
    hash::{BuildHasher, Hash},
};

use pintop_core::{
    evidence::Errno,
    log::{Place, Printed, Sighting, Speaker},
    platform::Platform,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::catalog::ENTRIES;

/// Different calls, errnos or values that are kept for one message.
const MOST_VARIANTS: usize = 200;
/// Processes that are told apart, over all messages. Past it, counts of processes are lower bounds.
const MOST_SPEAKERS: usize = 60_000;
/// What each message may still keep once that is reached.
const FEWEST_SPEAKERS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// In `ENTRIES`.
    pub entry: usize,
    /// A hash of the call's name and its wording, or of a fact's values.
    pub variant: u64,
    pub errno: Option<Errno>,
    pub is_debugging: bool,
}

pub fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// When a message was printed.
#[derive(Clone, Copy)]
pub struct When {
    pub time: Option<f64>,
    pub place: Place,
}

impl When {
    pub fn of(sighting: &Sighting) -> Self {
        Self {
            time: sighting.speaker.time,
            place: sighting.place,
        }
    }

    /// By the clock where both have one, since ranks' lines reach a log in any order; else by their
    /// places.
    pub fn order(self, other: Self) -> Ordering {
        let by_clock = self.time.zip(other.time).map(|(a, b)| a.total_cmp(&b));
        by_clock
            .unwrap_or(Ordering::Equal)
            .then(self.place.cmp(&other.place))
    }
}

/// All sightings of one key.
#[derive(Debug)]
struct Group {
    first: Sighting,
    last: Place,
    count: u64,
    /// Processes that a launcher only counted.
    more: u64,
    /// Boxed, so that the table, which every repeat looks at, stays in the processor's cache.
    processes: FxHashMap<u64, Box<Speaker>>,
    /// There were more processes than those.
    overflowed: bool,
}

#[derive(Debug, Default)]
pub struct Tally {
    groups: FxHashMap<Key, Group>,
    variants: FxHashMap<usize, usize>,
    speakers: usize,
    /// What the prefixes of lines have shown.
    pub platform: Platform,
}

impl Tally {
    /// Counts a message. Only the earliest of its kind is read in full, which is what makes repeats
    /// cheap.
    pub fn add(&mut self, key: Key, when: When, more: u64, in_full: impl FnOnce() -> Sighting) {
        let group = match self.groups.entry(key) {
            Slot::Occupied(slot) => {
                let group = slot.into_mut();
                if when.order(When::of(&group.first)).is_lt() {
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
                    first: in_full(),
                    last: when.place,
                    count: 0,
                    more: 0,
                    processes,
                    overflowed: false,
                })
            }
        };
        group.last = group.last.max(when.place);
        group.count += u64::from(more == 0);
        group.more = group.more.saturating_add(more);
    }

    /// Notes that a process, known by this hash, printed a message that has been added.
    pub fn said_by(&mut self, key: Key, who: u64, process: impl FnOnce() -> Speaker) {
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
        self.platform = self.platform.or(other.platform);
        for (key, from) in other.groups {
            self.add(key, When::of(&from.first), 1, || from.first);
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
    pub fn into_messages(self) -> Vec<Printed> {
        let mut groups: Vec<(Key, Group)> = self.groups.into_iter().collect();
        groups.sort_by_key(|(key, group)| (group.first.place, *key));
        let printed = |(key, group): (Key, Group)| Printed {
            message: ENTRIES[key.entry].message,
            errno: key.errno,
            is_debugging: key.is_debugging,
            first: group.first,
            last: group.last,
            count: group.count,
            more: group.more,
            speakers: group.processes.into_values().map(|it| *it).collect(),
            has_more_speakers: group.overflowed,
        };
        groups.into_iter().map(printed).collect()
    }
}
