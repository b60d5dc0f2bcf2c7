//! The library and the ring, as sealed files in memory.
//!
//! Traced processes reach them through `/proc/PARENT/fd`. So nothing is left on the node, a full or
//! `noexec` temporary directory does not matter, and nobody can swap the library: other users
//! cannot open that directory, and the seals stop even its owner.
#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io::{self, Write},
    os::fd::{AsRawFd, OwnedFd},
    sync::atomic::Ordering::*,
    time::Duration,
};

use pintop_abi::{
    event::Awaits,
    ring::{MAGIC, Ring},
};
use rustix::{
    fs::{MemfdFlags, SealFlags},
    mm::{MapFlags, ProtFlags},
    process::Resource,
    thread::futex,
};

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpintop_preload.so"));

pub struct Shared {
    pub ring: &'static Ring,
    pub ring_path: String,
    pub library_path: String,
    _files: [OwnedFd; 2],
}

impl Shared {
    pub fn new() -> io::Result<Self> {
        // Past that limit the kernel would also send a signal, which the command would inherit.
        if rustix::process::getrlimit(Resource::Fsize)
            .current
            .is_some_and(|most| most < size_of::<Ring>() as u64)
        {
            return Err(io::Error::other(
                "`ulimit -f` is under the 3 MiB that the tracer needs",
            ));
        }
        let fixed = SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL;
        let mut library = memory_file(crate::unwind::OWN_LIBRARY)?;
        library.write_all(LIBRARY)?;
        rustix::fs::fcntl_add_seals(&library, fixed | SealFlags::WRITE)?;
        let file = memory_file("pintop-ring")?;
        file.set_len(size_of::<Ring>() as u64)?;
        rustix::fs::fcntl_add_seals(&file, fixed)?;
        // SAFETY: a new mapping of a file that cannot shrink, never removed. A ring is all atomics,
        // so any contents are valid, and other processes may change them at any time.
        let ring: &Ring = unsafe {
            let protection = ProtFlags::READ | ProtFlags::WRITE;
            &*rustix::mm::mmap(
                std::ptr::null_mut(),
                size_of::<Ring>(),
                protection,
                MapFlags::SHARED,
                &file,
                0,
            )?
            .cast()
        };
        ring.magic.store(MAGIC, Release);
        let (ring_path, library_path) = (path_for_others(&file)?, path_for_others(&library)?);
        File::open(&library_path)?;
        Ok(Self {
            ring,
            ring_path,
            library_path,
            _files: [file.into(), library.into()],
        })
    }
}

/// It gets a high descriptor, so that its path names nothing on another node that a launcher copies
/// the environment to.
fn memory_file(name: &str) -> io::Result<File> {
    let file = rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    let high = rustix::process::getrlimit(Resource::Nofile)
        .current
        .unwrap_or(u64::MAX)
        .min(1000)
        .saturating_sub(7);
    Ok(rustix::io::fcntl_dupfd_cloexec(&file, high as i32)
        .unwrap_or(file)
        .into())
}

/// The path at which our descendants can open one of our files.
pub fn path_for_others(file: &File) -> io::Result<String> {
    Ok(format!(
        "/proc/{}/fd/{}",
        fs::read_link("/proc/self")?.display(),
        file.as_raw_fd()
    ))
}

/// Sleeps until a writer or [`wake`] ends it, unless `has_work` by the time that writers can see we
/// sleep.
pub fn sleep(ring: &Ring, how: u32, longest: Duration, has_work: impl Fn() -> bool) {
    ring.reader.store(how, SeqCst);
    if !has_work() {
        let timeout = futex::Timespec {
            tv_sec: longest.as_secs() as _,
            tv_nsec: longest.subsec_nanos().into(),
        };
        let _ = futex::wait(&ring.reader, futex::Flags::empty(), how, Some(&timeout));
    }
    ring.reader.store(pintop_abi::ring::reader::AWAKE, SeqCst);
}

pub fn wake(ring: &Ring) {
    ring.reader.store(pintop_abi::ring::reader::AWAKE, SeqCst);
    let _ = futex::wake(&ring.reader, futex::Flags::empty(), 1);
}

/// Releases every process that waits on an event before `position`.
pub fn answer(ring: &Ring, awaits: Awaits, position: u64) {
    let answered = ring.answered(awaits);
    answered.position.store(position, Release);
    answered.futex.fetch_add(1, Release);
    let _ = futex::wake(&answered.futex, futex::Flags::empty(), i32::MAX as u32);
}

/// CLOCK_MONOTONIC, as the library reads it.
pub fn monotonic() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic)
        .try_into()
        .unwrap_or_default()
}
