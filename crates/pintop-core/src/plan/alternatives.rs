//! Other ways to run a job, each put to the judge in its turn.

use schemars::JsonSchema;
use serde::Serialize;

use super::assessment::{Assessment, Largest, Planner};
use crate::{
    Cause,
    causes::memlock,
    evidence::{Device, Evidence},
    figure::Cap,
    finding::{Action, Remedy, Takes, Usage, Who},
    model::{Amounts, Job, Settings},
    remedy::ModuleOptions,
    rules::Held,
    stacks::{self, Allowance, Stack, StackId, Version},
    units::{Bytes, counted},
};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Alternative {
    pub title: String,
    #[serde(flatten)]
    pub remedy: Remedy,
    /// `None` if none of the limits that it meets is known.
    pub fits: Option<bool>,
    /// The causes of the plan's findings that it eases.
    pub relieves: Vec<Cause>,
    pub nodes: u64,
    pub ppn: u64,
    pub per_rank: Amounts,
    pub per_node: Amounts,
    pub tightest: Option<Usage>,
    pub largest: Option<Largest>,
    #[serde(skip)]
    outcome: Margin,
}

struct Variant<'a> {
    title: String,
    remedy: Remedy,
    job: Job,
    planner: Planner<'a>,
}

impl<'a> Variant<'a> {
    fn new(title: impl Into<String>, remedy: Remedy, job: Job, planner: &Planner<'a>) -> Self {
        Self {
            title: title.into(),
            remedy,
            job,
            planner: planner.clone(),
        }
    }
}

/// How well an alternative leaves the job, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Margin {
    Clear,
    NearALimit,
    StillOver,
}

/// An alternative counts only if it brings a figure down to this share of what it was.
const WORTHWHILE: f64 = 0.9;

/// Those that ease a finding; or, for a job with none, those that save a tenth of its QPs or pinned
/// memory.
pub fn ranked(planner: &Planner, job: &Job, base: &Assessment) -> Vec<Alternative> {
    let candidates = (native(planner, job, base).into_iter())
        .chain(settings(planner, job, base))
        .chain(bounded_caches(planner, job, base))
        .chain(fewer_ranks(planner, job, base))
        .chain(larger_tables(planner, job, base))
        .chain(lifted_memlock(planner, job, base));
    let mut tried: Vec<Alternative> = candidates
        .filter_map(|candidate| candidate.worthwhile(base))
        .collect();
    // Stable, so the milder stays before the harsher.
    tried.sort_by_key(|alternative| (alternative.outcome, alternative.remedy.who));
    let mut alternatives: Vec<Alternative> = Vec::new();
    for next in tried {
        let repeats = |known: &Alternative| {
            known.remedy.action == next.remedy.action
                || known.title == next.title
                || known.per_node == next.per_node && next.per_node != base.needs.per_node
        };
        if !alternatives.iter().any(repeats) {
            alternatives.push(next);
        }
    }
    alternatives
}

impl Variant<'_> {
    fn worthwhile(self, base: &Assessment) -> Option<Alternative> {
        let assessment = self.planner.assess(&self.job).ok()?;
        let causes = base.findings.iter().map(|finding| finding.cause);
        let relieves: Vec<Cause> = causes
            .filter(|cause| eases(*cause, base, &assessment))
            .collect();
        let is_worthwhile = match base.fits() {
            true => {
                assessment.fits()
                    && (saves(base.needs.per_node, assessment.needs.per_node)
                        || !relieves.is_empty())
            }
            false => base.exhausted().any(|cause| relieves.contains(&cause)),
        };
        is_worthwhile.then(|| Alternative {
            title: self.title,
            remedy: self.remedy,
            fits: assessment.verdict(),
            relieves,
            nodes: self.job.nodes,
            ppn: self.job.ppn,
            per_rank: assessment.needs.per_rank,
            per_node: assessment.needs.per_node,
            tightest: assessment.tightest(),
            largest: assessment
                .tightest()
                .map(|_| self.planner.largest(&self.job)),
            outcome: match assessment.fits() {
                false => Margin::StillOver,
                true if assessment.is_near_a_limit() => Margin::NearALimit,
                true => Margin::Clear,
            },
        })
    }
}

