//! What a record says of one rank. Times are seconds since 1970.

use crate::{
    cause::Cause,
    evidence::{Ending, Evidence, Incident, RankId},
    figure::Reading,
    forecast::Forecast,
};

/// One command that a launcher started, with its descendants.
pub struct RankHistory<'a> {
    pub id: RankId,
    pub fate: Fate,
    /// When it ended, or else when it was last seen.
    pub updated: f64,
    /// False if a call could have failed without the record having it.
    pub has_all_calls: bool,
    /// It started a launcher, or left processes behind, whose use of the network is unknown.
    pub has_untraced_parts: bool,
    pub incidents: &'a [Incident],
    pub processes: Vec<ProcessHistory<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Running,
    Ended(Ending),
    /// It is gone, and nobody saw its exit status.
    EndedUnseen,
    /// Its record stopped early.
    Unknown,
}

pub struct ProcessHistory<'a> {
    /// It is the command itself, not one of its descendants.
    pub is_command: bool,
    /// The rank's fate is known to be this process's own ending.
    pub is_culprit: bool,
    pub ended: Option<f64>,
    pub last: &'a Evidence,
    pub limits: Vec<LimitHistory>,
}

pub struct LimitHistory {
    pub cause: Cause,
    pub peak: Reading,
    pub forecast: Option<Forecast>,
}

impl Fate {
    pub fn ending(self) -> Option<Ending> {
        match self {
            Self::Ended(ending) => Some(ending),
            Self::Running | Self::EndedUnseen | Self::Unknown => None,
        }
    }

    pub fn bad_ending(self) -> Option<Ending> {
        self.ending().filter(|ending| ending.is_bad())
    }
}
