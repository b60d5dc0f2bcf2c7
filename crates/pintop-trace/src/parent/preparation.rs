//! What is checked and set before the command starts.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
};

use object::{
    Endianness, ReadCache, elf,
    read::elf::{FileHeader, ProgramHeader},
};
use pintop_abi::link::{VARIABLE, is_library};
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

/// Whether the program is static or setuid, so that the loader will not give it the library.
pub fn lacks_library(program: &OsStr) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = match program.as_bytes().contains(&b'/') {
        true => Some(PathBuf::from(program)),
        false => env::split_paths(&path)
            .map(|it| it.join(program))
            .find(|it| it.is_file()),
    };
    let inspect = |path: PathBuf| {
        let about = path.metadata().ok().filter(|it| it.is_file())?;
        let cache = ReadCache::new(File::open(path).ok()?);
        let header = elf::FileHeader64::<Endianness>::parse(&cache).ok()?;
        let endian = header.endian().ok()?;
        let mut segments = header.program_headers(endian, &cache).ok()?.iter();
        let is_static = segments.all(|segment| segment.p_type(endian) != elf::PT_INTERP);
        Some(is_static || about.mode() & libc::S_ISUID != 0 && about.uid() != getuid().as_raw())
    };
    found.and_then(inspect).unwrap_or(false)
}

pub fn preload(command: &mut Command, library: &Path, collector: &str) {
    let before = |name: &str| env::var_os(name).unwrap_or_default();
    let inherited = before("LD_PRELOAD");
    // Inside a job that is traced already, a second copy would report every object twice.
    let others = inherited.as_bytes().split(|byte| b": ".contains(byte));
    let others = others.filter(|other| !other.is_empty() && !is_library(other));
    let all: Vec<&OsStr> = [library.as_os_str()]
        .into_iter()
        .chain(others.map(OsStr::from_bytes))
        .collect();
    // AddressSanitizer refuses to start unless it is the first library.
    let mut sanitizer = OsString::from("verify_asan_link_order=0:");
    sanitizer.push(before("ASAN_OPTIONS"));
    command
        .env("LD_PRELOAD", all.join(OsStr::new(":")))
        .env(
            OsStr::from_bytes(VARIABLE.to_bytes()),
            format!("{collector} {}", std::process::id()),
        )
        .env("ASAN_OPTIONS", sanitizer);
}
