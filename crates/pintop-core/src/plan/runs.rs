//! Traced runs, and the communication patterns that explain their queue pairs.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    evidence::Evidence,
    model::{Amounts, Error, Job, Needs, Pattern},
    stacks::needs,
};

/// Stencils and graphs with more neighbours than this are taken for all-to-all.
const MOST_NEIGHBOURS: u64 = 256;
/// A job so large that the patterns' numbers of peers are far apart.
const HUGE_JOB: u64 = 1 << 20;

/// One traced job.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Run {
    pub name: String,
    pub job: Job,
    /// The most that any one rank held.
    pub peak: Amounts,
    #[serde(skip)]
    pub site: Evidence,
}

impl Run {
    /// What the formulas give for it, if its ranks talked in this pattern.
    pub(super) fn modelled(&self, pattern: Pattern) -> Result<Needs, Error> {
        needs(
            &Job {
                pattern,
                ..self.job.clone()
            },
            &self.site,
        )
    }

    /// Adds the settings of a product such as Intel MPI. They are not in the records, but the
    /// number of shared receive queues shows them.
    pub(super) fn recognise_product(&mut self) {
        let products = self
            .job
            .stack
            .iter()
            .flat_map(|stack| stack.id.model().products);
        let mut jobs = [self.job.clone()]
            .into_iter()
            .chain(products.map(|it| it.apply(self.job.clone())));
        let suits = |job: &Job| {
            needs(job, &self.site).is_ok_and(|it| it.per_rank.srq_count == self.peak.srq_count)
        };
        if let Some(job) = jobs.find(suits) {
            self.job = job;
        }
    }
}

/// The two ends of the patterns that explain the runs equally well.
#[derive(Clone, Copy, Debug)]
pub struct Patterns {
    pub lightest: Pattern,
    pub heaviest: Pattern,
}

/// `largest` is the largest of the runs. `stated` is the user's pattern, which is taken alone if it
/// explains them.
pub fn patterns(runs: &[Run], largest: &Run, stated: Option<Pattern>) -> Result<Patterns, Error> {
    let neighbours = (0..largest.job.ranks().min(MOST_NEIGHBOURS + 1)).map(Pattern::Neighbours);
    let candidates: Vec<Pattern> = neighbours
        .chain([Pattern::Collectives, Pattern::AllToAll])
        .chain(stated)
        .collect();
    let errors = candidates
        .iter()
        .map(|pattern| unexplained_qps(runs, largest, *pattern));
    let errors: Vec<f64> = errors.collect::<Result<_, _>>()?;
    // Without formulas, a QP that every rank has whatever its peers would count against the true
    // pattern, so one QP a run is forgiven.
    let forgiven = if largest.job.stack.is_some() {
        0
    } else {
        runs.len()
    };
    let tolerated = errors.iter().copied().fold(f64::INFINITY, f64::min) + forgiven as f64;
    let fitting = candidates
        .iter()
        .zip(errors)
        .filter(|(_, error)| *error <= tolerated);
    let mut fitting: Vec<Pattern> = fitting.map(|(pattern, _)| *pattern).collect();
    if let Some(stated) = stated.filter(|stated| fitting.contains(stated)) {
        fitting = vec![stated];
    }
    fitting.sort_by_key(|pattern| pattern.peers(HUGE_JOB));
    Ok(Patterns {
        lightest: fitting[0],
        heaviest: fitting[fitting.len() - 1],
    })
}

/// The difference between the QPs that the pattern gives and those that were seen, over all runs.
fn unexplained_qps(runs: &[Run], largest: &Run, pattern: Pattern) -> Result<f64, Error> {
    let peers = |run: &Run| pattern.peers(run.job.ranks()) as f64;
    let each = runs.iter().map(|run| {
        let expected = match run.job.stack {
            Some(_) => run.modelled(pattern)?.per_rank.qp_count as f64,
            None => largest.peak.qp_count as f64 * peers(run) / peers(largest).max(1.0),
        };
        Ok((expected - run.peak.qp_count as f64).abs())
    });
    each.sum()
}
