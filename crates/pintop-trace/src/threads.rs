//! The collector's threads.

use std::{
    io,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The stack is small, because the collector inherits the job's limit on address space.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = std::thread::Builder::new().stack_size(1 << 20);
    builder.name(name.into()).spawn(work).map(drop)
}
