//! A job's diagnosis in a few words, for lists of many jobs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    super::{
        order::{Moment, Standing},
        question::Question,
    },
    answer::JobDiagnosis,
};
use crate::{
    cause::Cause,
    evidence::{Ending, State},
    finding::{Confidence, Severity},
};

/// What was said of a part of a job: one step, or the ranks of one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Digest {
    pub state: State,
    /// Its best finding's.
    pub cause: Option<Cause>,
    pub severity: Option<Severity>,
    pub confidence: Option<Confidence>,
    /// When its first rank failed, in seconds since 1970.
    pub failed_at: Option<f64>,
    /// That rank, and how it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_ending: Option<Ending>,
    /// The limit that it came nearest to, and the share of it.
    pub nearest_limit: Option<Cause>,
    pub nearest_share: Option<f64>,
}

impl Digest {
    /// Without the nearest limit.
    pub fn of(diagnosis: &JobDiagnosis) -> Self {
        let best = match diagnosis.state {
            State::Failed => diagnosis.error(),
            _ => diagnosis.findings.first().map(|best| &best.finding),
        };
        let first = diagnosis.first_to_fail.as_ref();
        Self {
            state: diagnosis.state,
            cause: best.map(|finding| finding.cause),
            severity: best.map(|finding| finding.severity),
            confidence: best.map(|finding| finding.confidence),
            failed_at: first.map(|first| first.time),
            first_rank: first.and_then(|first| first.rank),
            first_ending: first.and_then(|first| first.ending),
            nearest_limit: None,
            nearest_share: None,
        }
    }

    /// `None` if it has no finding.
    fn standing(&self) -> Option<Standing> {
        Some(Standing {
            moment: self
                .failed_at
                .map_or(Moment::LAST, |time| Moment::new(time, 0)),
            ..Standing::new(self.cause, self.severity?, self.confidence?)
        })
    }

    fn may_be_an_echo(&self) -> bool {
        self.confidence <= Some(Confidence::Possible)
            || self.cause.is_some_and(|it| it.rule().job.may_be_an_echo)
    }
}

/// The digest of a job, from those of its parts.
impl Question for &[Digest] {
    type Answer = Digest;

    fn answer(self) -> Digest {
        let state = self.iter().map(|part| part.state).max().unwrap_or_default();
        let times = self.iter().filter_map(|part| part.failed_at);
        let failed_at = times.min_by(f64::total_cmp);
        let counts = |part: &&Digest| match state {
            State::Failed => {
                part.state == state && (part.failed_at == failed_at || !part.may_be_an_echo())
            }
            _ => true,
        };
        let best = self
            .iter()
            .filter(counts)
            .max_by_key(|it| it.standing().map(Standing::merit));
        let share = |part: &Digest| part.nearest_share.unwrap_or(-1.0);
        let nearest = self.iter().max_by(|a, b| share(a).total_cmp(&share(b)));
        let first = self.iter().find(|part| part.failed_at == failed_at);
        Digest {
            state,
            failed_at,
            first_rank: first.and_then(|part| part.first_rank),
            first_ending: first.and_then(|part| part.first_ending),
            nearest_limit: nearest.and_then(|part| part.nearest_limit),
            nearest_share: nearest.and_then(|part| part.nearest_share),
            ..best.copied().unwrap_or_default()
        }
    }
}
