//! Lets go of what the collector has inherited from the job.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixListener,
    },
};

use pintop_core::units::Pid;
use pintop_node::Root;
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};

/// Returns the listening socket, which came as stdin. Call it before there is any other thread.
pub fn detach() -> io::Result<UnixListener> {
    let inherited = Root::live().names("/proc/self/fd");
    let inherited = inherited.iter().filter_map(|name| name.parse::<i32>().ok());
    // SAFETY: nothing in this program owns a descriptor yet, and the rest are plain calls.
    unsafe {
        inherited
            .filter(|fd| *fd > 2)
            .for_each(|fd| _ = libc::close(fd));
        // Signals to the whole job must leave us to record how it ended.
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // glibc reserves 64 MiB of address space for each further arena.
        #[cfg(target_env = "gnu")]
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    // A limit that is too tight for the job must not be too tight for its diagnosis.
    for resource in [
        Resource::Nofile,
        Resource::As,
        Resource::Data,
        Resource::Fsize,
        Resource::Cpu,
        Resource::Nproc,
    ] {
        let maximum = getrlimit(resource).maximum;
        let _ = setrlimit(
            resource,
            Rlimit {
                current: maximum,
                maximum,
            },
        );
    }
    let _ = setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            ..getrlimit(Resource::Core)
        },
    );
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener
        .local_addr()
        .map_err(|_| io::Error::other("only pintop itself starts a collector"))?;
    listener.set_nonblocking(true)?;
    // Listening again makes us the peer that clients see, so they can tell if we are stopped.
    rustix::net::listen(&listener, 4096)?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for fd in 0..3 {
        // SAFETY: the standard descriptors stay open, on another file.
        unsafe { libc::dup2(null.as_raw_fd(), fd) };
    }
    let _ = rustix::thread::set_name(c"pintop-collect");
    Ok(listener)
}

/// Lets the collector also run where that process may. A rank that waits for the collector leaves
/// its own processor free, while the others may all be polling.
pub fn share_processors(pid: Pid) -> Option<()> {
    let as_raw = |pid: u32| rustix::process::Pid::from_raw(pid as i32);
    let (theirs, mut ours) = (
        sched_getaffinity(as_raw(pid.0)).ok()?,
        sched_getaffinity(None).ok()?,
    );
    let before = ours.count();
    (0..CpuSet::MAX_CPU)
        .filter(|cpu| theirs.is_set(*cpu))
        .for_each(|cpu| ours.set(cpu));
    if ours.count() > before {
        for thread in Root::live().names("/proc/self/task") {
            let _ = sched_setaffinity(as_raw(thread.parse().ok()?), &ours);
        }
    }
    Some(())
}
