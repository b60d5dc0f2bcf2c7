//! Which of several messages was printed first.
//!
//! Ranks' lines reach a log in any order, so clocks decide among the lines that have one. A line
//! without a clock is first only if it stands before all of them. Comparing pairs, by the clock or
//! else by the place, would go in circles and depend on the order of reading.

use pintop_core::log::{Position, Sighting};

#[derive(Clone, Copy, Debug)]
pub struct When {
    pub time: Option<f64>,
    pub place: Position,
}

impl When {
    pub fn of(sighting: &Sighting) -> Self {
        Self {
            time: sighting.speaker.time,
            place: sighting.place,
        }
    }
}

#[derive(Debug)]
pub struct Earliest<T> {
    with_a_clock: Option<(When, T)>,
    without: Option<(When, T)>,
    /// Of the first line that has a clock.
    first_clock: Option<Position>,
}

impl<T> Default for Earliest<T> {
    fn default() -> Self {
        Self {
            with_a_clock: None,
            without: None,
            first_clock: None,
        }
    }
}

impl<T> Earliest<T> {
    /// `value` is called only for what may turn out to be the earliest.
    pub fn offer(&mut self, when: When, value: impl FnOnce() -> T) {
        let best = match when.time {
            Some(_) => {
                self.note_a_clock(when.place);
                &mut self.with_a_clock
            }
            None => &mut self.without,
        };
        let is_later = |(it, _): &(When, T)| (it.time, it.place) > (when.time, when.place);
        if best.as_ref().is_none_or(is_later) {
            *best = Some((when, value()));
        }
    }

    fn note_a_clock(&mut self, place: Position) {
        self.first_clock = Some(self.first_clock.map_or(place, |it| it.min(place)));
    }

    pub fn merge(&mut self, other: Self) {
        for (when, value) in other.with_a_clock.into_iter().chain(other.without) {
            self.offer(when, || value);
        }
        if let Some(place) = other.first_clock {
            self.note_a_clock(place);
        }
    }

    pub fn take(self) -> Option<T> {
        let stands_first =
            |(when, _): &(When, T)| self.first_clock.is_none_or(|it| when.place < it);
        let first = self.without.filter(stands_first).or(self.with_a_clock);
        first.map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of these lines, read in this order by two threads that part at `seam`.
    fn first(times: [Option<f64>; 3], order: [usize; 3], seam: usize) -> Option<usize> {
        let [mut ours, theirs] = [&order[..seam], &order[seam..]].map(|lines| {
            let mut earliest = Earliest::default();
            for &line in lines {
                let place = Position {
                    line: line as u64,
                    ..Position::default()
                };
                let time = times[line];
                earliest.offer(When { time, place }, || line);
            }
            earliest
        });
        ours.merge(theirs);
        ours.take()
    }

    #[test]
    fn the_first_line_is_the_same_in_any_order_of_reading() {
        for (times, expected) in [
            ([Some(9.0), None, Some(1.0)], 2),
            ([None, Some(9.0), Some(1.0)], 0),
            ([Some(1.0), Some(1.0), None], 0),
        ] {
            for order in [
                [0, 1, 2],
                [0, 2, 1],
                [1, 0, 2],
                [1, 2, 0],
                [2, 0, 1],
                [2, 1, 0],
            ] {
                for seam in 0..=3 {
                    assert_eq!(first(times, order, seam), Some(expected), "{order:?}");
                }
            }
        }
    }
}
