//! Growth toward a limit: whether use keeps rising, and when it will arrive.

mod climb;
mod history;
#[cfg(test)]
mod tests;

use climb::Climb;
pub use history::History;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Cause,
    evidence::Evidence,
    finding::{Confidence, Finding, Note, Severity},
    rules::holdings,
    units::{Unit, counted, percent},
};

/// Seconds, and the use at that time.
type Point = (f64, u64);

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

impl Forecast {
    /// The early warning for the limit that this forecast is about.
    pub fn finding(self, cause: Cause, evidence: &Evidence) -> Finding {
        let limit = cause.limit();
        let reading = (limit.usage)(evidence);
        let used = reading.map(|reading| match reading.gauge.share() {
            Some(share) => Note::new("in use", format!("{reading} ({})", percent(share))),
            None => Note::new("in use", reading.to_string()),
        });
        let growth = Note::new(
            "growth",
            self.pace(reading.map_or(Unit::Count, |reading| reading.unit)),
        );
        let mut remedies = (limit.remedies)(evidence);
        remedies.sort_by_key(|remedy| remedy.who);
        let (subject, left) = ((limit.subject)(evidence), roughly(self.seconds_left));
        Finding {
            cause,
            severity: Severity::Warning,
            confidence: Confidence::Likely,
            summary: format!(
                "at this rate, {subject} runs out of {} in about {left}",
                limit.resource
            ),
            evidence: used
                .into_iter()
                .chain([growth])
                .chain(holdings::notes(limit.held, evidence))
                .collect(),
            remedies,
            decide: None,
        }
    }

    /// `194 a second`, `35 a minute`
    fn pace(self, unit: Unit) -> String {
        let periods = [(1.0, "a second"), (60.0, "a minute"), (3600.0, "an hour")];
        let enough = periods
            .into_iter()
            .find(|(seconds, _)| self.per_second * seconds >= 10.0);
        let (seconds, period) = enough.unwrap_or((86_400.0, "a day"));
        format!(
            "{} {period}",
            unit.show((self.per_second * seconds).round() as u64)
        )
    }
}

/// `38 minutes`: a time with no more digits than a forecast deserves.
pub fn roughly(seconds: f64) -> String {
    let (length, unit) = match seconds {
        ..120.0 => (1.0, "second"),
        ..10_800.0 => (60.0, "minute"),
        ..259_200.0 => (3600.0, "hour"),
        _ => (86_400.0, "day"),
    };
    counted(((seconds / length).round() as u64).max(1), unit)
}
