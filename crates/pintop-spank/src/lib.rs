//! The SPANK plugin with which a site traces every Slurm job.
//!
//! It gives each task the library, unless the task could not load it. It notes how each task ended,
//! and after the last one hands that to `pintop site ended`, which runs as the job's user.
//!
//! It runs inside slurmstepd, partly as root. So it opens no file that a user names while it is
//! root, prints nothing, and returns success from every hook, whatever goes wrong.
#![no_std]
#![allow(unsafe_code)]

mod ended;
mod slurm;
mod task;

use core::ffi::{c_char, c_int};

use pintop_abi::link::PLUGIN_VERSION_MARK;
use slurm::{Handle, Step};

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static plugin_name: [u8; 7] = *b"pintop\0";
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static plugin_type: [u8; 6] = *b"spank\0";
/// Slurm loads only a plugin of its own release. `pintop site plugin` writes that here.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static plugin_version: u32 = PLUGIN_VERSION_MARK;

/// In the task's own process, as its user, just before `execve`.
///
/// # Safety
/// Only Slurm calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slurm_spank_task_init(
    handle: Handle,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    // SAFETY: Slurm's own arguments.
    task::prepare(&unsafe { Step::new(handle, count, arguments) });
    0
}

/// In slurmstepd, as root, once a task has been reaped. After the last task, Slurm kills whatever
/// else is left of the step, the collector included.
///
/// # Safety
/// Only Slurm calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slurm_spank_task_exit(
    handle: Handle,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    // SAFETY: Slurm's own arguments.
    ended::note(&unsafe { Step::new(handle, count, arguments) });
    0
}

#[cfg(pintop_embedded)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        /// Defined nowhere: the build fails if the optimiser leaves any path that could panic.
        fn pintop_must_not_panic() -> !;
    }
    // SAFETY: never linked, so never called.
    unsafe { pintop_must_not_panic() }
}
