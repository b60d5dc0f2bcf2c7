//! Which descriptors are of interest, without a system call for each `write` and `close`.
//!
//! A mark can outlive its descriptor (`close_range`, `dup2`), so whoever follows pointers in a
//! `write` checks the device first.

use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use crate::system;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    None,
    /// With the device's `st_rdev`.
    Uverbs(u32),
    /// `/dev/infiniband/rdma_cm`, with its `st_rdev`.
    ConnectionManager(u32),
    /// A socket of the Internet families.
    Socket,
}

/// `st_rdev` of these devices is far below this bit.
const IS_MANAGER: u32 = 1 << 31;
const SOCKET: u32 = u32::MAX;

/// Only pages with a mark in them take memory. Above this many descriptors, ioctls are still traced,
/// and `write` commands are not.
static MARKS: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; 1 << 16];
static HIGHEST: AtomicI32 = AtomicI32::new(0);
/// The process that made the marks. A `vfork` child shares them, and must leave them alone.
static OWNER: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
pub fn get(fd: i32) -> Mark {
    match MARKS.get(fd as usize).map_or(0, |mark| mark.load(Relaxed)) {
        0 => Mark::None,
        device @ ..IS_MANAGER => Mark::Uverbs(device),
        SOCKET => Mark::Socket,
        device => Mark::ConnectionManager(device & !IS_MANAGER),
    }
}

/// Whether a `write` to it may be a command.
#[inline(always)]
pub fn is_device(fd: i32) -> bool {
    !matches!(
        MARKS.get(fd as usize).map_or(0, |mark| mark.load(Relaxed)),
        0 | SOCKET
    )
}

pub fn set(fd: i32, mark: Mark) {
    let Some(place) = MARKS.get(fd as usize) else {
        return;
    };
    let pid = system::pid();
    let value = match mark {
        Mark::None if OWNER.load(Relaxed) != pid => return,
        Mark::None => 0,
        Mark::Uverbs(device) => device,
        Mark::ConnectionManager(device) => device | IS_MANAGER,
        Mark::Socket => SOCKET,
    };
    OWNER.store(pid, Relaxed);
    HIGHEST.fetch_max(fd, Relaxed);
    place.store(value, Relaxed);
}

/// False in a child that has only inherited its marks.
pub fn are_ours() -> bool {
    OWNER.load(Relaxed) == system::pid()
}

pub fn sockets() -> impl Iterator<Item = i32> {
    (0..=HIGHEST.load(Relaxed)).filter(|fd| get(*fd) == Mark::Socket)
}
