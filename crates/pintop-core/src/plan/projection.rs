//! From small traced runs to a large job. The stack's formulas give most of the large job's needs.
//! What the runs used in addition, such as the program's own buffers, is called their excess here,
//! and is extrapolated.

use schemars::JsonSchema;
use serde::Serialize;

use super::runs::{self, Patterns, Run};
use crate::{
    drivers,
    evidence::{Evidence, Object},
    model::{Amounts, Calculation, Error, Job, Needs, Pattern, Per, Row, Term},
    stacks::needs,
    units::Bytes,
};

#[derive(Clone, Debug)]
pub struct Projection {
    /// The smallest first; never empty.
    runs: Vec<Run>,
    patterns: Patterns,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Range {
    pub runs: Vec<Run>,
    pub per_rank_low: Amounts,
    pub per_rank_high: Amounts,
    pub per_node_low: Amounts,
    pub per_node_high: Amounts,
    /// All the needs at the high end.
    #[serde(skip)]
    pub(super) high: Needs,
}

/// How the excess changes past the largest run.
#[derive(Clone, Copy, PartialEq)]
enum Trend {
    Flat,
    /// It grows with a rank's peers; or, if those stayed the same, with the logarithm of the job's
    /// size.
    Expected,
    WithRanks,
}

/// What a rank uses in addition to the formulas' figures; negative where it uses less.
struct Excess {
    qps: f64,
    cqs: f64,
    srqs: f64,
    regions: f64,
    bytes: f64,
}

impl Excess {
    /// Its positive figures for a `sign` of 1, and its negative ones for -1.
    fn part(&self, sign: f64, calculation: &Calculation) -> Amounts {
        let whole = |figure: f64| (sign * figure).round() as u64;
        let (regions, bytes) = (whole(self.regions), whole(self.bytes));
        Amounts {
            qp_count: whole(self.qps),
            cq_count: whole(self.cqs),
            srq_count: whole(self.srqs),
            mr_count: regions,
            mtt_entries: calculation
                .region(Bytes(bytes / regions.max(1)))
                .times(regions)
                .mtt_entries,
            pinned_bytes: Some(Bytes(bytes)),
            ..Amounts::default()
        }
    }
}

/// One run's excess of one figure, at the size by which it is taken to grow.
struct Point {
    size: f64,
    excess: f64,
}

impl Projection {
    /// `pattern` is that of the large job, if the user states it.
    pub fn new(mut runs: Vec<Run>, pattern: Option<Pattern>) -> Result<Self, Error> {
        runs.sort_by_key(|run| run.job.ranks());
        runs.iter_mut().for_each(Run::recognise_product);
        let largest = runs
            .last()
            .ok_or_else(|| Error("a projection needs at least one run".into()))?;
        let stack = |run: &Run| run.job.stack.map(|stack| stack.id);
        if let Some(other) = runs.iter().find(|run| stack(run) != stack(largest)) {
            let name = |run: &Run| {
                run.job
                    .stack
                    .map_or("no known stack".into(), |stack| stack.to_string())
            };
            return Err(Error(format!(
                "{} used {} and another run {}; give runs of one stack",
                other.name,
                name(other),
                name(largest)
            )));
        }
        let patterns = runs::patterns(&runs, largest, pattern)?;
        for run in &mut runs {
            run.job.pattern = patterns.heaviest;
        }
        Ok(Self { runs, patterns })
    }

    /// Its job has the most demanding pattern that the runs allow.
    pub fn largest_run(&self) -> &Run {
        &self.runs[self.runs.len() - 1]
    }

    pub(super) fn needs(&self, job: &Job, site: &Evidence) -> Result<Needs, Error> {
        let Patterns { lightest, heaviest } = self.patterns;
        let mut needs = self.project(job, site, heaviest, Trend::Expected)?;
        let mut assume = |text: &str| needs.assumptions.push(text.into());
        if self.runs[0].job.ranks() == self.largest_run().job.ranks() {
            assume(
                "the program's own use does not grow with the job; runs of two sizes would show that",
            );
        }
        if lightest != heaviest && job.pattern == heaviest {
            assume(&format!(
                "the pattern is {heaviest}; runs this small look the same with {lightest}"
            ));
        }
        assume(
            "the program uses its buffers as it did in the runs, and runs no longer than they did",
        );
        Ok(needs)
    }

    pub(super) fn range(&self, job: &Job, site: &Evidence) -> Result<Range, Error> {
        let Patterns { lightest, heaviest } = self.patterns;
        let expected = self.project(job, site, heaviest, Trend::Expected)?;
        let pattern = if job.pattern == heaviest {
            lightest
        } else {
            job.pattern
        };
        let low = self.project(
            &Job {
                pattern,
                ..job.clone()
            },
            site,
            lightest,
            Trend::Flat,
        )?;
        let mut high = self.project(job, site, heaviest, Trend::WithRanks)?;
        high.per_rank = high.per_rank.zip(expected.per_rank, u64::max);
        high.per_node = high.per_node.zip(expected.per_node, u64::max);
        high.per_adapter = high.per_adapter.zip(expected.per_adapter, u64::max);
        Ok(Range {
            runs: self.runs.clone(),
            per_rank_low: low.per_rank.zip(expected.per_rank, u64::min),
            per_rank_high: high.per_rank,
            per_node_low: low.per_node.zip(expected.per_node, u64::min),
            per_node_high: high.per_node,
            high,
        })
    }

