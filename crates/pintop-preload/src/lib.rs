//! The library that `pintop run` preloads. It wraps `ioctl` and `write` to see uverbs commands, and
//! the `open` family and `close` to know which descriptors those can be on.
//!
//! It does not allocate, start threads, handle signals or work at exit. Its own system calls bypass
//! libc, so they never touch errno, are no cancellation points, and are invisible to sanitizers and
//! to the memory hooks of MPI libraries. No frame here owns anything, so `pthread_cancel` may
//! unwind through it.
#![no_std]
#![allow(unsafe_code)]

mod arch;
mod descriptors;
mod stack;
mod system;
mod tracer;
mod wrappers;

#[cfg(pintop_embedded)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        /// Defined nowhere: the build fails if the optimiser leaves any path that could panic in
        /// the job.
        fn pintop_preload_must_not_panic() -> !;
    }
    // SAFETY: never linked, so never called.
    unsafe { pintop_preload_must_not_panic() }
}
