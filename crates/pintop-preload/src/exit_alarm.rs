//! Has the kernel wake the collector as this process begins to exit, however it does so. The
//! collector can then read the fatal signal from `/proc` before the launcher has reaped the process.
//!
//! Each thread registers a list of robust futexes, with a field for the one that it is about to
//! lock. If a thread exits while that field names a futex that holds 0, the kernel wakes a waiter
//! on it, before it frees the process's memory. So one futex, and one thread of the collector, serve
//! all processes. The C library uses the field only for the moment of a lock and then clears it,
//! which at worst turns the alarm off.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use crate::{
    arch,
    system::{self, address, address_mut, call},
};

/// `struct robust_list_head`
#[repr(C)]
struct Head {
    list: AtomicUsize,
    futex_offset: usize,
    pending: AtomicUsize,
}

/// Sets it on the first thread, which mostly lives as long as the process.
pub fn set(futex: &'static AtomicU32) {
    if let Some(head) = registered_head().or_else(own_head) {
        let entry = address(futex).wrapping_sub(head.futex_offset);
        let _ = head.pending.compare_exchange(0, entry, Relaxed, Relaxed);
    }
}

fn registered_head() -> Option<&'static Head> {
    let (mut head, mut length) = (core::ptr::null::<Head>(), 0usize);
    let pid = system::pid() as usize;
    // SAFETY: the call writes a pointer and a size. The first thread's head is never freed.
    unsafe {
        call(
            arch::GET_ROBUST_LIST,
            [pid, address_mut(&mut head), address_mut(&mut length)],
        );
        head.as_ref()
    }
}

/// Before 2.34, glibc registers none in a program without libpthread, which has one thread.
fn own_head() -> Option<&'static Head> {
    static HEAD: Head = Head {
        list: AtomicUsize::new(0),
        futex_offset: 0,
        pending: AtomicUsize::new(0),
    };
    let (mut current, mut length) = (1usize, 0usize);
    // An empty list points to itself.
    HEAD.list.store(address(&HEAD), Relaxed);
    // SAFETY: the first call writes a pointer and a size, and the second replaces no list.
    let is_set = unsafe {
        let answer = [0, address_mut(&mut current), address_mut(&mut length)];
        call(arch::GET_ROBUST_LIST, answer) == 0
            && current == 0
            && call(arch::SET_ROBUST_LIST, [address(&HEAD), size_of::<Head>()]) == 0
    };
    is_set.then_some(&HEAD)
}
