//! Waits for the collector, never for long.

use core::sync::atomic::Ordering::*;

use pintop_abi::{event::MAX_WAIT, ring::Doorbell};

use crate::{attach::Link, system};

#[inline]
pub fn wake(doorbell: &Doorbell) {
    if doorbell.state.load(SeqCst) != Doorbell::AWAKE
        && doorbell.state.swap(Doorbell::AWAKE, SeqCst) != Doorbell::AWAKE
    {
        system::wake(&doorbell.state);
    }
}

/// Repeats `attempt` until it gives something, or [`MAX_WAIT`] has passed.
#[cold]
pub fn until<T>(link: Link, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let Link { ring, doorbell, .. } = link;
    let (mut waited, mut before) = (0u64, system::now());
    loop {
        let progress = ring.progress.load(SeqCst);
        let result = attempt();
        let is_hopeless = ring.unanswered.load(Relaxed) != 0
            || ring.stopped.load(Relaxed) != 0
            || doorbell.is_closed.load(Relaxed) != 0;
        if result.is_some() || is_hopeless {
            return result;
        }
        ring.waiters.fetch_add(1, SeqCst);
        wake(doorbell);
        system::wait(&ring.progress, progress, 20_000_000);
        ring.waiters.fetch_sub(1, SeqCst);
        let now = system::now();
        // A longer gap means that the whole job was suspended, the collector included.
        waited = waited.saturating_add(now.wrapping_sub(before).min(MAX_WAIT / 8));
        before = now;
        if waited >= MAX_WAIT {
            ring.unanswered.store(1, Relaxed);
        }
    }
}
