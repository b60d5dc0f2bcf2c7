//! Finding the processes that pin memory, and remembering what is costly to ask about them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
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

/// Counting mappings or borrowed handles takes one of the process's kernel locks for as long as its list
/// is, so a survey that repeats asks this seldom.
const KEPT_FOR: Duration = Duration::from_secs(10);

/// Every process with pinned or locked memory. This runs over the whole node, so it parses nothing else.
pub fn pinning(root: &Root) -> Vec<Pid> {
    let Ok(directory) = File::open(root.path("/proc")) else { return Vec::new() };
    let finders = [Finder::new("\nVmPin:"), Finder::new("\nVmLck:")];
    let mut buffer = vec![0; 4096];
    let mut pins = |pid: &Pid| {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&directory, format!("{pid}/status"), flags, Mode::empty()).ok()?;
        let mut file = File::from(file);
        let mut length = file.read(&mut buffer).ok()?;
        if length == buffer.len() {
            length += file.read_to_end(&mut buffer).ok()?;
        }
        let text = &buffer[..length];
        let is_set = |finder: &Finder| {
            finder
                .find(text)
                .is_some_and(|at| text[at..].iter().find(|byte| byte.is_ascii_digit()) != Some(&b'0'))
        };
        Some(finders.iter().any(is_set))
    };
    root.pids().into_iter().filter(|pid| pins(pid) == Some(true)).collect()
}

/// Whether a process exists, even one that `hidepid` keeps out of /proc.
pub fn exists(root: &Root, pid: Pid) -> bool {
    let pid = i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw);
    root.is_live() && pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(Errno::SRCH))
}

impl Proc<'_> {
    /// Itself or, once its first thread has exited, a thread through which its memory can still be seen.
    pub(crate) fn living(self) -> Option<Self> {
        let has_memory = |thread: &Self| thread.status().is_ok_and(|status| status.resident.is_some());
        Some(self)
            .filter(has_memory)
            .or_else(|| self.threads().into_iter().map(|id| self.root.process(id)).find(has_memory))
    }

    pub(crate) fn threads(&self) -> Vec<Pid> {
        self.root.names(&self.file("task")).iter().filter_map(|name| name.parse().ok().map(Pid)).collect()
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
        remembered.0.retain(|_, (when, _)| when.elapsed() < KEPT_FOR);
        Self { root, candidates, remembered, threads: BTreeMap::new(), descriptors: BTreeMap::new() }
    }

    pub fn mappings(&mut self, process: Proc) -> Option<Figure> {
        let count = || (Instant::now(), process.count_mappings().ok().map(Figure::measured));
        self.remembered.0.entry((process.pid, String::new(), 0)).or_insert_with(count).1
    }

    fn contexts(&mut self, pid: Pid, device: &str) -> Vec<Descriptor> {
        let read = || self.root.process(pid).living()?.uverbs_descriptors().ok();
        let all = self.descriptors.entry(pid).or_insert_with(|| read().unwrap_or_default());
        all.iter().filter(|open| *open.device == *device && !open.is_duplicate).cloned().collect()
    }
}

impl Processes for Live<'_> {
    fn process_of(&mut self, thread: Pid) -> Option<Pid> {
        *self.threads.entry(thread).or_insert_with(|| match self.root.process(thread).status() {
            Ok(status) => Some(status.tgid),
            Err(_) => exists(self.root, thread).then_some(thread),
        })
    }

    fn open_contexts(&mut self, device: &str) -> Vec<(Pid, u64)> {
        self.candidates.iter().map(|pid| (*pid, self.contexts(*pid, device).len() as u64)).collect()
    }

    fn borrow_count(&mut self, pid: Pid, device: &str, object: u16) -> Option<Figure> {
        let key = (pid, device.to_owned(), object);
        if let Some((_, count)) = self.remembered.0.get(&key) {
            return *count;
        }
        let count = uverbs::count(pid, self.contexts(pid, device).iter(), object).map(|(count, complete)| {
            if complete { Figure::measured(count) } else { Figure::measured(count).at_least() }
        });
        self.remembered.0.insert(key, (Instant::now(), count));
        count
    }
}
