//! Which processes under `pintop run` attach as soon as they are loaded, and not only when they use
//! the network. The collector then sees how they end, however early that is.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{
    procfs,
    settings::{Variables, environ, program_name, settings},
    system,
};

/// The process id, in a worker of torchrun. Its forked children have others.
static WORKER: AtomicU32 = AtomicU32::new(0);

/// Call it once, as the library is loaded.
pub fn attaches_at_once() -> bool {
    if !settings().is_some_and(|it| it.is_under_run()) {
        return false;
    }
    if is_started_by_torchrun() {
        WORKER.store(system::pid(), Relaxed);
    }
    is_a_rank() || is_spawned_by_python()
}

/// Whether its ending is that of a rank: it is the command of `pintop run`, or a worker of torchrun.
pub fn is_a_rank() -> bool {
    let command = settings().map_or(0, |it| it.command);
    [command, WORKER.load(Relaxed)].contains(&system::pid())
}

/// A worker's own children inherit its variables.
fn is_started_by_torchrun() -> bool {
    const MARK: &[u8] = b"TORCHELASTIC_RUN_ID";
    // SAFETY: the C library's own list, and the process has one thread yet.
    let variables = unsafe { Variables::new(environ) };
    variables.get(MARK).is_some() && procfs::after(system::parent(), b"environ", MARK).is_none()
}

/// As by `torch.multiprocessing.spawn`.
fn is_spawned_by_python() -> bool {
    program_name().starts_with(b"python")
        && procfs::after(0, b"cmdline", b"\0--multiprocessing-") == Some(*b"fork")
}
