//! Repeats folded into counts, in bounded memory. Tallies of parts of a log merge in any order.

use std::{
    collections::hash_map::Entry as Slot,
    hash::{BuildHasher, Hash},
};

use pintop_core::{
    evidence::Errno,
    log::{Position, Printed, Sighting, Speaker},
    platform::Platform,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    catalog::ENTRIES,
    earliest::{Earliest, When},
    prefix::Prefix,
};

/// Different calls, errnos or values that are kept for one message.
const MAX_VARIANTS: usize = 200;
/// Processes that are told apart, over all messages. Past it, counts of processes are lower bounds.
const MAX_SPEAKERS: usize = 60_000;
/// The processes that each message may still keep once that is reached.
const MIN_SPEAKERS: usize = 8;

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

/// All sightings of one key.
#[derive(Debug, Default)]
struct Group {
    first: Earliest<Box<Sighting>>,
    last: Position,
    count: u64,
    /// Processes that a launcher only counted.
    more: u64,
    /// Boxed, so that the table, which every repeat looks at, stays in the processor's cache.
    processes: FxHashMap<u64, Box<Speaker>>,
    /// There were more processes than those.
    overflowed: bool,
}

/// What has been read since it was last taken, by the numbers of the lines.
#[derive(Debug, Default)]
pub struct Journal {
    pub added: Vec<(u64, Key)>,
    /// The lines that a library marked, with its pid.
    pub marked: Vec<u64>,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub journal: Journal,
    groups: FxHashMap<Key, Group>,
    variants: FxHashMap<usize, usize>,
    speakers: usize,
    /// What the prefixes of lines have shown.
    pub platform: Platform,
}

impl Tally {
    /// `None` if the key's message has too many variants already.
    fn group(&mut self, key: Key) -> Option<&mut Group> {
        match self.groups.entry(key) {
            Slot::Occupied(slot) => Some(slot.into_mut()),
            Slot::Vacant(slot) => {
                let variants = self.variants.entry(key.entry).or_default();
                (*variants < MAX_VARIANTS).then(|| {
                    *variants += 1;
                    slot.insert(Group::default())
                })
            }
        }
    }

    /// Counts a message. Only the earliest of its kind is read in full, which is what makes repeats
    /// cheap.
    pub fn add(&mut self, key: Key, when: When, more: u64, in_full: impl FnOnce() -> Sighting) {
        self.journal.added.push((when.place.line, key));
        let Some(group) = self.group(key) else {
            return;
        };
        group.first.offer(when, || in_full().into());
        group.last = group.last.max(when.place);
        group.count += u64::from(more == 0);
        group.more = group.more.saturating_add(more);
    }

    /// Counts further lines of processes that have printed this message before.
    pub fn repeat(&mut self, key: Key, count: u64, last: Position) {
        if let Some(group) = self.groups.get_mut(&key) {
            group.count += count;
            group.last = group.last.max(last);
        }
    }

    /// Notes which process printed a message that has been added, if its prefix names one.
    pub fn printed_by(&mut self, key: Key, prefix: &Prefix) {
        if !prefix.is_anonymous() {
            let who = hash((prefix.host, prefix.pid, prefix.rank));
            self.add_process(key, who, || prefix.speaker());
        }
    }

    fn add_process(&mut self, key: Key, who: u64, process: impl FnOnce() -> Speaker) {
        let Some(group) = self
            .groups
            .get_mut(&key)
            .filter(|group| !group.processes.contains_key(&who))
        else {
            return;
        };
        if self.speakers < MAX_SPEAKERS || group.processes.len() < MIN_SPEAKERS {
            self.speakers += 1;
            group.processes.insert(who, Box::new(process()));
        } else {
            group.overflowed = true;
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.platform = self.platform.or(other.platform);
        for (key, from) in other.groups {
            // Whatever the bound, since the other part may have had the log's first error.
            let group = self.groups.entry(key).or_default();
            group.first.merge(from.first);
            group.count += from.count;
            group.more = group.more.saturating_add(from.more);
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
                .for_each(|(who, process)| self.add_process(key, who, || *process));
        }
    }

    /// In the order of the files.
    pub fn into_messages(self) -> Vec<Printed> {
        let printed = |(key, group): (Key, Group)| {
            let printed = Printed {
                message: ENTRIES[key.entry].message,
                errno: key.errno,
                is_debugging: key.is_debugging,
                first: *group.first.take()?,
                last: group.last,
                count: group.count,
                more: group.more,
                speakers: group.processes.into_values().map(|it| *it).collect(),
                has_more_speakers: group.overflowed,
            };
            Some((key, printed))
        };
        let mut messages = Vec::from_iter(self.groups.into_iter().filter_map(printed));
        messages.sort_by_key(|(key, printed)| (printed.first.place, *key));
        messages.into_iter().map(|(_, printed)| printed).collect()
    }
}
