//! When to look, when to hand a picture to the record, and when to judge. Times are in seconds.

/// A job that ends sooner is never looked at.
pub const FIRST_LOOK: f64 = 2.0;
/// The looks take at most this share of the ranks' cores, and so do the names for them.
const SHARE_FOR_LOOKS: f64 = 0.0005;
const SHARE_FOR_NAMES: f64 = 0.00025;
/// The same for looks that the user has asked for.
const SHARE_IF_ASKED: f64 = 0.01;
/// A job that keeps moving gets its first picture by this age, whatever that costs.
const LATEST_PICTURE: f64 = 20.0;
/// A standstill is saved again when it has grown by this factor.
const GROWTH: f64 = 1.4;

/// What the last look found.
#[derive(Clone, Copy)]
pub struct Status {
    /// Since the launch's first look.
    pub age: f64,
    /// Since a rank was last seen to get past a call of its library.
    pub quiet: f64,
    /// Some rank waits, sleeps or is stopped, and is not just computing.
    pub has_a_still_rank: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    /// A picture that goes into the record with its next save.
    Picture,
    Save,
}

#[derive(Default)]
pub struct Pace {
    pub stuck_after: Option<f64>,
    /// For each rank, what the last two looks took.
    look_costs: [f64; 2],
    /// The age from which the next picture is affordable.
    next_picture: f64,
    /// The age at the last save, and the length of the standstill that it has, if any.
    saved_at: f64,
    saved_quiet: f64,
    /// The longest standstill that was saved and then ended.
    longest_passed: f64,
}

impl Pace {
    pub fn new(stuck_after: Option<f64>) -> Self {
        Self {
            stuck_after,
            next_picture: 2.0 * FIRST_LOOK,
            ..Self::default()
        }
    }

    /// The pause before the next look. A look that had to read new files says nothing of the next.
    pub fn after_a_look(&mut self, status: Status, cost_for_each_rank: f64) -> f64 {
        let Status { age, quiet, .. } = status;
        // Names come from the files that the first look has read, and cost at least as much.
        if self.look_costs == [0.0; 2] {
            let affordable = (cost_for_each_rank / SHARE_FOR_NAMES).min(LATEST_PICTURE);
            self.next_picture = self.next_picture.max(affordable);
        }
        self.look_costs = [self.look_costs[1], cost_for_each_rank];
        let (cost, usual) = (
            self.look_costs[0].min(self.look_costs[1]),
            (age / 8.0).clamp(1.0, 30.0),
        );
        let (wanted, share) = match self.stuck_after {
            Some(time) => (usual.min(time / 8.0).max(0.25), SHARE_IF_ASKED),
            None => (usual, SHARE_FOR_LOOKS),
        };
        // Even costly looks come each time that the job's age has grown by half, or in a standstill
        // by a quarter.
        let longest = match quiet > 0.0 || self.stuck_after.is_some() {
            true => age / 4.0,
            false => (FIRST_LOOK + age) / 2.0,
        };
        wanted.max((cost / share).min(longest))
    }

    pub fn need(&mut self, status: Status) -> Need {
        let Status { age, quiet, .. } = status;
        let has_ended = quiet < self.saved_quiet;
        if has_ended {
            self.longest_passed = self.longest_passed.max(self.saved_quiet);
        }
        // Ranks that compute are often quiet for a look or two.
        let is_notable = status.has_a_still_rank || quiet >= age / 10.0;
        let has_grown = quiet > self.saved_quiet * GROWTH;
        let is_overdue = self.stuck_after.is_some_and(|it| quiet >= it / 2.0);
        // Thousands of nodes share a file system.
        let may_save = age - self.saved_at >= (age / 4.0).min(60.0);
        if has_grown && is_overdue || may_save && (has_ended || has_grown && is_notable) {
            (self.saved_at, self.saved_quiet) = (age, if has_ended { 0.0 } else { quiet });
            return Need::Save;
        }
        match age >= self.next_picture {
            true => Need::Picture,
            false => Need::Nothing,
        }
    }

    /// Reading the network costs firmware commands, which a job that often stands still and then
    /// goes on must not pay each time.
    pub fn is_unusual(&self, status: Status) -> bool {
        status.quiet > self.longest_passed * GROWTH
    }

    pub fn after_a_picture(&mut self, age: f64, cost_for_each_rank: f64) {
        self.next_picture = age + cost_for_each_rank / SHARE_FOR_NAMES;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The saves in a day, and the length of the standstill in the last.
    fn saves(quiet_at: impl Fn(f64) -> f64) -> (usize, f64) {
        let (mut pace, mut age, mut saves) = (Pace::new(None), 0.0, 0);
        while age < 86_400.0 {
            let status = Status {
                age,
                quiet: quiet_at(age),
                has_a_still_rank: quiet_at(age) > 0.0,
            };
            saves += usize::from(pace.need(status) == Need::Save);
            age += pace.after_a_look(status, 0.0002);
        }
        (saves, pace.saved_quiet)
    }

    #[test]
    fn a_healthy_job_causes_no_save_and_a_hang_only_a_few() {
        assert_eq!(saves(|_| 0.0), (0, 0.0));
        let (count, quiet) = saves(|age| (age - 3600.0).max(0.0));
        assert!(count < 30 && quiet > 82_800.0 / GROWTH, "{count} {quiet}");
    }

    #[test]
    fn standstills_that_come_and_go_are_soon_usual() {
        let (mut pace, mut unusual) = (Pace::new(None), 0);
        for age in (0..86_400).step_by(30).map(f64::from) {
            let status = Status {
                age,
                quiet: age % 600.0,
                has_a_still_rank: true,
            };
            unusual += u32::from(pace.need(status) == Need::Save && pace.is_unusual(status));
        }
        assert!((2..15).contains(&unusual), "{unusual}");
    }

    #[test]
    fn costly_looks_are_made_less_often() {
        let mut pace = Pace::new(None);
        let mut pause = |age, quiet| {
            let status = Status {
                age,
                quiet,
                has_a_still_rank: quiet > 0.0,
            };
            pace.after_a_look(status, 0.05)
        };
        assert_eq!(pause(800.0, 0.0), 30.0);
        assert_eq!(pause(800.0, 0.0), 100.0);
        assert_eq!(pause(80.0, 0.0), 41.0);
        assert_eq!(pause(80.0, 1.0), 20.0);
    }
}
