//! A series of any length in a fixed amount of memory.

use super::{
    arrival::{Forecast, forecast},
    climb::Point,
};

const MOST_POINTS: usize = 768;
/// Enough for ten years.
const LAST_BUCKET: f64 = 512.0;

/// Use over time. Old points are thinned to the peaks of spans of about 4% of their age.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    points: Vec<Point>,
    /// How many of the latest points it keeps, if it forgets the older ones.
    window: Option<usize>,
}

impl History {
    /// One that keeps only the latest `points`, and never thins those.
    pub fn of_the_last(points: usize) -> Self {
        Self {
            points: Vec::new(),
            window: Some(points),
        }
    }

    /// Adds the use now. A point from before the last one is dropped.
    pub fn push(&mut self, seconds: f64, used: u64) {
        if !seconds.is_finite() || self.points.last().is_some_and(|(last, _)| seconds < *last) {
            return;
        }
        match self.window {
            Some(most) if self.points.len() >= most.max(1) => _ = self.points.remove(0),
            None if self.points.len() >= MOST_POINTS => self.thin(seconds),
            _ => {}
        }
        self.points.push((seconds, used));
    }

    pub fn points(&self) -> &[(f64, u64)] {
        &self.points
    }

    /// How far the last point lies above the first.
    pub fn gain(&self) -> u64 {
        let ends = self.points.first().zip(self.points.last());
        ends.map_or(0, |(first, last)| last.1.saturating_sub(first.1))
    }

    /// See [`forecast`].
    pub fn forecast(&self, capacity: u64, wait: f64) -> Option<Forecast> {
        forecast(&self.points, capacity, wait)
    }

    fn thin(&mut self, now: f64) {
        let bucket =
            |point: &Point| (24.0 * (4.0 * (now - point.0)).ln_1p()).min(LAST_BUCKET) as u32;
        let peaks = self.points[1..]
            .chunk_by(|a, b| bucket(a) == bucket(b))
            .filter_map(|span| span.iter().rev().max_by_key(|(_, used)| *used));
        self.points = self.points[..1].iter().chain(peaks).copied().collect();
    }
}
