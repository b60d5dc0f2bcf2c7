//! Releases a process that waits inside a call, and rations how often its failed calls may wait.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed, time::Duration};

use pintop_abi::event::MAX_WAIT;

use super::request::Waiter;
use crate::clock::{monotonic, ticks_after};

/// A rank's failed calls may wait this long in all, and then 2.5% of the time. A call that only
/// repeats a failure has no such allowance.
const FREE_WAITING: Duration = Duration::from_secs(1);
const PAUSE_PER_WAIT: u32 = 40;
/// Within the allowance, calls that keep failing are looked at this often at least.
const LONGEST_REPEAT_PAUSE: Duration = Duration::from_secs(5);

/// For each rank, when its waiting so far would have been within its share of the time.
#[derive(Default)]
pub struct Waits(BTreeMap<usize, Duration>);

impl Waits {
    pub fn release(&mut self, rank: usize, waiter: Waiter) {
        let (now, ring) = (monotonic(), waiter.ring);
        let waited = (now - waiter.since).min(Duration::from_nanos(MAX_WAIT));
        let earned = self.0.entry(rank).or_default();
        *earned = (*earned).max(waiter.since) + waited * PAUSE_PER_WAIT;
        let pause = earned.saturating_sub(now + FREE_WAITING * PAUSE_PER_WAIT);
        let for_repeats = pause.max((waited * PAUSE_PER_WAIT).min(LONGEST_REPEAT_PAUSE));
        ring.quiet_until.store(ticks_after(pause), Relaxed);
        (ring.repeats_quiet_until).store(ticks_after(for_repeats), Relaxed);
        ring.answer(waiter.position);
    }

    pub fn forget(&mut self, rank: usize) {
        self.0.remove(&rank);
    }
}
