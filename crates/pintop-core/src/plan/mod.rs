//! Whether a job will fit before it runs. A stack's model gives its needs, and the judge sets them
//! against the limits.

mod alternatives;
mod job;
mod model;
mod needs;
mod projection;
mod sheet;
#[cfg(test)]
mod tests;
mod trial;

pub use alternatives::Alternative;
pub use job::{Buffers, Job, MOST_NODES, Pattern, Peers};
pub use model::{Change, Choice, Flavour, Model, needs};
pub use needs::{Amounts, Cache, Needs, Per, Term};
pub use projection::{Projection, Range, Run};
use schemars::JsonSchema;
use serde::Serialize;
pub use sheet::Sheet;
use trial::Planner;
pub use trial::{Largest, Room, Rooms};

use crate::{
    evidence::Evidence,
    finding::{Confidence, Finding, Severity, Usage},
};

/// Why a job cannot be planned, in words for the user.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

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
    let trial = planner.trial(job)?;
    let mut findings = trial.findings.clone();
    let alternatives = alternatives::ranked(&planner, job, &trial);
    for finding in &mut findings {
        let relieving = alternatives
            .iter()
            .filter(|alternative| alternative.relieves.contains(&finding.cause));
        let remedies: Vec<_> = relieving
            .map(|alternative| alternative.remedy.clone())
            .collect();
        if !remedies.is_empty() {
            finding.remedies = remedies;
        }
    }
    let mut range = None;
    if let Some(projection) = projection {
        let (bounds, most) = projection.range(job, site)?;
        for finding in planner.judged(job, most).findings {
            if finding.severity == Severity::Error
                && findings.iter().all(|known| known.cause != finding.cause)
            {
                findings.push(at_the_top_of_the_range(finding));
            }
        }
        range = Some(bounds);
    }
    Ok(Plan {
        job: job.clone(),
        device: site
            .device_name()
            .or(site.driver().map(|driver| driver.name))
            .map(str::to_owned),
        fits: trial.verdict(),
        findings,
        largest: trial.verdict().map(|_| planner.largest(job)),
        budget: planner
            .trial(&Job {
                buffers: None,
                ..job.clone()
            })?
            .rooms(job),
        alternatives,
        range,
        limits: trial.limits,
        needs: trial.needs,
    })
}

/// Of several sites, the one where the job comes nearest to a limit; the first, if it can run on
/// none.
pub fn tightest<'a>(job: &Job, sites: &'a [Evidence]) -> Option<&'a Evidence> {
    let share = |site: &Evidence| {
        let trial = Planner {
            site: site.clone(),
            projection: None,
        }
        .trial(job)
        .ok()?;
        Some(
            trial
                .tightest()
                .and_then(|limit| limit.reading.gauge.share())
                .unwrap_or(0.0),
        )
    };
    let shares = sites
        .iter()
        .rev()
        .map(|site| (share(site).unwrap_or(-1.0), site));
    shares
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, site)| site)
}

fn at_the_top_of_the_range(finding: Finding) -> Finding {
    Finding {
        severity: Severity::Warning,
        confidence: Confidence::Possible,
        summary: format!("at the top of the range, {}", finding.summary),
        decide: Some(
            "mpirun pintop run -- ./app    # at a larger size, and add its record to --from".into(),
        ),
        ..finding
    }
}
