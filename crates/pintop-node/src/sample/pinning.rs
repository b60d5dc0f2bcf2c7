//! Finds the processes that have pinned or locked memory.

use std::{fs::File, io::Read, sync::LazyLock};

use memchr::memmem::Finder;
use pintop_core::units::Pid;
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use rustix::fs::{Mode, OFlags};

use crate::root::Root;

const PROCESSES_A_TASK: usize = 500;

/// Not rayon's global pool, which starts a thread on each of the job's cores, and panics where
/// `ulimit -u` allows no more.
static POOL: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(4).build().ok());

/// Nearly all of the time is the kernel's, as it writes each status, so threads share a crowded
/// node.
pub fn pinning(root: &Root) -> Vec<Pid> {
    let pids = root.pids();
    if pids.len() > PROCESSES_A_TASK
        && let Some(pool) = &*POOL
    {
        let tasks = pids.par_chunks(PROCESSES_A_TASK);
        return pool.install(|| {
            tasks
                .flat_map_iter(|pids| pinning_among(root, pids))
                .collect()
        });
    }
    pinning_among(root, &pids)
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
