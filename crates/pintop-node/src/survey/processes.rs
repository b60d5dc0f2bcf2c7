//! Finding the processes that pin memory, and remembering what is costly to ask about them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    thread,
    time::{Duration, Instant},
};

use memchr::memmem::Finder;
use pintop_core::{figure::Figure, units::Pid};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::census::Processes;
use crate::{
    Root,
    process::Proc,
    regions::uverbs::{self, Descriptor},
};

/// Counting mappings or borrowed handles takes one of the process's kernel locks for as long as its
/// list is, so a survey that repeats asks this seldom.
const KEPT_FOR: Duration = Duration::from_secs(10);

/// Every process with pinned or locked memory. Nearly all of the time is the kernel's, as it
/// writes each status, so a crowded node is shared among a few threads.
pub fn pinning(root: &Root) -> Vec<Pid> {
    const LEAST_SHARE: usize = 500;
    const MOST_THREADS: usize = 4;
    let pids = root.pids();
    let mut shares = pids.chunks(pids.len().div_ceil(MOST_THREADS).max(LEAST_SHARE));
    let first = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| {
            (
                share,
                thread::Builder::new().spawn_scoped(scope, move || pinning_among(root, share)),
            )
        };
        let others: Vec<_> = shares.map(start).collect();
        let mut found = pinning_among(root, first);
        for (share, thread) in others {
            let by_thread = thread.ok().and_then(|thread| thread.join().ok());
            found.extend(by_thread.unwrap_or_else(|| pinning_among(root, share)));
        }
        found
    })
}

/// This runs over the whole node, so it parses nothing else.
fn pinning_among(root: &Root, pids: &[Pid]) -> Vec<Pid> {
    let Ok(directory) = File::open(root.path("/proc")) else {
        return Vec::new();
    };
    let finders = [Finder::new("\nVmPin:"), Finder::new("\nVmLck:")];
    let mut buffer = vec![0; 4096];
    let mut pins = |pid: &Pid| {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let file =
            rustix::fs::openat(&directory, format!("{pid}/status"), flags, Mode::empty()).ok()?;
        let mut file = File::from(file);
        let mut length = file.read(&mut buffer).ok()?;
        if length == buffer.len() {
            length += file.read_to_end(&mut buffer).ok()?;
        }
        let text = &buffer[..length];
        let is_set = |finder: &Finder| {
            finder.find(text).is_some_and(|at| {
                text[at..].iter().find(|byte| byte.is_ascii_digit()) != Some(&b'0')
            })
        };
        Some(finders.iter().any(is_set))
    };
    pids.iter()
        .copied()
        .filter(|pid| pins(pid) == Some(true))
        .collect()
}

/// Whether a process exists, even one that `hidepid` keeps out of /proc.
pub fn exists(root: &Root, pid: Pid) -> bool {
    let pid = i32::try_from(pid.0)
        .ok()
        .and_then(rustix::process::Pid::from_raw);
    root.is_live()
        && pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(Errno::SRCH))
}

impl Proc<'_> {
    /// Itself or, once its first thread has exited, a thread through which its memory can still be
    /// seen.
    pub(crate) fn living(self) -> Option<Self> {
        let has_memory = |thread: &Self| {
            thread
                .status()
                .is_ok_and(|status| status.resident.is_some())
        };
        Some(self).filter(has_memory).or_else(|| {
            self.threads()
                .into_iter()
                .map(|id| self.root.process(id))
                .find(has_memory)
        })
    }

    pub(crate) fn threads(&self) -> Vec<Pid> {
        self.root
            .names(&self.file("task"))
            .iter()
            .filter_map(|name| name.parse().ok().map(Pid))
            .collect()
    }
}

/// Costly counts, by process, device and uverbs object; mappings have no device.
#[derive(Default)]
pub struct Remembered(BTreeMap<(Pid, String, u16), (Instant, Option<Figure>)>);

/// The processes of a node, for the time of one survey.
pub struct Live<'a> {
    root: &'a Root,
    candidates: &'a [Pid],
    remembered: &'a mut Remembered,
    threads: BTreeMap<Pid, Option<Pid>>,
    descriptors: BTreeMap<Pid, Vec<Descriptor>>,
}

impl<'a> Live<'a> {
    pub fn new(root: &'a Root, candidates: &'a [Pid], remembered: &'a mut Remembered) -> Self {
        remembered
            .0
            .retain(|_, (when, _)| when.elapsed() < KEPT_FOR);
        Self {
            root,
            candidates,
            remembered,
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
        self.remembered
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
        if let Some((_, count)) = self.remembered.0.get(&key) {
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
        self.remembered.0.insert(key, (Instant::now(), count));
        count
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn on_a_crowded_node_every_process_that_pins_is_found() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::at(directory.path());
        for pid in 1..=1200 {
            fs::create_dir_all(root.path(&format!("/proc/{pid}"))).unwrap();
            let status = format!("Name:\ta\nVmLck:\t0 kB\nVmPin:\t{} kB\n", pid % 2 * 4);
            fs::write(root.path(&format!("/proc/{pid}/status")), status).unwrap();
        }
        let mut found = pinning(&root);
        found.sort();
        assert_eq!(found, (1..1200).step_by(2).map(Pid).collect::<Vec<_>>());
    }
}
