//! When a use that keeps growing will reach its limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::climb::Climb;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    /// Until the limit is reached, from the last point.
    pub seconds_left: f64,
    /// Growth, in the limit's own unit.
    pub per_second: f64,
}

/// When use will reach `capacity`, if it has passed a tenth of that and has kept growing for `wait`
/// seconds. `points` are (seconds, use) in time order, and the last is now. Use that has levelled
/// off gives `None` after three quarters of `wait`, or after longer if the job has paused before
/// and then gone on.
pub fn forecast(points: &[(f64, u64)], capacity: u64, wait: f64) -> Option<Forecast> {
    let (&(start, _), &(now, _)) = points.first().zip(points.last())?;
    // A peak early in a job's life, such as reading its input, must not hide growth below that peak
    // for ever.
    let settled = points.partition_point(|(time, _)| *time < start + (now - start) / 4.0);
    [points, &points[settled..]].into_iter().find_map(|points| {
        let climb = Climb::new(points).filter(|climb| climb.peak() * 10.0 > capacity as f64)?;
        let room = (capacity as f64 - climb.peak()).max(0.0);
        let per_second = climb.rate(room, wait.max(0.001))?;
        Some(Forecast {
            seconds_left: room / per_second,
            per_second,
        })
    })
}
