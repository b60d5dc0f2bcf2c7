//! Whether the job's limits leave room for the tracer.

use std::{io, os::unix::fs::MetadataExt, path::Path};

use pintop_core::units::Pid;
use pintop_node::Root;
use rustix::process::{Resource, getrlimit, getuid};

/// With fewer tasks than this to spare, the tracer's own could be the ones that the job lacks.
const SPARE_TASKS: u64 = 64;
const LEAST_FILE_SIZE: u64 = 3 << 20;

pub fn check_room() -> io::Result<()> {
    // Past that limit the kernel would also send a signal, which the command would inherit.
    if getrlimit(Resource::Fsize)
        .current
        .is_some_and(|most| most < LEAST_FILE_SIZE)
    {
        return Err(io::Error::other(
            "`ulimit -f` is under the 3 MiB that the tracer needs",
        ));
    }
    let limits = [
        ("`ulimit -u`", spare_under_ulimit()),
        ("the cgroup's pids.max", spare_in_cgroup()),
    ];
    match limits
        .into_iter()
        .find(|(_, spare)| spare.is_some_and(|it| it < SPARE_TASKS))
    {
        Some((name, _)) => Err(io::Error::other(format!(
            "{name} leaves fewer than {SPARE_TASKS} tasks, and the job may need them all"
        ))),
        None => Ok(()),
    }
}

fn spare_under_ulimit() -> Option<u64> {
    let (root, uid) = (Root::live(), getuid());
    let limit = getrlimit(Resource::Nproc)
        .current
        .filter(|_| !uid.is_root())?;
    let load = root.line("/proc/loadavg")?;
    let of_all_users: u64 = load.split([' ', '/']).nth(4)?.parse().ok()?;
    if limit >= of_all_users + SPARE_TASKS {
        return None;
    }
    // A task directory has a link for each thread, and two more.
    let tasks = |pid: Pid| root.path(&root.process(pid).file("task")).metadata().ok();
    let own = root
        .pids()
        .into_iter()
        .filter_map(tasks)
        .filter(|it| it.uid() == uid.as_raw());
    Some(limit.saturating_sub(own.map(|it| it.nlink().saturating_sub(2)).sum()))
}

fn spare_in_cgroup() -> Option<u64> {
    let root = Root::live();
    let cgroups = root.text("/proc/self/cgroup").ok()?;
    let directories =
        cgroups
            .lines()
            .filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
                ("", path) => Some(format!("/sys/fs/cgroup{path}")),
                ("pids", path) => Some(format!("/sys/fs/cgroup/pids{path}")),
                _ => None,
            });
    let spare = |directory: &Path| {
        let number = |file| root.number(directory.join(file).to_str()?);
        Some(number("pids.max")?.saturating_sub(number("pids.current")?))
    };
    directories
        .filter_map(|it| Path::new(&it).ancestors().filter_map(spare).min())
        .min()
}
