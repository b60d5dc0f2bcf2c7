//! The clocks.

use std::{sync::LazyLock, time::Duration};

use pintop_abi::ticks::ticks;
use pintop_core::units::Pid;
use pintop_node::Root;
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

/// When a process started, in seconds since 1970.
pub fn start_of(pid: Pid) -> Option<f64> {
    let ticks = Root::live().process(pid).life()?.started;
    let since_boot = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    let started = ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
    Some(wall_clock() - (since_boot.as_secs_f64() - started).max(0.0))
}

/// The value of the processor's counter after that much time.
pub fn ticks_after(time: Duration) -> u64 {
    ticks().saturating_add((time.as_secs_f64() / seconds_per_tick()) as u64)
}
