//! The settings that keep a rank within its share of a limit. The library's own needs come first,
//! and its registration cache gets what they leave, at what each cached buffer really costs.

use super::{
    advice::labelled,
    library::{ABOVE_THE_BOUND, Budget, CacheBound, TIGHT_CACHE},
    needs::needs,
};
use crate::{
    evidence::{Evidence, Object, Site},
    model::{Change, Job, Needs, Pattern, Settings},
    remedy::{Action, Remedy},
    stack_id::Stack,
    units::Bytes,
    version::Version,
};

/// One rank's share of a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// Bytes charged to memlock, over all adapters.
    Pinned(Bytes),
    /// Bytes registered with one adapter.
    Registered(Bytes),
    /// Entries of one adapter's MR table.
    Regions(u64),
    /// What an rdma cgroup counts on one adapter.
    Objects(u64),
    /// The program's own buffers, whatever they cost.
    Buffers(u64),
    /// The same in bytes.
    BufferBytes(Bytes),
}

/// Stands in for a library's own buffers where its model has no formula for them.
const USUAL_POOLS: Bytes = Bytes::mib(64);

/// The mildest settings under which the process's library keeps within the allowance; `None` if no
/// setting that pintop can compute is enough, or those in force already are.
pub fn settings_within(evidence: &Evidence, allowance: Allowance) -> Option<Remedy> {
    let stack = *evidence.process.stacks.first()?;
    let remedy = mildest(stack, evidence, allowance)?.remedy(stack, evidence)?;
    Some(labelled(stack, remedy))
}

/// The same, and what to do in versions that cannot bound their cache. Without an allowance, the
/// advice has no figure.
pub fn stay_within(evidence: &Evidence, allowance: Option<Allowance>) -> Vec<Remedy> {
    let Some(&stack) = evidence.process.stacks.first() else {
        return Vec::new();
    };
    let library = stack.id.library();
    let remedies = match allowance.map(|allowance| mildest(stack, evidence, allowance)) {
        None => (library.without_cache_bound)(stack.version, None, evidence),
        Some(None) => Vec::new(),
        Some(Some(saving)) => {
            let unbounded = saving.caches.iter().filter(|cache| {
                saving.change.is_none()
                    && cache.is_too_large
                    && cache.setting(stack, evidence).is_none()
            });
            let others = unbounded.flat_map(|cache| {
                (library.without_cache_bound)(cache.version, Some(cache.budget), evidence)
            });
            saving
                .remedy(stack, evidence)
                .into_iter()
                .chain(others)
                .collect()
        }
    };
    remedies
        .into_iter()
        .map(|remedy| labelled(stack, remedy))
        .collect()
}

/// Whether the library's own needs leave its cache no room, whatever is set.
pub fn is_too_small(evidence: &Evidence, allowance: Allowance) -> bool {
    let stack = evidence.process.stacks.first();
    stack.is_some_and(|stack| mildest(*stack, evidence, allowance).is_none())
}

/// Whether the settings in force keep the library and its cache within the allowance, and the process
/// has so far kept to them. A bound evicts no region that the program still uses, or has leaked.
pub fn is_bounded_within(evidence: &Evidence, allowance: Allowance) -> Option<bool> {
    let (process, stack) = (&evidence.process, *evidence.process.stacks.first()?);
    let saving = mildest(stack, evidence, allowance)?;
    let own = own_needs(&running_job(stack, evidence), stack.version, evidence)?;
    let (cost, regions, bytes) = (
        own.buffer_cost,
        process.objects[Object::Mr]?,
        process.traced?,
    );
    let most_regions = own.cache.regions.map(|bound| {
        let cached =
            (bound.saturating_add(ABOVE_THE_BOUND)).saturating_mul(cost.keys() * cost.adapters);
        cached.saturating_add(own.per_rank.mr_count)
    });
    let pools = own.per_rank.pinned_bytes.unwrap_or(USUAL_POOLS);
    let most_bytes = own
        .cache
        .bytes
        .map(|bound| bound.times(cost.charges()) + pools);
    Some(
        saving.change.is_none()
            && !saving.caches.iter().any(|it| it.is_too_large)
            && most_regions.is_none_or(|most| regions.value <= most)
            && most_bytes.is_none_or(|most| bytes.value <= most),
    )
}

/// The job's own settings that bound its library's cache.
pub struct BoundInForce {
    /// `NAME=VALUE NAME=VALUE`
    pub settings: String,
    /// The call site holds more regions than they allow.
    pub is_outgrown: bool,
}

