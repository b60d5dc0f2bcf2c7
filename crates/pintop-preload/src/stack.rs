//! Tells the collector where a call came from, with no unwinder in the job. A stack that the
//! collector knows costs a few loads. Of any other the top is copied, as `perf` does.

use core::sync::atomic::Ordering::Relaxed;

use pintop_abi::event::{MAX_WAIT, Registers, STACK_WORDS, Stack};

use crate::{
    arch,
    attach::Link,
    memory::{PAGE, is_readable},
    waiting,
};

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// A process waits this often for room to copy a stack. After that, it drops the stacks of calls
/// that succeed while the collector is behind.
const MOST_WAITS: u32 = 2048;

#[inline(never)]
pub fn capture(link: Link, is_essential: bool) -> Stack {
    let registers = arch::registers();
    // SAFETY: `find` asks only for places in live frames of this stack.
    let word = |place: u16| unsafe {
        (registers.sp as *const u64)
            .add(place.into())
            .read_volatile()
    };
    match link.ring.walks.find(registers, word) {
        Some(number) => Stack::Known(number),
        // `black_box` keeps this frame alive, with the registers that describe it.
        None => core::hint::black_box(copy(link, registers, is_essential)),
    }
}

#[cold]
#[inline(never)]
fn copy(link: Link, registers: Registers, is_essential: bool) -> Stack {
    let take = || link.ring.take_stack_buffer();
    let may_wait = || {
        let more = |waits| (waits < MOST_WAITS).then_some(waits + 1);
        is_essential
            || link
                .state
                .stack_waits
                .fetch_update(Relaxed, Relaxed, more)
                .is_ok()
    };
    let Some(number) =
        take().or_else(|| may_wait().then(|| waiting::until(link, MAX_WAIT, take))?)
    else {
        return Stack::Missing;
    };
    let sp = registers.sp as usize;
    // glibc puts a thread's descriptor right above its stack.
    let most = pthread_self().wrapping_sub(sp).min(STACK_WORDS * 8);
    // The main stack just ends, and a coroutine's can end at a guard page anywhere.
    let mut depth = PAGE - sp % PAGE;
    while depth < most && is_readable(sp.wrapping_add(depth)) {
        depth += PAGE;
    }
    // SAFETY: those pages are readable. Volatile reads keep a sanitizer's `memcpy` out of it.
    let word = |place| unsafe { (sp as *const u64).add(place).read_volatile() };
    let words = (0..depth.min(most) / 8).map(word);
    link.ring.stack_buffer(number).fill(registers, words);
    Stack::Copied(number)
}
