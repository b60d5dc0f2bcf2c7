//! Copies the top of the stack for the parent to unwind, as `perf` does, so that no unwinder runs
//! in the job.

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

/// The kernel does the copy, because a coroutine's stack can end at a guard page anywhere, even
/// inside the main stack. It also keeps AddressSanitizer's `memcpy` from objecting to red zones.
#[inline(never)]
pub fn capture(ring: &Ring, own_pid: u32, event: &mut Event) {
    event.registers = arch::registers();
    let sp = event.registers.sp as usize;
    // SAFETY: the loader sets it once, before any of our code runs.
    let main_stack = unsafe { __libc_stack_end };
    // glibc puts a thread's descriptor right above its stack.
    let depth = main_stack
        .wrapping_sub(sp)
        .min(pthread_self().wrapping_sub(sp));
    if let Some((mut copy, room)) = ring.reserve((depth / 8).min(STACK_WORDS)) {
        // SAFETY: `room` has that many bytes.
        let copied = unsafe {
            system::copy_what_is_mapped(own_pid, sp, room.as_ptr() as usize, size_of_val(room))
        };
        copy.words = (copied / 8) as u32;
        event.stack = copy;
    }
}
