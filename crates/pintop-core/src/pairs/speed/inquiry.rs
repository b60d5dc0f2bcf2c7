//! Further tries of what looked slow, and the record of the whole test.

use super::figures::{Metric, Timing, Untimed};

/// Of a suspect, and as many of the sound pair. One good try clears it at once.
pub const TRIES: usize = 5;

/// Indexes into the endpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspect {
    /// It was slow with every port that it was timed with.
    Port(usize),
    /// Two ports that were slow with each other, and not with all others.
    Path([usize; 2]),
}

#[derive(Clone, Debug)]
pub struct Inquiry {
    pub suspect: Suspect,
    pub metric: Metric,
    /// A suspect port is the first end of each.
    pub tries: Vec<Timing>,
    /// One sound pair, timed before each try.
    pub controls: Vec<Timing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Cleared,
    Slow,
    /// It had too few tries, or the sound pair varied by more than the two differ.
    Open,
}

impl Inquiry {
    /// The suspect's best score, and the sound pair's worst and best.
    fn scores(&self) -> Option<[f64; 3]> {
        let [tries, controls] = [&self.tries, &self.controls].map(|it| self.metric.ranked(it));
        Some([tries.last()?, controls.first()?, controls.last()?].map(|it| it.0))
    }

    /// Load elsewhere only ever slows a try, so the suspect's best is held against the sound pair's
    /// worst. Further tries can only narrow that gap.
    pub fn may_be_confirmed(&self) -> bool {
        self.scores()
            .is_none_or(|[own, worst, best]| own < worst * self.metric.limit().min(worst / best))
    }

    pub fn standing(&self) -> Standing {
        let counted = self.metric.ranked(&self.tries).len();
        match self.scores() {
            Some([own, _, best]) if best > 0.0 && own >= best * self.metric.limit() => {
                Standing::Cleared
            }
            Some(_) if counted >= TRIES && self.may_be_confirmed() => Standing::Slow,
            _ => Standing::Open,
        }
    }
}

/// Ports of one rail that reach each other, and should be equally fast.
#[derive(Clone, Debug, Default)]
pub struct Peers {
    /// Indexes into the endpoints, in order.
    pub members: Vec<usize>,
    pub sweep: Vec<Timing>,
    /// One for each suspect, also if there was no time to try it.
    pub inquiries: Vec<Inquiry>,
}

impl Peers {
    pub fn slow(&self) -> impl Iterator<Item = &Inquiry> {
        let all = self.inquiries.iter();
        all.filter(|it| it.standing() == Standing::Slow)
    }
}

#[derive(Clone, Debug, Default)]
pub struct SpeedTest {
    pub peers: Vec<Peers>,
    /// One for each node, at most.
    pub untimed: Vec<Untimed>,
    pub rounds: usize,
}
