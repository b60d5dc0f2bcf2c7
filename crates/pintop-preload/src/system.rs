//! The few system calls that the library makes for itself.

use core::{
    ffi::c_char,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use pintop_abi::ring::Ring;

use crate::arch::{self, syscall};

const AT_FDCWD: usize = -100isize as usize;

pub fn pid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { syscall(arch::GETPID, [0; 6]) as u32 }
}

/// The process's number in the `/proc` that it shares with our parent; another in a PID namespace.
pub fn pid_in_proc(own_pid: u32) -> u32 {
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let known = KNOWN.load(Relaxed);
    if (known >> 32) as u32 == own_pid {
        return known as u32;
    }
    let mut link = [0u8; 12];
    // SAFETY: the path is a C string, and `link` has that many bytes.
    unsafe {
        syscall(
            arch::READLINKAT,
            [
                AT_FDCWD,
                c"/proc/self".as_ptr() as usize,
                link.as_mut_ptr() as usize,
                link.len(),
                0,
                0,
            ],
        )
    };
    let digits = link.iter().take_while(|byte| byte.is_ascii_digit());
    let found = digits.fold(0u32, |number, digit| {
        number.wrapping_mul(10).wrapping_add(u32::from(digit & 15))
    });
    let found = if found == 0 { own_pid } else { found };
    KNOWN.store(u64::from(own_pid) << 32 | u64::from(found), Relaxed);
    found
}

/// CLOCK_MONOTONIC, in nanoseconds.
pub fn now() -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: `time` is a `struct timespec`.
    unsafe {
        syscall(
            arch::CLOCK_GETTIME,
            [1, time.as_mut_ptr() as usize, 0, 0, 0, 0],
        )
    };
    time[0].wrapping_mul(1_000_000_000).wrapping_add(time[1])
}

/// A descriptor's `st_rdev`, which is 0 unless it is a device, and its `st_size`.
fn stat(fd: i32) -> (u32, u64) {
    let mut stat = [0u64; 18];
    // SAFETY: `stat` is as large as `struct stat`, and stays zero if the call fails.
    unsafe {
        syscall(
            arch::FSTAT,
            [fd as usize, stat.as_mut_ptr() as usize, 0, 0, 0, 0],
        )
    };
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
        syscall(
            arch::FUTEX,
            [
                futex.as_ptr() as usize,
                0,
                value as usize,
                timeout.as_ptr() as usize,
                0,
                0,
            ],
        )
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
    // SAFETY: two `struct iovec`s; the kernel checks the source, and the caller vouches for the
    // target.
    let copied = unsafe {
        syscall(
            arch::PROCESS_VM_READV,
            [
                pid as usize,
                local.as_ptr() as usize,
                1,
                remote.as_ptr() as usize,
                1,
                0,
            ],
        )
    };
    copied.max(0) as usize
}

/// Maps the ring for good, and keeps no descriptor that the job could close or trip over.
///
/// # Safety
/// `path` must be a C string.
pub unsafe fn map_ring(path: *const c_char) -> Option<&'static Ring> {
    const RDWR_NOCTTY_NONBLOCK_CLOEXEC: usize = 0o2 | 0o400 | 0o4000 | 0o2000000;
    const SIZE: usize = size_of::<Ring>();
    // SAFETY: the arguments suit each call. The file is as long as a ring, which is all atomics, so
    // any contents are valid; the parent has sealed its size, and the mapping is never removed
    // once returned.
    unsafe {
        let fd = syscall(
            arch::OPENAT,
            [
                AT_FDCWD,
                path as usize,
                RDWR_NOCTTY_NONBLOCK_CLOEXEC,
                0,
                0,
                0,
            ],
        );
        if fd < 0 {
            return None;
        }
        let fits = stat(fd as i32).1 == SIZE as u64;
        let address = if fits {
            syscall(arch::MMAP, [0, SIZE, 3, 1, fd as usize, 0])
        } else {
            -1
        };
        syscall(arch::CLOSE, [fd as usize, 0, 0, 0, 0, 0]);
        let ring = (address > 0).then(|| &*(address as *const Ring))?;
        if ring.magic.load(Relaxed) != pintop_abi::ring::MAGIC {
            syscall(arch::MUNMAP, [address as usize, SIZE, 0, 0, 0, 0]);
            return None;
        }
        Some(ring)
    }
}
