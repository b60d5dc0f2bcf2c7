//! The running maximum of a series. Only peaks hit a limit, so use that rises and falls below the
//! last peak is ignored.

use std::iter::successors;

/// Seconds, and the use at that time.
pub type Point = (f64, u64);

/// A stretch of time is read at this many even steps.
const STEPS: usize = 32;
const QUARTER: usize = STEPS / 4;
/// A forecast reaches at most this many times as far ahead as the growth behind it has lasted.
const REACH: f64 = 50.0;

pub struct Climb<'a> {
    points: &'a [Point],
    /// Never empty.
    highs: Vec<(f64, f64)>,
}

/// The highs from one of them to the last, at even steps.
struct Stretch {
    start: f64,
    length: f64,
    levels: [f64; STEPS + 1],
}

impl<'a> Climb<'a> {
    pub fn new(points: &'a [Point]) -> Option<Self> {
        let mut peak = points.first()?.1;
        let mut highs = Vec::new();
        for &(time, used) in points {
            if used > peak {
                peak = used;
                highs.push((time, used as f64));
            }
        }
        (!highs.is_empty()).then_some(Self { points, highs })
    }

    pub fn peak(&self) -> f64 {
        self.last().1
    }

    /// Growth a second over the longest steady stretch, if that lasted `wait` and still goes on.
    pub fn rate(&self, room: f64, wait: f64) -> Option<f64> {
        let (end, whole) = (self.last().0, self.last().0 - self.highs[0].0);
        let lengths = successors(Some(whole), |length| {
            (*length > wait).then(|| wait.max(length * 0.75))
        });
        for length in lengths.take(100).filter(|length| *length >= wait) {
            let highs = &self.highs[self.count_until(end - length).saturating_sub(1)..];
            let stretch = self.stretch(highs[0].0);
            if stretch.levels_off_within(room) {
                return None;
            }
            let unbroken = highs
                .windows(2)
                .all(|pair| pair[1].0 - pair[0].0 <= stretch.length / 4.0);
            let Some(rate) = stretch.steady_rate().filter(|_| unbroken) else {
                continue;
            };
            let growth = rate * stretch.length;
            let dip = self.deepest_dip(stretch.start + stretch.length / 4.0);
            if growth * REACH >= room && growth * 0.75 > dip && self.goes_on(highs, rate, wait) {
                return Some(rate);
            }
        }
        None
    }

    /// Whether growth has kept a quarter of its rate. That must have held throughout the last
    /// `wait`, so that a warning, once taken back, does not return with the next small rise.
    fn goes_on(&self, highs: &[(f64, f64)], rate: f64, wait: f64) -> bool {
        let (now, (end, peak)) = (self.points[self.points.len() - 1].0, self.last());
        // Pauses that real growth followed. Gaps that are short for their age may only come from
        // thinning.
        let pauses = highs.windows(2).filter_map(|pair| {
            let gap = pair[1].0 - pair[0].0;
            (gap > (end - pair[0].0) / 8.0 && peak - pair[0].1 >= rate * gap / 2.0).then_some(gap)
        });
        let patience = wait.max(2.0 * pauses.fold(0.0, f64::max));
        let kept_up =
            |time: f64, level: f64| level - self.level(time - patience) >= rate * patience / 4.0;
        let since = (now - wait).max(highs[0].0 + patience);
        kept_up(now, peak)
            && highs
                .windows(2)
                .filter(|pair| pair[1].0 >= since)
                .all(|pair| kept_up(pair[1].0, pair[0].1))
    }

    fn deepest_dip(&self, since: f64) -> f64 {
        let (mut peak, mut dip) = (0, 0);
        for &(_, used) in self.points.iter().skip_while(|(time, _)| *time < since) {
            peak = used.max(peak);
            dip = (peak - used).max(dip);
        }
        dip as f64
    }

    fn stretch(&self, start: f64) -> Stretch {
        let length = self.last().0 - start;
        let levels =
            std::array::from_fn(|step| self.level(start + length * step as f64 / STEPS as f64));
        Stretch {
            start,
            length,
            levels,
        }
    }

    /// On the line through the highs.
    fn level(&self, time: f64) -> f64 {
        let next = self.count_until(time);
        let (before, low) = self.highs[next.saturating_sub(1)];
        match self.highs.get(next) {
            Some(&(after, high)) if next > 0 => {
                low + (high - low) * (time - before) / (after - before)
            }
            _ => low,
        }
    }

    fn count_until(&self, time: f64) -> usize {
        self.highs.partition_point(|(at, _)| *at <= time)
    }

    fn last(&self) -> (f64, f64) {
        self.highs[self.highs.len() - 1]
    }
}

impl Stretch {
    fn slope(&self, from: usize, to: usize) -> f64 {
        (self.levels[to] - self.levels[from]) / (self.length * (to - from) as f64 / STEPS as f64)
    }

    /// Whether each quarter adds clearly less than the one before, and the rest of that series
    /// fits.
    fn levels_off_within(&self, room: f64) -> bool {
        let gains = [0, 1, 2, 3].map(|n| self.levels[(n + 1) * QUARTER] - self.levels[n * QUARTER]);
        let ratio = gains[3] / gains[2];
        gains.windows(2).all(|pair| pair[1] < 0.8 * pair[0])
            && gains[3] * ratio / (1.0 - ratio) < room
    }

    /// The rate, if no quarter of the stretch falls far short of the usual one. Medians keep jumps
    /// out of it, and the first quarter is left out because start-up may lie there.
    fn steady_rate(&self) -> Option<f64> {
        let quarters: Vec<f64> = (QUARTER..=STEPS)
            .map(|to| self.slope(to - QUARTER, to))
            .collect();
        let usual = median(quarters.clone());
        if !(usual > 0.0 && quarters.iter().all(|slope| *slope >= 0.4 * usual)) {
            return None;
        }
        let pairs = (QUARTER..STEPS).flat_map(|from| (from + 1..=STEPS).map(move |to| (from, to)));
        // The median over all pairs is the finer one, but half of them span a jump in the middle.
        let fine = median(pairs.map(|(from, to)| self.slope(from, to)).collect());
        Some(if fine > 0.0 && fine <= 1.5 * usual {
            fine
        } else {
            usual
        })
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