fn saves(before: Amounts, after: Amounts) -> bool {
    let is_less = |before: u64, after: u64| (after as f64) < WORTHWHILE * before as f64;
    let pinned = before.pinned_bytes.zip(after.pinned_bytes);
    is_less(before.qp_count, after.qp_count)
        || pinned.is_some_and(|(before, after)| is_less(before.0, after.0))
}

/// A limit that the job would still be over is not eased, however much nearer it comes.
fn eases(cause: Cause, base: &Assessment, assessment: &Assessment) -> bool {
    if assessment.exhausted().any(|still| still == cause) {
        return false;
    }
    let severity = |assessment: &Assessment| {
        assessment
            .findings
            .iter()
            .find(|f| f.cause == cause)
            .map(|f| f.severity)
    };
    let shares = base.share(cause).zip(assessment.share(cause));
    severity(assessment) < severity(base)
        || shares.is_some_and(|(before, after)| after < WORTHWHILE * before)
}

/// With another stack, what traced runs showed of this one no longer holds.
fn on_another_stack<'a>(
    id: StackId,
    title: &str,
    remedy: Remedy,
    job: &Job,
    planner: &Planner,
) -> Variant<'a> {
    let job = Job {
        stack: Some(Stack { id, version: None }),
        settings: Default::default(),
        ..job.clone()
    };
    Variant::new(
        title,
        remedy,
        job,
        &Planner {
            site: planner.site.clone(),
            projection: None,
        },
    )
}

/// The transport that the card is built for, under a stack whose MPI can select it.
fn native<'a>(planner: &Planner<'a>, job: &Job, base: &Assessment) -> Option<Variant<'a>> {
    let native = base
        .evidence
        .driver()?
        .native
        .filter(|native| native.avoids_verbs)?;
    job.stack.filter(|stack| {
        matches!(
            stack.id,
            StackId::Openib | StackId::Ucx | StackId::Libfabric
        )
    })?;

    Some(on_another_stack(
        StackId::Psm,
        native.name,
        native.remedy(),
        job,
        planner,
    ))
}

fn settings<'a>(planner: &Planner<'a>, job: &Job, base: &Assessment) -> Vec<Variant<'a>> {
    let Some(stack) = base.needs.stack else {
        return Vec::new();
    };
    let changes = (stack.id.model().changes)(
        stack.version.unwrap_or(Version::new(0, 0)),
        Settings(&job.settings),
    );
    let suits = |id: Option<StackId>| {
        id.is_none()
            || base
                .evidence
                .driver()
                .is_none_or(|driver| driver.native.is_none())
    };
    let each = changes
        .into_iter()
        .filter(|change| suits(change.stack))
        .map(|change| {
            let remedy = Remedy::user(Action::set(&change.settings), change.cost);
            match change.stack {
                Some(id) => on_another_stack(id, change.title, remedy, job, planner),
                None => Variant::new(
                    change.title,
                    remedy,
                    job.clone().with(&change.settings),
                    planner,
                ),
            }
        });
    each.collect()
}

/// The registration cache, bounded to what the library's own needs leave.
fn bounded_caches<'a>(planner: &Planner<'a>, job: &Job, base: &Assessment) -> Vec<Variant<'a>> {
    let library = Planner {
        site: planner.site.clone(),
        projection: None,
    }
    .assess(&Job {
        buffers: None,
        ..job.clone()
    });
    let Ok(rooms) = library.map(|assessment| assessment.rooms(job)) else {
        return Vec::new();
    };
    let allowances = [
        rooms.regions.map(|room| Allowance::Buffers(room.amount)),
        rooms
            .bytes
            .map(|room| Allowance::BufferBytes(Bytes(room.amount))),
    ];
    let remedies = allowances
        .into_iter()
        .flatten()
        .flat_map(|allowance| stacks::stay_within(&base.evidence, Some(allowance)));
    let each = remedies.map(|remedy| {
        let mut job = job.clone();
        job.settings
            .extend(remedy.action.variables().iter().cloned());
        Variant::new("a smaller cache", remedy, job, planner)
    });
    each.filter(|_| !base.findings.is_empty()).collect()
}

