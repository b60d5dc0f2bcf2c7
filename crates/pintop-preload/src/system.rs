//! The system calls that several parts of the library make. A failure is a negative errno.

use core::{
    ffi::c_char,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use crate::arch;

pub const AT_FDCWD: usize = -100isize as usize;
pub const EINTR: isize = -4;
pub const EAGAIN: isize = -11;

/// # Safety
/// The arguments must suit the call.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> isize {
    let all = core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's.
    unsafe { arch::syscall(number, all) }
}

/// As an argument of a system call that reads it.
pub fn address<T: ?Sized>(value: &T) -> usize {
    core::ptr::from_ref(value).cast::<u8>() as usize
}

/// As an argument of a system call that fills it in.
pub fn address_mut<T: ?Sized>(value: &mut T) -> usize {
    core::ptr::from_mut(value).cast::<u8>() as usize
}

pub fn pid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { call(arch::GETPID, []) as u32 }
}

pub fn parent() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { call(arch::GETPPID, []) as u32 }
}

/// CLOCK_MONOTONIC, in nanoseconds.
pub fn now() -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: `time` is a `struct timespec`.
    unsafe { call(arch::CLOCK_GETTIME, [1, address_mut(&mut time)]) };
    time[0].wrapping_mul(1_000_000_000).wrapping_add(time[1])
}

/// `struct stat`; zeroes if the descriptor is not open.
fn stat(fd: i32) -> [u64; 18] {
    let mut stat = [0u64; 18];
    // SAFETY: `stat` is as large as the struct.
    unsafe { call(arch::FSTAT, [fd as usize, address_mut(&mut stat)]) };
    stat
}

/// A descriptor's `st_rdev`, which is 0 unless it is a device.
pub fn device_of(fd: i32) -> u32 {
    stat(fd)[arch::RDEV_WORD] as u32
}

/// A number that tells one open file from another, made of its `st_dev` and `st_ino`.
pub fn identity_of(fd: i32) -> u64 {
    let [device, inode, ..] = stat(fd);
    device.rotate_left(32) ^ inode
}

pub fn close(fd: i32) {
    // SAFETY: touches no memory.
    unsafe { call(arch::CLOSE, [fd as usize]) };
}

/// Whether the file is there, and we may read it.
pub fn can_read(path: *const c_char) -> bool {
    const R_OK: usize = 4;
    // SAFETY: the kernel checks the pointer.
    unsafe { call(arch::FACCESSAT, [AT_FDCWD, path as usize, R_OK]) == 0 }
}

/// Whether the file, or the link of that name, belongs to this process's user.
pub fn is_own(path: *const c_char) -> bool {
    const AT_SYMLINK_NOFOLLOW: usize = 0x100;
    let mut stat = [0u32; 36];
    // SAFETY: the kernel checks the path, and `stat` is as large as the struct.
    unsafe {
        call(
            arch::FSTATAT,
            [
                AT_FDCWD,
                path as usize,
                address_mut(&mut stat),
                AT_SYMLINK_NOFOLLOW,
            ],
        ) == 0
            && stat[arch::UID_PLACE] == call(arch::GETEUID, []) as u32
    }
}

/// Opens a file to read it. A named pipe does not make it wait.
pub fn open(path: *const c_char) -> Option<i32> {
    const RDONLY_NONBLOCK_NOCTTY_CLOEXEC: usize = 0o4000 | 0o400 | 0o2000000;
    let arguments = [AT_FDCWD, path as usize, RDONLY_NONBLOCK_NOCTTY_CLOEXEC];
    // SAFETY: the kernel checks the path.
    let fd = unsafe { call(arch::OPENAT, arguments) };
    (fd >= 0).then_some(fd as i32)
}

/// The bytes that were read; none at the end of the file, or after an error.
pub fn read(fd: i32, buffer: &mut [u8]) -> &[u8] {
    let arguments = [fd as usize, address_mut(buffer), buffer.len()];
    // SAFETY: the buffer has that many bytes.
    let length = unsafe { call(arch::READ, arguments) };
    buffer.get(..length as usize).unwrap_or_default()
}

/// Sleeps while `futex` holds `value`, for less than a second.
pub fn wait(futex: &AtomicU32, value: u32, nanoseconds: u64) {
    let timeout = [0, nanoseconds];
    // SAFETY: FUTEX_WAIT reads the futex and a `struct timespec`.
    unsafe {
        call(
            arch::FUTEX,
            [address(futex), 0, value as usize, address(&timeout)],
        )
    };
}

/// For less than a second.
pub fn sleep(nanoseconds: u64) {
    let futex = AtomicU32::new(0);
    wait(&futex, futex.load(Relaxed), nanoseconds);
}

pub fn wake(futex: &AtomicU32) {
    // SAFETY: FUTEX_WAKE touches no memory.
    unsafe { call(arch::FUTEX, [address(futex), 1, 1]) };
}

pub const POLLIN: u16 = 1;
pub const POLLOUT: u16 = 4;

/// Waits less than a second for one of `events`. Returns what happened, or 0.
pub fn poll(fd: i32, events: u16, nanoseconds: u64) -> u16 {
    #[repr(C)]
    struct Pollfd(i32, u16, u16);
    let (mut entry, mut timeout) = (Pollfd(fd, events, 0), [0, nanoseconds]);
    // SAFETY: one `struct pollfd`, and a `struct timespec`.
    unsafe {
        call(
            arch::PPOLL,
            [address_mut(&mut entry), 1, address_mut(&mut timeout)],
        )
    };
    entry.2
}

/// Runs `work` with these signals blocked too. Signal N is bit N - 1.
pub fn with_blocked<T>(signals: u64, work: impl FnOnce() -> T) -> T {
    const SIG_BLOCK: usize = 0;
    const SIG_SETMASK: usize = 2;
    let mut before = 0u64;
    // SAFETY: the kernel's signal sets have 8 bytes.
    unsafe {
        call(
            arch::RT_SIGPROCMASK,
            [SIG_BLOCK, address(&signals), address_mut(&mut before), 8],
        );
        let result = work();
        call(arch::RT_SIGPROCMASK, [SIG_SETMASK, address(&before), 0, 8]);
        result
    }
}
