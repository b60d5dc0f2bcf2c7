//! One process's use of each limit over time, in bounded space.

use pintop_core::{
    Cause,
    evidence::Evidence,
    finding::Usage,
    forecast::{Forecast, History},
    rules::Scope,
    usage,
};
use pintop_record::Series;

const MOST_POINTS: usize = 96;

/// A limit whose forecast has just begun or ended, or whose use has grown by a quarter since.
#[derive(Clone, Copy)]
pub struct Change {
    pub cause: Cause,
    pub forecast: Option<Forecast>,
}

#[derive(Default)]
pub struct Timeline(Vec<Track>);

struct Track {
    series: Series,
    history: History,
    /// The use at the last change.
    told_at: u64,
}

impl Timeline {
    pub fn sample(&mut self, evidence: &Evidence, seconds: f64, warn_after: f64) -> Vec<Change> {
        let mut changes = Vec::new();
        for usage in usage(evidence) {
            let Some(Track {
                series,
                history,
                told_at,
            }) = self.add(usage, evidence, seconds)
            else {
                continue;
            };
            let capacity = usage
                .reading
                .gauge
                .limit()
                .filter(|_| usage.cause.rule().is_forecast());
            let forecast =
                capacity.and_then(|capacity| history.forecast(capacity.value, warn_after));
            series.warned = series.warned.or(forecast.map(|_| seconds));
            let used = usage.reading.gauge.used.map_or(0, |used| used.value);
            // The judge may have expected the growth to stop by now.
            let has_gone_on = forecast.is_some() && used / 5 * 4 > *told_at;
            let had_one = std::mem::replace(&mut series.forecast, forecast).is_some();
            if had_one != forecast.is_some() || has_gone_on {
                *told_at = used;
                changes.push(Change {
                    cause: usage.cause,
                    forecast,
                });
            }
        }
        changes
    }

    /// The last point. Forecasts stay as they were, since a process frees everything as it ends.
    pub fn end(&mut self, evidence: &Evidence, seconds: f64) {
        usage(evidence)
            .into_iter()
            .for_each(|usage| _ = self.add(usage, evidence, seconds));
    }

    fn add(
        &mut self,
        Usage { cause, reading }: Usage,
        evidence: &Evidence,
        seconds: f64,
    ) -> Option<&mut Track> {
        let used = reading.gauge.used?;
        let device = evidence
            .device_name()
            .filter(|_| cause.rule().scope == Scope::Device || cause == Cause::RdmaCgroup);
        // Memory is measured against the cgroup or the node, whichever is nearer, and the two must
        // not mix.
        let has_same_cap =
            |series: &Series| device.is_some() || series.peak.gauge.cap == reading.gauge.cap;
        let known = self.0.iter().position(|Track { series, .. }| {
            series.cause == cause && series.device.as_deref() == device && has_same_cap(series)
        });
        let index = known.unwrap_or_else(|| {
            let series = Series {
                cause,
                device: device.map(str::to_owned),
                peak: reading,
                points: Vec::new(),
                forecast: None,
                warned: None,
            };
            self.0.push(Track {
                series,
                history: History::default(),
                told_at: 0,
            });
            self.0.len() - 1
        });
        let Track {
            series, history, ..
        } = &mut self.0[index];
        let highest = series
            .peak
            .gauge
            .used
            .filter(|peak| peak.value >= used.value);
        series.peak = reading;
        series.peak.gauge.used = highest.or(Some(used));
        add_point(
            &mut series.points,
            ((seconds * 1000.0).round() / 1000.0, used.value),
        );
        history.push(seconds, used.value);
        Some(&mut self.0[index])
    }

    pub fn series(&self) -> Vec<Series> {
        self.0.iter().map(|track| track.series.clone()).collect()
    }
}

/// A flat stretch keeps its two ends. When space runs out, the closest pair keeps its higher point.
fn add_point(points: &mut Vec<(f64, u64)>, point: (f64, u64)) {
    if matches!(points[..], [.., (_, a), (_, b)] if a == point.1 && b == point.1) {
        points.pop();
    }
    points.push(point);
    if points.len() > MOST_POINTS {
        let gap = |index: &usize| points[index + 1].0 - points[index - 1].0;
        let closest = (1..points.len() - 2)
            .min_by(|a, b| gap(a).total_cmp(&gap(b)))
            .unwrap_or(1);
        points.remove(closest + usize::from(points[closest].1 > points[closest + 1].1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_timeline_stays_short_and_keeps_its_peak_and_its_ends() {
        let mut points = Vec::new();
        (0..10_000).for_each(|second| {
            add_point(
                &mut points,
                (second as f64, if second == 777 { 99 } else { second % 7 }),
            )
        });
        assert_eq!(points.len(), MOST_POINTS);
        assert!(points.contains(&(777.0, 99)));
        assert_eq!((points[0].0, points[MOST_POINTS - 1].0), (0.0, 9999.0));
    }
}
