//! The one order of findings.
//!
//! 1. Errors come before warnings, and the surer before the less sure; an echo of another rank's end
//!    counts as merely possible.
//! 2. Next comes what is true of more nodes, and then what happened earlier.
//! 3. Causes that are still level go by their clues, then by how full their limit is, and last by
//!    their prior.

use std::cmp::Reverse;

use crate::{
    cause::Cause,
    finding::{Confidence, Draft, Severity},
    rules::Class,
};

/// When something happened. Findings of one event keep the order that they were given then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    microseconds: u64,
    index: usize,
}

impl Moment {
    pub const LAST: Self = Self {
        microseconds: u64::MAX,
        index: 0,
    };

    pub fn new(seconds: f64, index: usize) -> Self {
        Self {
            microseconds: (seconds * 1e6) as u64,
            index,
        }
    }
}

/// All that decides a finding's place.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// `None` for one of `check`'s own tests.
    pub cause: Option<Cause>,
    pub severity: Severity,
    pub confidence: Confidence,
    pub nodes: usize,
    pub moment: Moment,
    /// One for each message that points to the cause, and one for or against it from its own test.
    pub clues: i32,
    pub share: Option<f64>,
}

impl Standing {
    pub fn new(cause: Option<Cause>, severity: Severity, confidence: Confidence) -> Self {
        Self {
            cause,
            severity,
            confidence,
            nodes: 1,
            moment: Moment::default(),
            clues: 0,
            share: None,
        }
    }

    pub fn of(finding: &Draft, moment: Moment) -> Self {
        Self {
            moment,
            ..Self::new(Some(finding.cause), finding.severity, finding.confidence)
        }
    }

    /// Larger is better.
    pub fn merit(self) -> impl Ord {
        let rule = self.cause.map(Cause::rule);
        let counts_as = match rule.is_some_and(|it| it.class == Class::Echo) {
            true => Confidence::Possible,
            false => self.confidence,
        };
        let per_mille = self.share.map(|share| (share * 1e3) as u64);
        (
            (self.severity, counts_as),
            (self.nodes, Reverse(self.moment), self.confidence),
            (self.clues, per_mille, rule.map(|it| it.prior)),
        )
    }
}

/// Puts the best first. Equals keep their order.
pub fn rank<T>(items: &mut [T], standing: impl Fn(&T) -> Standing) {
    items.sort_by_cached_key(|item| Reverse(standing(item).merit()));
}
