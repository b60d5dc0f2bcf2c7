//! The parent of a traced job.
//!
//! `parent` starts the command and stands in for it. A `watcher` thread takes events from the ring
//! into each process's `ledger` and samples it. A `scribe` prints, and has the record written.

mod call_sites;
mod failures;
mod growth;
mod ledger;
pub mod live;
mod neighbours;
pub mod parent;
mod scribe;
mod series;
mod shared;
pub mod symbols;
mod traced;
mod untraced;
mod unwind;
mod walks;
mod watcher;

pub use scribe::Notice;

/// Seconds since 1970.
fn wall_clock() -> f64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}

/// A thread of ours that panicked leaves its data as usable as it ever was.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .map(drop)
}
