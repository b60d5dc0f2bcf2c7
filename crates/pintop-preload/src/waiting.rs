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

/// Repeats `attempt` until it gives something, or `longest` nanoseconds have passed. It gives up
/// sooner if the collector does nothing at all for [`MAX_WAIT`].
#[cold]
pub fn until<T>(link: Link, longest: u64, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let Link { ring, doorbell, .. } = link;
    let (mut waited, mut before) = (0u64, system::now());
    let (mut heartbeat, mut last_beat) = (doorbell.heartbeat.load(Relaxed), 0);
    loop {
        let progress = ring.progress.load(SeqCst);
        let result = attempt();
        let is_hopeless = doorbell.is_silent() || ring.stopped.load(Relaxed) != 0;
        if result.is_some() || is_hopeless || waited >= longest {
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
        if doorbell.heartbeat.load(Relaxed) != heartbeat {
            (heartbeat, last_beat) = (doorbell.heartbeat.load(Relaxed), waited);
        } else if waited.wrapping_sub(last_beat) >= MAX_WAIT {
            (doorbell.stalled_at).store(heartbeat.wrapping_add(1), Relaxed);
        }
    }
}
