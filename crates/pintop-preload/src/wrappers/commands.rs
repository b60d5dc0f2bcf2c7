//! The two calls that carry RDMA commands to the kernel.

use core::ffi::{c_int, c_ulong, c_void};

use pintop_abi::{
    decode,
    event::{Action, Event},
    ticks::ticks,
    uverbs::VERBS_IOCTL,
};

use super::next::{self, errno_of, keeping_errno};
use crate::{
    attach,
    descriptors::{self, Mark},
    memory::{Checked, Trusted},
    system, tracer,
};

type Ioctl = unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int;
type Write = unsafe extern "C" fn(c_int, *const c_void, usize) -> isize;

/// # Safety
/// As ioctl(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: that is ioctl's type, and the arguments are the caller's.
    unsafe {
        match request as u32 {
            VERBS_IOCTL => verbs_ioctl(fd, request, argument),
            _ => next::IOCTL.get::<Ioctl>()(fd, request, argument),
        }
    }
}

#[inline(never)]
unsafe fn verbs_ioctl(fd: c_int, request: c_ulong, header: *mut c_void) -> c_int {
    let started = ticks();
    // SAFETY: that is ioctl's type, and the arguments are the caller's.
    let result = unsafe { next::IOCTL.get::<Ioctl>()(fd, request, header) };
    let took = ticks().wrapping_sub(started);
    match (descriptors::get(fd), attach::current()) {
        (Mark::Uverbs(device), Some(link)) if result >= 0 => {
            if let Some(action) = decode::ioctl(&Trusted, header as u64, 0) {
                tracer::report(
                    link,
                    Event {
                        time: took,
                        ..Event::new(action, fd, device)
                    },
                );
            }
        }
        _ => after_unusual_ioctl(fd, header as u64, errno_of(result as isize), took),
    }
    result
}

/// The call failed, or its descriptor has no mark: it was duplicated or inherited, or is not a
/// uverbs device at all. So the argument may point anywhere.
#[cold]
fn after_unusual_ioctl(fd: c_int, header: u64, errno: u16, took: u64) {
    const EBADF: u16 = 9;
    const ENOTTY: u16 = 25;
    let mark = descriptors::get(fd);
    let device = match mark {
        Mark::Uverbs(device) => device,
        _ => system::device_of(fd),
    };
    if device == 0 || matches!(errno, EBADF | ENOTTY) {
        return;
    }
    if let Some(action) = decode::ioctl(&Checked::new(), header, errno) {
        if mark != Mark::Uverbs(device) {
            descriptors::set(fd, Mark::Uverbs(device));
        }
        send(action, fd, device, took);
    }
}

#[inline(never)]
fn send(action: Action, fd: c_int, device: u32, took: u64) {
    keeping_errno(|| {
        if let Some(link) = tracer::link() {
            tracer::report(
                link,
                Event {
                    time: took,
                    ..Event::new(action, fd, device)
                },
            );
        }
    });
}

/// # Safety
/// As write(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn write(fd: c_int, buffer: *const c_void, count: usize) -> isize {
    // SAFETY: that is write's type, and the arguments are the caller's.
    unsafe {
        match descriptors::is_device(fd) {
            true => device_write(fd, buffer, count),
            false => next::WRITE.get::<Write>()(fd, buffer, count),
        }
    }
}

#[inline(never)]
unsafe fn device_write(fd: c_int, buffer: *const c_void, count: usize) -> isize {
    let started = ticks();
    // SAFETY: that is write's type, and the arguments are the caller's.
    let result = unsafe { next::WRITE.get::<Write>()(fd, buffer, count) };
    let took = ticks().wrapping_sub(started);
    let (errno, is_whole) = (errno_of(result), result as usize == count);
    let (buffer, count) = (buffer as u64, count as u64);
    let is_still = |device| system::device_of(fd) == device;
    // The number may have passed to a file such as /dev/null, which accepts a buffer unread.
    let memory = Checked::new();
    let (action, device) = match descriptors::get(fd) {
        Mark::Uverbs(device) if errno != 0 && is_still(device) => {
            (decode::write(&memory, buffer, count, errno), device)
        }
        Mark::Uverbs(device)
            if is_whole && decode::is_tracked_write(&memory, buffer, count) && is_still(device) =>
        {
            (decode::write(&Trusted, buffer, count, 0), device)
        }
        // A program that polls for events gets EAGAIN all the time.
        Mark::ConnectionManager(device) if errno != 11 && is_still(device) => {
            (decode::cm_write(&memory, buffer, count, errno), 0)
        }
        _ => (None, 0),
    };
    if let Some(action) = action {
        send(action, fd, device, took);
    }
    result
}