pub fn bound_in_force(evidence: &Evidence, site: &Site) -> Option<BoundInForce> {
    let stack = *evidence.process.stacks.first()?;
    // Each version reads other variables.
    let version = Some(stack.version?);
    let job = running_job(stack, evidence);
    let own = own_needs(&job, version, evidence)?;
    let bounds = job.settings.iter().filter(|(name, _)| {
        let mut without = job.clone();
        without.settings.remove(*name);
        own_needs(&without, version, evidence).is_some_and(|it| it.cache != own.cache)
    });
    let bounds: Vec<String> = bounds.map(|(name, it)| format!("{name}={it}")).collect();

    let (cost, pools) = (own.buffer_cost, own.pools_in_cache);
    let with_pools = site.bytes + pools.pinned_bytes.unwrap_or_default().times(cost.charges());
    let cached = with_pools.min(evidence.process.traced?.value);
    let one_buffer = Bytes(site.bytes.0 / site.count.max(1));
    let by_size = |most: Bytes| cached > (most + one_buffer).times(cost.charges());
    // With DEVX, a region's pages are an object beside its key.
    let each = 2 * cost.keys() * cost.adapters;
    let by_count = |most: u64| site.count / each.max(1) > most.saturating_add(ABOVE_THE_BOUND);
    (!bounds.is_empty()).then(|| BoundInForce {
        settings: bounds.join(" "),
        is_outgrown: own.cache.bytes.is_some_and(by_size)
            || own.cache.regions.is_some_and(by_count),
    })
}

/// Says so, if that is the case.
pub fn no_setting_helps(evidence: &Evidence, allowance: Allowance) -> Option<String> {
    let stack = evidence.process.stacks.first()?;
    is_too_small(evidence, allowance).then(|| {
        format!("no setting of {stack} that pintop knows is enough; the limit has to be raised")
    })
}

/// How many of an object the job's ranks need on one adapter under a remedy, however few peers each
/// talks to. `None` if the library has no model for that.
pub fn least_with(remedy: &Remedy, object: Object, evidence: &Evidence) -> Option<u64> {
    let stack = *evidence.process.stacks.first()?;
    let mut job = running_job(stack, evidence).with(stack.id.model().at_its_least);
    job.pattern = Pattern::Collectives;
    job.settings.extend(evidence.process.settings.clone());
    job.settings
        .extend(remedy.action.variables().iter().cloned());
    let needs = needs(&job, evidence).ok()?;
    Some(needs.per_adapter.objects(object))
}

/// A way to stay within an allowance.
struct Saving {
    /// What it takes to make the library's own needs fit.
    change: Option<Change>,
    /// One for each version that the process may be running.
    caches: Vec<CacheBudget>,
}

struct CacheBudget {
    version: Option<Version>,
    budget: Budget,
    /// Whether the bound in force, if there is one, is above the budget.
    is_too_large: bool,
    /// Whether the library's own needs leave a quarter of the allowance. Pools grow under load.
    is_roomy: bool,
}

impl CacheBudget {
    fn setting(&self, stack: Stack, evidence: &Evidence) -> Option<CacheBound> {
        (stack.id.library().cache_bound)(self.version?, self.budget, evidence)
    }
}

impl Saving {
    fn remedy(&self, stack: Stack, evidence: &Evidence) -> Option<Remedy> {
        let too_large = self.caches.iter().filter(|cache| cache.is_too_large);
        let bounds: Vec<CacheBound> = too_large
            .filter_map(|cache| cache.setting(stack, evidence))
            .collect();
        let (mut variables, mut costs) = (Vec::new(), Vec::new());
        if let Some(change) = &self.change {
            variables.extend_from_slice(Action::set(&change.settings).variables());
            costs.push(change.cost);
        }
        costs.extend((bounds.len() > 1).then_some("each version reads one of the two bounds"));
        costs.extend((!bounds.is_empty()).then_some(TIGHT_CACHE));
        variables.extend(
            bounds
                .into_iter()
                .map(|bound| (bound.name.into(), bound.value)),
        );
        (!variables.is_empty()).then(|| Remedy::user(Action::export(variables), costs.join("; ")))
    }
}

fn mildest(stack: Stack, evidence: &Evidence, allowance: Allowance) -> Option<Saving> {
    let model = stack.id.model();
    let versions: Vec<Option<Version>> = match (stack.version, stack.id.library().usual_versions) {
        (None, usual @ [_, ..]) => usual.iter().copied().map(Some).collect(),
        (version, _) => vec![version],
    };
    let job = running_job(stack, evidence);
    // The call that failed must fit next time, unless it was for a pool that a change makes smaller.
    let request = evidence
        .failure
        .as_ref()
        .and_then(|failure| failure.request.length)
        .unwrap_or_default();
    let mut own = versions
        .iter()
        .filter_map(|&version| own_needs(&job, version, evidence));
    let is_for_a_pool = own.any(|own| own.has_a_region_of(request));

    let version = stack.version.or(model.newest).unwrap_or(Version::new(0, 0));
    let changes = (model.changes)(version, Settings(&job.settings));
    let costs = |job: &Job| {
        let each = versions.iter().map(|&it| own_needs(job, it, evidence));
        let each = each.map(|own| own.map(|own| (room(allowance, &own), own.buffer_cost)));
        each.collect::<Vec<_>>()
    };
    let has_effect = |change: &Change| costs(&job.clone().with(&change.settings)) != costs(&job);
    let changes = changes
        .into_iter()
        .filter(|change| change.stack.is_none() && has_effect(change))
        .map(Some);
    let savings = [None]
        .into_iter()
        .chain(changes)
        .filter_map(|change: Option<Change>| {
            let job = job
                .clone()
                .with(change.as_ref().map_or("", |change| &change.settings));
            let caches = versions.iter().map(|&version| {
                // A job that the model refuses as it is may still have a cache to bound.
                let unchanged = || {
                    change.is_none().then(|| {
                        own_needs(
                            &Job {
                                stack: None,
                                ..job.clone()
                            },
                            None,
                            evidence,
                        )
                    })
                };
                let own = own_needs(&job, version, evidence).or_else(|| unchanged().flatten())?;
                let is_gone = is_for_a_pool && change.is_some();
                cache_budget(
                    version,
                    &own,
                    allowance,
                    if is_gone { Bytes(0) } else { request },
                )
            });
            let caches: Vec<CacheBudget> = caches.collect::<Option<_>>()?;
            let has_failed_so = evidence.failure.is_some()
                && change.is_none()
                && !caches.iter().any(|it| it.is_too_large);
            (!has_failed_so).then_some(Saving { change, caches })
        });
    // The first that is roomy, or else the first.
    savings.min_by_key(|saving| !saving.caches.iter().all(|cache| cache.is_roomy))
}

