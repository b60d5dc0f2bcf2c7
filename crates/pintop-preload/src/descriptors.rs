//! Which descriptors are uverbs devices, without a system call for each `write`.
//!
//! A mark can outlive its descriptor (`close_range`, `dup2`, a child's `close`), so whoever follows
//! pointers in a `write` checks the device first.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Each descriptor's `st_rdev`, or 0. Only pages with a mark in them take memory. Above this many,
/// ioctls are still traced, and `write` commands are not.
static DEVICES: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; 1 << 16];
/// The process that made the marks. A `vfork` child shares them, and must leave them alone.
static OWNER: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
pub fn device(fd: i32) -> u32 {
    DEVICES
        .get(fd as usize)
        .map_or(0, |mark| mark.load(Relaxed))
}

pub fn mark(fd: i32, pid: u32) -> u32 {
    let device = crate::system::device_of(fd);
    OWNER.store(pid, Relaxed);
    if let Some(mark) = DEVICES.get(fd as usize) {
        mark.store(device, Relaxed);
    }
    device
}

pub fn unmark(fd: i32, pid: u32) {
    if let Some(mark) = DEVICES
        .get(fd as usize)
        .filter(|_| OWNER.load(Relaxed) == pid)
    {
        mark.store(0, Relaxed);
    }
}
