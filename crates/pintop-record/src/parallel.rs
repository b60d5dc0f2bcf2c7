//! Spreads reading over a few threads.

use std::{sync::LazyLock, thread};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

/// A login node has many cores, and many people on it.
const MOST_THREADS: usize = 8;

/// `None` where the limit on a user's tasks allows no more threads, as on many login nodes.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let builder = ThreadPoolBuilder::new().num_threads(threads.min(MOST_THREADS));
    builder.build().ok()
});

/// The results are in the order of the items.
pub fn map<T: Sync, R: Send>(items: &[T], each: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    match (items.len() > 1).then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| items.par_iter().map(each).collect()),
        None => items.iter().map(each).collect(),
    }
}