/// The job as far as the evidence shows it. Its pattern is unknown, so a light one stands in, and
/// a budget's margin is for what a heavier one adds.
fn running_job(stack: Stack, evidence: &Evidence) -> Job {
    let ppn = evidence
        .job
        .ppn
        .unwrap_or_default()
        .max(evidence.local_ranks());
    let nodes = evidence
        .job
        .nodes
        .or(evidence.job.ranks.map(|ranks| ranks.div_ceil(ppn)));
    let ports = evidence.device.iter().flat_map(|device| &device.ports);
    let mut job = Job {
        settings: evidence.process.settings.clone(),
        adapters: evidence.active_adapters().unwrap_or(1).max(1),
        ports: ports.filter(|port| port.is_active()).count().max(1) as u64,
        ..Job::new(stack, nodes.unwrap_or(2).max(1), ppn, Pattern::Collectives)
    };
    let modelled = needs(&job, evidence).map_or(0, |needs| needs.per_rank.qp_count);
    if let Some(measured) = evidence.process.objects[Object::Qp].filter(|qps| qps.value > modelled)
    {
        job.pattern = Pattern::Neighbours(measured.value);
    }
    job
}

fn own_needs(job: &Job, version: Option<Version>, evidence: &Evidence) -> Option<Needs> {
    let stack = job.stack.map(|stack| Stack { version, ..stack });
    needs(
        &Job {
            stack,
            ..job.clone()
        },
        evidence,
    )
    .ok()
}

/// What the library's own needs leave of the allowance, in its unit.
fn room(allowance: Allowance, own: &Needs) -> u64 {
    let on_adapter = own.per_rank_and_adapter();
    let pinned =
        |bytes: Option<Bytes>| bytes.filter(|_| own.stack.is_some()).unwrap_or(USUAL_POOLS);
    match allowance {
        Allowance::Pinned(most) => (most - pinned(own.per_rank.pinned_bytes)).0,
        Allowance::Registered(most) => (most - pinned(on_adapter.pinned_bytes)).0,
        Allowance::Regions(most) => most.saturating_sub(on_adapter.mr_count),
        Allowance::Objects(most) => most.saturating_sub(on_adapter.cgroup_objects()),
        Allowance::Buffers(most) | Allowance::BufferBytes(Bytes(most)) => most,
    }
}

/// `None` if there is no room for the buffers that are in use at any one time.
fn cache_budget(
    version: Option<Version>,
    own: &Needs,
    allowance: Allowance,
    request: Bytes,
) -> Option<CacheBudget> {
    let (room, cost, pools) = (room(allowance, own), own.buffer_cost, own.pools_in_cache);
    let by_count = |each: u64| {
        let buffers = room / each;
        (buffers >= ABOVE_THE_BOUND).then(|| Budget::regions(buffers, pools.mr_count))
    };
    let by_size = |charges: u64| {
        let bytes = Bytes(room / charges);
        (bytes >= request.max(Bytes::mib(1)))
            .then(|| Budget::bytes(bytes, pools.pinned_bytes.unwrap_or_default()))
    };
    let budget = match allowance {
        Allowance::Pinned(_) => by_size(cost.charges()),
        Allowance::Registered(_) => by_size(cost.registrations),
        Allowance::BufferBytes(_) => by_size(1),
        Allowance::Regions(_) | Allowance::Objects(_) => by_count(cost.keys()),
        Allowance::Buffers(_) => by_count(1),
    }?;
    let is_too_large = match budget {
        _ if own.cache.regions == Some(0) => false,
        Budget::Regions(most) => own.cache.regions.is_none_or(|now| now > most),
        Budget::Bytes(most) => own.cache.bytes.is_none_or(|now| now > most),
    };
    let is_roomy = !matches!(allowance, Allowance::Pinned(most) if room < most.0 / 4);
    Some(CacheBudget {
        version,
        budget,
        is_too_large,
        is_roomy,
    })
}
