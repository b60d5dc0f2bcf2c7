//! Gives the kernel back memory that is no longer needed.
#![allow(unsafe_code)]

use std::ffi::c_void;

use rustix::mm::{Advice, madvise};

unsafe extern "C" {
    /// The linker puts only code and constants between these two.
    static __executable_start: c_void;
    static etext: c_void;
}

/// Returns the free pages inside the heap.
pub fn heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the pages of the program that it has run so far. Those that it needs again come back
/// from the page cache.
pub fn program() {
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let length = (end.addr() - start.addr()) & !(rustix::param::page_size() - 1);
    // SAFETY: the pages are read-only copies of the file, so their contents stay as they are.
    let _ = unsafe { madvise(start.cast_mut(), length, Advice::LinuxDontNeed) };
}
