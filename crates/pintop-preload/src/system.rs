//! The few system calls that the library makes for itself.

use core::{ffi::c_char, sync::atomic::AtomicU32};

use pintop_abi::ring::Ring;

use crate::arch::{self, syscall};

pub fn pid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { syscall(arch::GETPID, [0; 6]) as u32 }
}

/// CLOCK_MONOTONIC, in nanoseconds.
pub fn now() -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: `time` is a `struct timespec`.
    unsafe { syscall(arch::CLOCK_GETTIME, [1, time.as_mut_ptr() as usize, 0, 0, 0, 0]) };
    time[0].wrapping_mul(1_000_000_000).wrapping_add(time[1])
}

/// A descriptor's `st_rdev`, which is 0 unless it is a device, and its `st_size`.
fn stat(fd: i32) -> (u32, u64) {
    let mut stat = [0u64; 18];
    // SAFETY: `stat` is as large as `struct stat`, and stays zero if the call fails.
    unsafe { syscall(arch::FSTAT, [fd as usize, stat.as_mut_ptr() as usize, 0, 0, 0, 0]) };
    (stat[arch::RDEV_WORD] as u32, stat[6])
}

pub fn device_of(fd: i32) -> u32 {
    stat(fd).0
}

/// Sleeps while `futex` holds `value`, for less than a second.
pub fn wait(futex: &AtomicU32, value: u32, nanoseconds: u64) {
    let timeout = [0, nanoseconds];
    // SAFETY: FUTEX_WAIT reads the futex and a `struct timespec`.
    unsafe {
        syscall(arch::FUTEX, [futex.as_ptr() as usize, 0, value as usize, timeout.as_ptr() as usize, 0, 0])
    };
}

pub fn wake(futex: &AtomicU32) {
    // SAFETY: FUTEX_WAKE touches no memory.
    unsafe { syscall(arch::FUTEX, [futex.as_ptr() as usize, 1, 1, 0, 0, 0]) };
}

/// Copies as much of a range of our own memory as is readable, and returns how many bytes that was.
///
/// # Safety
/// `to` must be writable for `bytes`.
pub unsafe fn copy_what_is_mapped(pid: u32, from: usize, to: usize, bytes: usize) -> usize {
    let (local, remote) = ([to, bytes], [from, bytes]);
    // SAFETY: two `struct iovec`s; the kernel checks the source, and the caller vouches for the target.
    let copied = unsafe {
        syscall(
            arch::PROCESS_VM_READV,
            [pid as usize, local.as_ptr() as usize, 1, remote.as_ptr() as usize, 1, 0],
        )
    };
    copied.max(0) as usize
}

/// Maps the ring for good, and keeps no descriptor that the job could close or trip over.
///
/// # Safety
/// `path` must be a C string.
pub unsafe fn map_ring(path: *const c_char) -> Option<&'static Ring> {
    const AT_FDCWD: usize = -100isize as usize;
    const RDWR_NOCTTY_NONBLOCK_CLOEXEC: usize = 0o2 | 0o400 | 0o4000 | 0o2000000;
    const SIZE: usize = size_of::<Ring>();
    // SAFETY: the arguments suit each call. The file is as long as a ring, which is all atomics, so any
    // contents are valid; the parent has sealed its size, and the mapping is never removed once returned.
    unsafe {
        let fd = syscall(arch::OPENAT, [AT_FDCWD, path as usize, RDWR_NOCTTY_NONBLOCK_CLOEXEC, 0, 0, 0]);
        if fd < 0 {
            return None;
        }
        let fits = stat(fd as i32).1 == SIZE as u64;
        let address = if fits { syscall(arch::MMAP, [0, SIZE, 3, 1, fd as usize, 0]) } else { -1 };
        syscall(arch::CLOSE, [fd as usize, 0, 0, 0, 0, 0]);
        let ring = (address > 0).then(|| &*(address as *const Ring))?;
        if ring.magic.load(core::sync::atomic::Ordering::Relaxed) != pintop_abi::ring::MAGIC {
            syscall(arch::MUNMAP, [address as usize, SIZE, 0, 0, 0, 0]);
            return None;
        }
        Some(ring)
    }
}
