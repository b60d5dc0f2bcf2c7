//! What deserves a warning in a process, whether or not anything failed.

use super::{
    super::{
        growth::{Growth, will_level_off},
        question::Question,
        remedies,
        starting::Starting,
    },
    history::{Fate, LimitHistory, ProcessHistory, RankHistory},
};
use crate::{
    evidence::{Ending, Evidence},
    figure::Bound,
    finding::{Claim, Confidence, Draft, Fact, Finding, Severity, Subject},
    rules::CLOSE_CALL,
    units::Pid,
};

#[derive(Clone, Debug)]
pub struct Warning {
    pub finding: Finding,
    pub rank: Option<u32>,
    pub pid: Option<Pid>,
    /// When it mattered, or will; in seconds since 1970.
    pub time: f64,
}

pub fn of_process(process: &ProcessHistory, rank: &RankHistory) -> Vec<Warning> {
    let evidence = process.last;
    let warning = |finding, time| Warning {
        finding,
        rank: evidence.process.rank,
        pid: evidence.process.pid,
        time,
    };
    let has_finished = matches!(rank.fate, Fate::Ended(Ending::Exit(0)) | Fate::EndedUnseen);
    let goes_on = |cause| !has_finished && !will_level_off(cause, evidence);
    let of_limit = |limit: &LimitHistory| match limit.forecast.filter(|_| goes_on(limit.cause)) {
        Some(forecast) => {
            let growth = Growth {
                cause: limit.cause,
                forecast,
                evidence,
            };
            let time = rank.updated + forecast.seconds_left;
            Some(warning(growth.answer(), time))
        }
        None => Some(warning(close_call(limit, evidence)?, rank.updated)),
    };
    let mut warnings: Vec<Warning> = process.limits.iter().filter_map(of_limit).collect();
    // Limits go by their peaks, since a process frees what it holds as it ends.
    let others = evidence.answer().findings.into_iter().filter(|finding| {
        finding.severity == Severity::Warning && !finding.cause.rule().is_limit()
    });
    warnings.extend(others.map(|finding| warning(finding, rank.updated)));
    // The launcher may have killed the collector right after its early warning.
    let traffic = evidence.process.traffic.as_ref();
    if rank.fate == Fate::Unknown
        && traffic.is_some_and(|it| it.looked_for_devices && it.connected.is_empty())
    {
        let obstacle = Starting(evidence.clone()).answer();
        warnings.extend(obstacle.map(|finding| warning(finding, rank.updated)));
    }
    warnings
}

fn close_call(limit: &LimitHistory, evidence: &Evidence) -> Option<Finding> {
    let LimitHistory { cause, peak, .. } = *limit;
    // An upper bound does not show that anything came close.
    let used = (peak.gauge.used).filter(|used| used.value > 0 && used.bound != Bound::AtMost)?;
    let rule = cause.rule();
    if peak.gauge.share()? < CLOSE_CALL || rule.is_full_by_design {
        return None;
    }
    Some(
        Draft {
            cause,
            severity: Severity::Warning,
            confidence: match used.proves_at_least() {
                true => Confidence::Confirmed,
                false => Confidence::Likely,
            },
            subject: Subject::new((rule.subject)(evidence), evidence),
            claim: Claim::new("{subject} came close to running out of {}").with(rule.resource),
            facts: vec![Fact::Peak(peak)],
            remedies: remedies::offered(cause, evidence),
            decide: None,
        }
        .finish(),
    )
}
