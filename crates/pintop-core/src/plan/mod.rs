//! Whether a job will fit before it runs. A stack's model gives its needs, and the judge sets them
//! against the limits.

mod alternatives;
mod assessment;
mod projection;
mod runs;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

pub use alternatives::Alternative;
use assessment::Planner;
pub use assessment::{Largest, Room, Rooms};
pub use projection::{Projection, Range};
pub use runs::Run;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    evidence::Evidence,
    finding::{Finding, Usage},
    judge::{Planned, judge},
    model::{Error, Job, Needs},
};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Plan {
    pub job: Job,
    pub device: Option<String>,
    /// Within every limit that is known; `None` if none is.
    pub fits: Option<bool>,
    /// Best first.
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub needs: Needs,
    /// The need against each limit, the tightest first.
    pub limits: Vec<Usage>,
    /// With the same ranks on each node; `None` if no limit is known.
    pub largest: Option<Largest>,
    /// What is left to each rank for the program's own buffers.
    pub budget: Rooms,
    /// Those that fit come first, and of those the user's and the least costly.
    pub alternatives: Vec<Alternative>,
    /// For a plan from traced runs.
    pub range: Option<Range>,
}

/// Plans a job for the device, node and process limits in `site`, corrected by traced runs if there
/// are any.
pub fn plan(job: &Job, site: &Evidence, projection: Option<&Projection>) -> Result<Plan, Error> {
    let planner = Planner {
        site: site.clone(),
        projection,
    };
    let assessment = planner.assess(job)?;
    let alternatives = alternatives::ranked(&planner, job, &assessment);
    let mut expected = assessment.evidence.clone();
    for alternative in &alternatives {
        let eased = alternative.relieves.iter();
        (expected.modelled.remedies)
            .extend(eased.map(|cause| (*cause, alternative.remedy.clone())));
    }
    let range = projection.map(|runs| runs.range(job, site)).transpose()?;
    let at_most = range
        .as_ref()
        .map(|range| planner.judged(job, range.high.clone()).evidence);
    let findings = judge(Planned {
        expected: &expected,
        at_most: at_most.as_ref(),
    });
    Ok(Plan {
        job: job.clone(),
        device: site
            .device_name()
            .or(site.driver().map(|driver| driver.name))
            .map(str::to_owned),
        fits: assessment.verdict(),
        findings,
        largest: assessment.verdict().map(|_| planner.largest(job)),
        budget: planner
            .assess(&Job {
                buffers: None,
                ..job.clone()
            })?
            .rooms(job),
        alternatives,
        range,
        limits: assessment.limits,
        needs: assessment.needs,
    })
}

/// Of several sites, the one where the job comes nearest to a limit; the first of equals.
pub fn tightest<'a>(job: &Job, sites: &'a [Evidence]) -> Option<&'a Evidence> {
    // `None` for a site where the job cannot run at all, which is chosen last.
    let share = |site: &Evidence| {
        let planner = Planner {
            site: site.clone(),
            projection: None,
        };
        let tightest = planner.assess(job).ok()?.tightest();
        Some(
            tightest
                .and_then(|limit| limit.reading.gauge.share())
                .unwrap_or_default(),
        )
    };
    let shares = sites.iter().rev().map(|site| (site, share(site)));
    let tightest = shares.max_by(|(_, a), (_, b)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    tightest.map(|(site, _)| site)
}
