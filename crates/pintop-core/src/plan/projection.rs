//! From small traced runs to a large job. The runs choose the pattern under which the stack's
//! formulas give their QPs, and whatever they used beyond the formulas is carried on along its
//! trend.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    drivers,
    evidence::Evidence,
    model::{Amounts, Error, Job, Needs, Pattern, Per, Sheet, Term},
    stacks::needs,
    units::Bytes,
};

/// Stencils and graphs with more neighbours than this are taken for all-to-all.
const MOST_NEIGHBOURS: u64 = 256;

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

#[derive(Clone, Debug)]
pub struct Projection {
    /// The smallest first; never empty.
    runs: Vec<Run>,
    /// The least and the most demanding pattern that the runs allow.
    patterns: [Pattern; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Range {
    pub runs: Vec<Run>,
    pub per_rank_low: Amounts,
    pub per_rank_high: Amounts,
    pub per_node_low: Amounts,
    pub per_node_high: Amounts,
}

/// How use beyond the formulas goes on past the largest run.
#[derive(Clone, Copy)]
enum Trend {
    Flat,
    /// With a rank's peers; or, if those stayed the same, with the logarithm of the job's size.
    Expected,
    WithRanks,
}

/// QPs, CQs, SRQs, MRs and pinned bytes.
type Figures = [f64; 5];

fn figures(amounts: Amounts) -> Figures {
    let Amounts {
        qp_count,
        cq_count,
        srq_count,
        mr_count,
        pinned_bytes,
        ..
    } = amounts;
    [
        qp_count,
        cq_count,
        srq_count,
        mr_count,
        pinned_bytes.unwrap_or_default().0,
    ]
    .map(|figure| figure as f64)
}

impl Projection {
    /// `pattern` is the user's word on the large job, if there is one.
    pub fn new(mut runs: Vec<Run>, pattern: Option<Pattern>) -> Result<Self, Error> {
        runs.sort_by_key(|run| run.job.ranks());
        let largest = runs
            .last()
            .ok_or_else(|| Error("a projection needs at least one run".into()))?
            .job
            .clone();
        if let Some(other) = runs
            .iter()
            .find(|run| run.job.stack.map(|s| s.id) != largest.stack.map(|s| s.id))
        {
            let name = |job: &Job| {
                job.stack
                    .map_or("no known stack".into(), |stack| stack.to_string())
            };
            return Err(Error(format!(
                "{} used {} and another run {}; give runs of one stack",
                other.name,
                name(&other.job),
                name(&largest)
            )));
        }
        // A product's own settings are not in the records, but its shared receive queues give it
        // away.
        for run in &mut runs {
            let flavours = run
                .job
                .stack
                .iter()
                .flat_map(|stack| stack.id.model().flavours);
            let jobs = [run.job.clone()]
                .into_iter()
                .chain(flavours.map(|flavour| flavour.apply(run.job.clone())));
            let suits = |job: &Job| {
                needs(job, &run.site)
                    .is_ok_and(|needs| needs.per_rank.srq_count == run.peak.srq_count)
            };
            if let Some(job) = jobs.collect::<Vec<_>>().into_iter().find(suits) {
                run.job = job;
            }
        }
        let neighbours = (0..largest.ranks().min(MOST_NEIGHBOURS + 1)).map(Pattern::Neighbours);
        let candidates = neighbours
            .chain([Pattern::Collectives, Pattern::AllToAll])
            .chain(pattern);
        let misfits: Vec<(Pattern, f64)> = candidates
            .map(|pattern| Ok((pattern, misfit(&runs, pattern)?)))
            .collect::<Result<_, Error>>()?;
        // Without formulas, a QP that every rank has whatever its peers would count against the
        // true pattern.
        let slack = if largest.stack.is_some() {
            0.0
        } else {
            runs.len() as f64
        };
        let best = misfits
            .iter()
            .map(|(_, misfit)| *misfit)
            .fold(f64::INFINITY, f64::min)
            + slack;
        let mut allowed: Vec<Pattern> = misfits
            .into_iter()
            .filter(|(_, misfit)| *misfit <= best)
            .map(|(pattern, _)| pattern)
            .collect();
        allowed.sort_by_key(|pattern| pattern.peers(1 << 20));
        let patterns = match pattern.filter(|pattern| allowed.contains(pattern)) {
            Some(pattern) => [pattern; 2],
            None => [allowed[0], allowed[allowed.len() - 1]],
        };
        runs.iter_mut()
            .for_each(|run| run.job.pattern = patterns[1]);
        Ok(Self { runs, patterns })
    }

    /// Its job has the most demanding pattern that the runs allow.
    pub fn largest_run(&self) -> &Run {
        &self.runs[self.runs.len() - 1]
    }

    pub(super) fn needs(&self, job: &Job, site: &Evidence) -> Result<Needs, Error> {
        let mut needs = self.project(job, site, self.patterns[1], Trend::Expected)?;
        if self.runs[0].job.ranks() == self.largest_run().job.ranks() {
            needs.assumptions.push(
                "runs of one size show no trend, so what the formulas miss is taken as fixed"
                    .into(),
            );
        }
        if let [least, most] = self.patterns
            && least != most
            && job.pattern == most
        {
            needs.assumptions.push(format!(
                "runs this small do not tell {most} from {least}; the estimate takes the first"
            ));
        }
        needs.assumptions.push(
            "each rank's own buffers go on as in the runs, and the job runs no longer than they did".into(),
        );
        Ok(needs)
    }

    /// The bounds, and the needs at the upper one.
    pub(super) fn range(&self, job: &Job, site: &Evidence) -> Result<(Range, Needs), Error> {
        let [least, most] = self.patterns;
        let expected = self.project(job, site, most, Trend::Expected)?;
        let lighter = Job {
            pattern: if job.pattern == most {
                least
            } else {
                job.pattern
            },
            ..job.clone()
        };
        let low = self.project(&lighter, site, least, Trend::Flat)?;
        let mut high = self.project(job, site, most, Trend::WithRanks)?;
        high.per_rank = high.per_rank.zip(expected.per_rank, u64::max);
        high.per_node = high.per_node.zip(expected.per_node, u64::max);
        high.per_adapter = high.per_adapter.zip(expected.per_adapter, u64::max);
        let range = Range {
            runs: self.runs.clone(),
            per_rank_low: low.per_rank.zip(expected.per_rank, u64::min),
            per_rank_high: high.per_rank,
            per_node_low: low.per_node.zip(expected.per_node, u64::min),
            per_node_high: high.per_node,
        };
        Ok((range, high))
    }

    fn project(
        &self,
        job: &Job,
        site: &Evidence,
        pattern: Pattern,
        trend: Trend,
    ) -> Result<Needs, Error> {
        let mut projected = needs(job, site)?;
        let mut beyond = self.beyond(job.ranks(), pattern, trend)?;
        // A cache that is bounded anew holds fewer of the regions that the formulas do not know.
        let run = self.largest_run();
        let [.., regions, bytes] = &mut beyond;
        if *regions >= 1.0 && projected.cache != needs(&run.job, &run.site)?.cache {
            let each = bytes.max(0.0) / *regions;
            *regions = projected.cache.keeps(*regions as u64, Bytes(each as u64)) as f64;
            *bytes = *regions * each;
        }
        let sheet = Sheet::new(job, site, site.driver().unwrap_or(&drivers::UNKNOWN), None);
        let [more, less] = [1.0, -1.0].map(|sign| {
            let [qp_count, cq_count, srq_count, mr_count, bytes] =
                beyond.map(|figure| (sign * figure).round() as u64);
            let mtt_entries = sheet
                .region(Bytes(bytes / mr_count.max(1)))
                .times(mr_count)
                .mtt_entries;
            Amounts {
                qp_count,
                cq_count,
                srq_count,
                mr_count,
                context_count: 0,
                mtt_entries,
                pinned_bytes: Some(Bytes(bytes)),
            }
        });
        let totals = [
            (&mut projected.per_rank, 1),
            (&mut projected.per_node, job.ppn),
            (&mut projected.per_adapter, job.ranks_on_adapter()),
        ];
        for (total, ranks) in totals {
            total.pinned_bytes.get_or_insert_default();
            *total = total
                .plus(more.times(ranks))
                .zip(less.times(ranks), u64::saturating_sub);
        }
        for (what, amounts) in [
            ("plus what the runs used beyond this", more),
            ("less what the runs did not use", less),
        ] {
            if amounts != sheet.nothing {
                projected.arithmetic.push(Term {
                    what: what.into(),
                    per: Per::Rank,
                    amounts,
                });
            }
        }
        Ok(projected)
    }

    /// What a rank of a job of this size uses beyond the formulas; negative where it uses less.
    fn beyond(&self, ranks: u64, pattern: Pattern, trend: Trend) -> Result<Figures, Error> {
        let (first, last) = (self.runs[0].job.ranks(), self.largest_run().job.ranks());
        let scale = |ranks: u64| match trend {
            Trend::Flat => 0.0,
            Trend::Expected if pattern.peers(first) == pattern.peers(last) => (ranks as f64).log2(),
            Trend::Expected => pattern.peers(ranks) as f64,
            Trend::WithRanks => ranks as f64,
        };
        let mut rows = Vec::new();
        for run in &self.runs {
            let needs = needs(
                &Job {
                    pattern,
                    ..run.job.clone()
                },
                &run.site,
            )?;
            let [peak, modelled, probes] = [run.peak, needs.per_rank, needs.probes].map(figures);
            // A peak that start-up alone explains counts only toward the high figure.
            let is_probe =
                |index: usize| peak[index] <= probes[index] && !matches!(trend, Trend::WithRanks);
            let excess: Figures =
                std::array::from_fn(|index| match peak[index] - modelled[index] {
                    excess if is_probe(index) => excess.min(0.0),
                    excess => excess,
                });
            rows.push((scale(run.job.ranks()), excess));
        }
        Ok(std::array::from_fn(|index| {
            let (earliest, latest) = (rows[0].1[index], rows[rows.len() - 1].1[index]);
            if latest <= earliest || matches!(trend, Trend::Flat) {
                return latest;
            }
            // Pools that are still filling up to the formulas' size are no growth beyond it.
            let points: Vec<(f64, f64)> = rows
                .iter()
                .map(|(x, excess)| (*x, excess[index].max(0.0)))
                .collect();
            (latest.max(0.0) + slope(&points).max(0.0) * (scale(ranks) - scale(last))).max(0.0)
        }))
    }
}

/// How far the QPs that a pattern gives are from those of the runs.
fn misfit(runs: &[Run], pattern: Pattern) -> Result<f64, Error> {
    let peers = |run: &Run| pattern.peers(run.job.ranks()) as f64;
    let largest = &runs[runs.len() - 1];
    let each = runs.iter().map(|run| {
        let expected = match run.job.stack {
            Some(_) => {
                needs(
                    &Job {
                        pattern,
                        ..run.job.clone()
                    },
                    &run.site,
                )?
                .per_rank
                .qp_count as f64
            }
            None => largest.peak.qp_count as f64 * peers(run) / peers(largest).max(1.0),
        };
        Ok((expected - run.peak.qp_count as f64).abs())
    });
    each.sum()
}

/// By least squares; 0 if the points lie above one another.
fn slope(points: &[(f64, f64)]) -> f64 {
    let middle = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
    let spread: f64 = points.iter().map(|(x, _)| (x - middle).powi(2)).sum();
    if spread > 1e-9 {
        points.iter().map(|(x, y)| (x - middle) * y).sum::<f64>() / spread
    } else {
        0.0
    }
}
