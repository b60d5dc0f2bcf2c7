//! Copies the top of the stack for the parent to unwind, as `perf` does, so that no unwinder runs in the job.

use pintop_abi::{
    event::Event,
    ring::{Ring, STACK_WORDS},
};

use crate::{arch, system};

unsafe extern "C" {
    /// Where the main thread's stack began.
    static __libc_stack_end: usize;
    safe fn pthread_self() -> usize;
}

/// The kernel keeps at least 128 MiB under the main stack free of other mappings.
const MAIN_STACK: usize = 64 << 20;

#[inline(never)]
pub fn capture(ring: &Ring, event: &mut Event) {
    event.registers = arch::registers();
    let sp = event.registers.sp as usize;
    // SAFETY: the loader sets it once, before any of our code runs.
    let depth = unsafe { __libc_stack_end }.wrapping_sub(sp);
    let on_main_stack = depth < MAIN_STACK;
    // glibc puts a thread's descriptor right above its stack. On a coroutine's stack it tells nothing.
    let depth = if on_main_stack { depth } else { pthread_self().wrapping_sub(sp) };
    let blocks = (depth / 32).min(STACK_WORDS / 4);
    let Some((mut copy, room)) =
        ring.reserve(blocks * 4).filter(|(_, room)| blocks > 0 && room.len() == blocks * 4)
    else {
        return;
    };
    let to = room.as_ptr() as usize;
    if on_main_stack {
        // SAFETY: the main stack is mapped from here to its beginning, and `room` has that many words.
        unsafe { arch::copy(sp, to, blocks) };
    } else {
        // SAFETY: `room` has that many words. Where this stack ends is unknown, so the kernel does the copy.
        copy.words = (unsafe { system::copy_what_is_mapped(event.pid, sp, to, blocks * 32) } / 8) as u32;
    }
    event.stack = copy;
}