    /// `pattern` is the one that the runs are taken to have had.
    fn project(
        &self,
        job: &Job,
        site: &Evidence,
        pattern: Pattern,
        trend: Trend,
    ) -> Result<Needs, Error> {
        let mut projected = needs(job, site)?;
        let mut excess = self.excess(job.ranks(), pattern, trend)?;
        // A cache that the runs did not bound so holds fewer of the program's regions.
        if excess.regions >= 1.0 && projected.cache != self.largest_run().modelled(pattern)?.cache {
            let cost = projected.buffer_cost;
            let each = excess.bytes.max(0.0) / excess.regions;
            let buffers = (excess.regions as u64).div_ceil(cost.charges());
            let kept = projected.cache.keeps(buffers, Bytes(each as u64));
            excess.regions = excess
                .regions
                .min(kept.saturating_mul(cost.charges()) as f64);
            excess.bytes = excess.regions * each;
        }
        let calculation =
            Calculation::new(job, site, site.driver().unwrap_or(&drivers::UNKNOWN), None);
        let (more, less) = (
            excess.part(1.0, &calculation),
            excess.part(-1.0, &calculation),
        );
        let corrected = |total: Amounts, ranks: u64, adapters: u64| {
            let share = |part: Amounts| part.times(ranks).divided_by(adapters);
            let total = Amounts {
                pinned_bytes: total.pinned_bytes.or(Some(Bytes(0))),
                ..total
            };
            total
                .plus(share(more))
                .zip(share(less), u64::saturating_sub)
        };
        projected.per_rank = corrected(projected.per_rank, 1, 1);
        projected.per_node = corrected(projected.per_node, job.ppn, 1);
        projected.per_adapter = corrected(
            projected.per_adapter,
            projected.ranks_per_adapter,
            projected.buffer_cost.adapters,
        );
        let rows = [
            Row::new("plus the program's own, projected from the runs", more),
            Row::new("minus what the runs did not use", less),
        ];
        let rows = rows
            .into_iter()
            .filter(|row| row.total() != calculation.nothing);
        projected
            .arithmetic
            .extend(rows.map(|row| Term::new(row, Per::Rank)));
        Ok(projected)
    }

    /// For a rank of a job of this size.
    fn excess(&self, ranks: u64, pattern: Pattern, trend: Trend) -> Result<Excess, Error> {
        let (first, last) = (self.runs[0].job.ranks(), self.largest_run().job.ranks());
        let size = |ranks: u64| match trend {
            Trend::Flat => 0.0,
            Trend::Expected if pattern.peers(first) == pattern.peers(last) => (ranks as f64).log2(),
            Trend::Expected => pattern.peers(ranks) as f64,
            Trend::WithRanks => ranks as f64,
        };
        let modelled = self.runs.iter().map(|run| run.modelled(pattern));
        let modelled: Vec<Needs> = modelled.collect::<Result<_, _>>()?;
        let of = |figure: &dyn Fn(Amounts) -> u64| {
            let points = self.runs.iter().zip(&modelled).map(|(run, needs)| {
                let excess = figure(run.peak) as f64 - figure(needs.per_rank) as f64;
                // A peak that trying the device out explains counts only toward the high figure.
                let is_probe =
                    figure(run.peak) <= figure(needs.probes) && trend != Trend::WithRanks;
                Point {
                    size: size(run.job.ranks()),
                    excess: if is_probe { excess.min(0.0) } else { excess },
                }
            });
            extrapolate(&points.collect::<Vec<_>>(), size(ranks))
        };
        let objects = |object: Object| of(&|amounts| amounts.objects(object));
        Ok(Excess {
            qps: objects(Object::Qp),
            cqs: objects(Object::Cq),
            srqs: objects(Object::Srq),
            regions: objects(Object::Mr),
            bytes: of(&|amounts| amounts.pinned_bytes.unwrap_or_default().0),
        })
    }
}

/// An excess that grew continues along its least-squares line; any other stays as in the last run.
fn extrapolate(points: &[Point], size: f64) -> f64 {
    let (first, last) = (&points[0], &points[points.len() - 1]);
    let middle = points.iter().map(|point| point.size).sum::<f64>() / points.len() as f64;
    let spread: f64 = points
        .iter()
        .map(|point| (point.size - middle).powi(2))
        .sum();
    if last.excess <= first.excess || spread < 1e-9 {
        return last.excess;
    }
    // Pools that are still filling up to the formulas' size are not growth.
    let rise: f64 = points
        .iter()
        .map(|point| (point.size - middle) * point.excess.max(0.0))
        .sum();
    (last.excess.max(0.0) + (rise / spread).max(0.0) * (size - last.size)).max(0.0)
}
