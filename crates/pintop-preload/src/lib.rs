//! The library that is preloaded into a traced job. It wraps `ioctl` and `write` to see RDMA
//! commands, and the `open` family and `close` to know which descriptors those can be on. It also
//! notes TCP connections and the process's exit, and keeps itself in the environment of the
//! programs that the process starts.
//!
//! It does not allocate, start threads or handle signals. Its own system calls bypass libc, so they
//! never touch errno, are no cancellation points, and are invisible to sanitizers and to the memory
//! hooks of MPI libraries. No frame here owns anything, so `pthread_cancel` may unwind through it.
#![no_std]
#![allow(unsafe_code)]

mod arch;
mod attach;
mod collector;
mod descriptors;
mod environment;
mod exit_alarm;
mod mailbox;
mod memory;
mod procfs;
mod role;
mod settings;
mod stack;
mod system;
mod tcp;
mod tracer;
mod waiting;
mod wrappers;

#[cfg(pintop_embedded)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        /// Defined nowhere: the build fails if the optimiser leaves any path that could panic in
        /// the job.
        fn pintop_must_not_panic() -> !;
    }
    // SAFETY: never linked, so never called.
    unsafe { pintop_must_not_panic() }
}
