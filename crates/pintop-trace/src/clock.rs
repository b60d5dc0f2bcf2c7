//! The clocks.

use std::{sync::LazyLock, time::Duration};

use pintop_abi::ticks::ticks;
use rustix::time::{ClockId, clock_gettime};

/// Seconds since 1970.
pub fn wall_clock() -> f64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed();
    elapsed.unwrap_or_default().as_secs_f64()
}

/// CLOCK_MONOTONIC, as the library reads it.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::Monotonic)
        .try_into()
        .unwrap_or_default()
}

pub fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

/// The rate of the processor's counter, as measured since the first call.
pub fn seconds_per_tick() -> f64 {
    static FIRST: LazyLock<(Duration, u64)> = LazyLock::new(|| (monotonic(), ticks()));
    let (then, ticks_then) = *FIRST;
    (monotonic() - then).as_secs_f64() / ticks().wrapping_sub(ticks_then).max(1) as f64
}