/// The same ranks on more nodes: as many on each as are clear of every limit.
fn fewer_ranks<'a>(planner: &Planner<'a>, job: &Job, base: &Assessment) -> Option<Variant<'a>> {
    let spread = |ppn: u64| Job {
        nodes: job.ranks().div_ceil(ppn),
        ppn,
        ..job.clone()
    };
    let even = (1..job.ppn)
        .rev()
        .filter(|ppn| base.is_near_a_limit() && job.ranks().is_multiple_of(*ppn));
    let job = even.map(spread).find(|job| {
        planner
            .assess(job)
            .is_ok_and(|assessment| !assessment.is_near_a_limit())
    })?;
    let remedy = Remedy::user(
        Action::FewerRanksPerNode {
            ranks: Some(job.ppn),
        },
        format!("takes {}", counted(job.nodes, "node")),
    );
    Some(Variant::new(
        format!("{} a node", counted(job.ppn, "rank")),
        remedy,
        job,
        planner,
    ))
}

/// Driver parameters that give each table that is full, or nearly so, twice what the job needs.
fn larger_tables<'a>(planner: &Planner<'a>, job: &Job, base: &Assessment) -> Option<Variant<'a>> {
    let (driver, mut device): (_, Device) = (base.evidence.driver()?, planner.site.device.clone()?);
    let (mut module, mut parameters) = (None, Vec::new());
    for &Usage { cause, reading } in base
        .limits
        .iter()
        .filter(|limit| base.findings.iter().any(|f| f.cause == limit.cause))
    {
        let wanted = reading.gauge.used?.value.saturating_mul(2);
        let options = match cause.rule().held {
            Held::Shared(object) => {
                (driver.enlarge)(object, wanted, &device).inspect(|_| device.max[object] = None)
            }
            _ if cause == Cause::Mtt => (driver.enlarge_mtt)(wanted, &device),
            _ => None,
        };
        if let Some(options) = options {
            module = Some(options.module);
            parameters.extend(options.parameters);
        }
    }
    let as_text = |(name, value): &(String, u64)| (name.clone(), value.to_string());
    device.parameters.extend(parameters.iter().map(as_text));
    let action = Action::ModuleOptions(ModuleOptions {
        module: module?,
        parameters,
    });
    let remedy = Remedy::admin(action, "in /etc/modprobe.d/; larger tables take more RAM")
        .takes(Takes::DriverReload);
    let site = Evidence {
        device: Some(device),
        ..planner.site.clone()
    };
    Some(Variant::new(
        "larger tables",
        remedy,
        job.clone(),
        &Planner { site, ..*planner },
    ))
}

fn lifted_memlock<'a>(planner: &Planner<'a>, job: &Job, base: &Assessment) -> Option<Variant<'a>> {
    let remedies = &base
        .findings
        .iter()
        .find(|finding| finding.cause == Cause::Memlock)?
        .remedies;
    let mut planner = planner.clone();
    let limit = planner.site.process.memlock.as_mut()?;
    let who = if limit.hard == Some(Cap::Unlimited) {
        Who::User
    } else {
        Who::Admin
    };
    limit.soft = Cap::Unlimited;
    let origin = planner.site.process.memlock_origin.as_ref();
    let of_origin = origin.and_then(|it| memlock::remedies_for(it).into_iter().next());
    let remedy = of_origin.or(remedies.iter().find(|remedy| remedy.who == who).cloned())?;
    Some(Variant::new(
        "no memlock limit",
        remedy,
        job.clone(),
        &planner,
    ))
}
