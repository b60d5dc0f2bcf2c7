//! Asks a live node about the owners of objects, and caches the answers that are costly.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use pintop_core::{figure::Figure, units::Pid};

use super::counts::{Dumps, ObjectCounts, Processes};
use crate::{
    netlink::Netlink,
    process::{Proc, exists},
    root::Root,
    uverbs::{self, Descriptor},
};

/// Counting mappings or borrowed handles takes one of the process's kernel locks for as long as its
/// list is, so repeated samples reuse a count for this long.
const KEPT_FOR: Duration = Duration::from_secs(10);

/// Costly counts, by process, device and uverbs object; mappings have no device.
#[derive(Default)]
pub struct CountCache(BTreeMap<(Pid, String, u16), (Instant, Option<Figure>)>);

/// The processes of a node, for the time of one sample.
pub struct Live<'a> {
    root: &'a Root,
    candidates: &'a [Pid],
    cache: &'a mut CountCache,
    threads: BTreeMap<Pid, Option<Pid>>,
    descriptors: BTreeMap<Pid, Vec<Descriptor>>,
}

impl<'a> Live<'a> {
    pub fn new(root: &'a Root, candidates: &'a [Pid], cache: &'a mut CountCache) -> Self {
        cache.0.retain(|_, (when, _)| when.elapsed() < KEPT_FOR);
        Self {
            root,
            candidates,
            cache,
            threads: BTreeMap::new(),
            descriptors: BTreeMap::new(),
        }
    }

    pub fn mappings(&mut self, process: Proc) -> Option<Figure> {
        let count = || {
            (
                Instant::now(),
                process.count_mappings().ok().map(Figure::measured),
            )
        };
        self.cache
            .0
            .entry((process.pid, String::new(), 0))
            .or_insert_with(count)
            .1
    }

    fn contexts(&mut self, pid: Pid, device: &str) -> Vec<Descriptor> {
        let read = || self.root.process(pid).living()?.uverbs_descriptors().ok();
        let all = self
            .descriptors
            .entry(pid)
            .or_insert_with(|| read().unwrap_or_default());
        all.iter()
            .filter(|open| *open.device == *device && !open.is_duplicate)
            .cloned()
            .collect()
    }
}

impl Processes for Live<'_> {
    fn process_of(&mut self, thread: Pid) -> Option<Pid> {
        *self
            .threads
            .entry(thread)
            .or_insert_with(|| match self.root.process(thread).status() {
                Ok(status) => Some(status.tgid),
                Err(_) => exists(self.root, thread).then_some(thread),
            })
    }

    fn open_contexts(&mut self, device: &str) -> Vec<(Pid, u64)> {
        self.candidates
            .iter()
            .map(|pid| (*pid, self.contexts(*pid, device).len() as u64))
            .collect()
    }

    fn borrow_count(&mut self, pid: Pid, device: &str, object: u16) -> Option<Figure> {
        let key = (pid, device.to_owned(), object);
        if let Some((_, count)) = self.cache.0.get(&key) {
            return *count;
        }
        let count = uverbs::count(pid, self.contexts(pid, device).iter(), object).map(
            |(count, complete)| {
                if complete {
                    Figure::measured(count)
                } else {
                    Figure::measured(count).at_least()
                }
            },
        );
        self.cache.0.insert(key, (Instant::now(), count));
        count
    }
}

/// A device, and a netlink socket of its own: a socket that timed out on a hung device would give
/// that device's late answer to the next question.
pub struct NetlinkDevice {
    pub name: String,
    pub index: Option<u32>,
    socket: Option<Netlink>,
}

impl NetlinkDevice {
    pub fn all(root: &Root) -> Vec<Self> {
        let names = root.device_names();
        let open = || root.is_live().then(Netlink::open).and_then(Result::ok);
        let listed = names
            .first()
            .and_then(|_| open()?.devices().ok())
            .unwrap_or_default();
        let device = |name: String| Self {
            index: listed
                .iter()
                .find(|(_, it)| *it == name)
                .map(|(index, _)| *index),
            name,
            socket: open(),
        };
        names.into_iter().map(device).collect()
    }

    /// Its table of regions is dumped only if it has no more than `most_regions`.
    pub fn count(&self, most_regions: u64, live: &mut Live) -> ObjectCounts {
        let dumps = self
            .socket
            .as_ref()
            .zip(self.index)
            .map(|(socket, index)| Dumps::read(socket, index, most_regions));
        ObjectCounts::count(&self.name, &dumps.unwrap_or_default(), live)
    }
}
