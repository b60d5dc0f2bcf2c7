//! Reads many files on a few threads, and uses what they hold in order.

use std::{
    sync::{
        Condvar, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A login node has many cores, and many people on it.
const MOST_THREADS: usize = 4;

/// The thread that read an item also uses and frees it, while it is still in that core's cache.
pub fn in_order<F: Sync, T>(
    files: &[F],
    read: impl Fn(&F) -> T + Sync,
    take: impl FnMut(&F, &T) + Send,
) {
    let (claimed, take) = (AtomicUsize::new(0), Mutex::new(take));
    let turns = Turns::default();
    let work = || {
        while let index = claimed.fetch_add(1, Ordering::Relaxed)
            && let Some(file) = files.get(index)
        {
            let turn = Turn {
                turns: &turns,
                index,
            };
            let item = read(file);
            turn.wait();
            lock(&take)(file, &item);
            drop(turn);
        }
    };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MOST_THREADS);
    thread::scope(|scope| {
        // A thread that cannot be started only leaves more to the others.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}

#[derive(Default)]
struct Turns {
    next: Mutex<usize>,
    passed: Condvar,
}

/// Is passed on when dropped, so that a panic leaves nobody waiting.
struct Turn<'a> {
    turns: &'a Turns,
    index: usize,
}

impl Turn<'_> {
    fn wait(&self) {
        drop(
            self.turns
                .passed
                .wait_while(lock(&self.turns.next), |next| *next < self.index),
        );
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.wait();
        *lock(&self.turns.next) += 1;
        self.turns.passed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_arrive_in_order_and_a_panic_is_no_deadlock() {
        let (files, mut taken): (Vec<u32>, _) = ((0..500).collect(), Vec::new());
        let read = |file: &u32| {
            (0..file % 3).for_each(|_| thread::yield_now());
            *file
        };
        in_order(&files, read, |_, item| taken.push(*item));
        assert_eq!(taken, files);
        assert!(
            std::panic::catch_unwind(|| in_order(&files, |file| assert_ne!(*file, 7), |_, ()| {}))
                .is_err()
        );
    }
}
