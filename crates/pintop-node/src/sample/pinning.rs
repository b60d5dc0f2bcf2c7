//! Finds the processes that have pinned or locked memory.

use std::{
    fs::{self, File},
    io::Read,
    sync::{LazyLock, Mutex},
};

use memchr::memmem::Finder;
use pintop_core::units::Pid;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::fs::{Mode, OFlags};

use crate::root::Root;

const PROCESSES_A_TASK: usize = 250;

/// Not rayon's global pool, which starts a thread on each of the job's cores, and panics where
/// `ulimit -u` allows no more.
static POOL: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(4).build().ok());

/// Nearly all of the time is the kernel's, as it lists the processes and writes each status. So on a
/// crowded node other threads read the first processes while this one is still listing.
pub fn pinning(root: &Root) -> Vec<Pid> {
    let entries = fs::read_dir(root.path("/proc"))
        .into_iter()
        .flatten()
        .flatten();
    let mut pids = entries.filter_map(|it| it.file_name().to_str()?.parse().ok().map(Pid));
    let mut next_task = || Vec::from_iter(pids.by_ref().take(PROCESSES_A_TASK));
    let mut task = next_task();
    let found = Mutex::new(Vec::new());
    let read = |pids: Vec<Pid>| {
        let pinning = pinning_among(root, &pids);
        found.lock().expect("no reader panics").extend(pinning);
    };
    if task.len() == PROCESSES_A_TASK
        && let Some(pool) = &*POOL
    {
        pool.in_place_scope(|scope| {
            while !task.is_empty() {
                let full = std::mem::take(&mut task);
                scope.spawn(|_| read(full));
                task = next_task();
            }
        });
    }
    task.extend(pids);
    read(task);
    let mut found = found.into_inner().expect("no reader panics");
    found.sort();
    found
}

/// This runs over the whole node, so it looks for two lines and does not parse the rest.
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

#[cfg(test)]
mod tests {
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
        assert_eq!(
            pinning(&root),
            (1..1200).step_by(2).map(Pid).collect::<Vec<_>>()
        );
    }
}
