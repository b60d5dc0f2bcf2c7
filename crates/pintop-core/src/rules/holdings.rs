//! The facts that say who holds a resource.

use std::cmp::Reverse;

use super::kinds::Held;
use crate::{
    call_path::{CallPath, by_call_path, call_path},
    evidence::{Evidence, Holder, Object, Site},
    finding::{Fact, HolderCount},
};

const MOST_SITES: usize = 3;
/// A call site that holds less than this share is not worth a line.
const LEAST_SHARE: f64 = 0.05;
/// A call site that holds fewer objects has not shown that it grows.
const LEAST_TO_GROW: u64 = 3;

impl Held {
    /// How much of it a call site holds.
    pub fn weight(self, site: &Site) -> u64 {
        match self {
            Self::PinnedBytes => site.bytes.0,
            Self::Shared(object) if object == site.object => site.count,
            Self::Objects | Self::JobsObjects => site.count,
            Self::Shared(_) | Self::Nothing => 0,
        }
    }
}

pub fn facts(held: Held, evidence: &Evidence) -> Vec<Fact> {
    let mut facts = Vec::new();
    facts.extend(match held {
        Held::Shared(object) => {
            holdings(evidence.holders.iter(), object).map(|all| Fact::Holders(None, all))
        }
        Held::JobsObjects if evidence.holders.len() > 1 => {
            let failed = evidence
                .failure
                .as_ref()
                .and_then(|failure| failure.makes.object());
            let object = failed.unwrap_or_default();
            let ours = evidence.holders.iter().filter(|holder| holder.same_job);
            holdings(ours, object).map(|ours| Fact::Holders(Some(object), ours))
        }
        _ => None,
    });
    let weight = |site: &Site| held.weight(site);
    let total: f64 = evidence.sites.iter().map(|site| weight(site) as f64).sum();
    let grown = grown(held, evidence);
    let has_grown = |site: &Site| {
        let is_its_row =
            |it: &Site| site.count >= it.count && call_path(&it.stack) == call_path(&site.stack);
        grown.as_ref().is_some_and(is_its_row)
    };
    let mut sites = by_call_path(evidence.sites.iter().filter(|site| weight(site) > 0));
    sites.retain(|site| weight(site) as f64 / total >= LEAST_SHARE);
    sites.sort_by_cached_key(|site| Reverse((has_grown(site), weight(site))));
    let sites = sites.into_iter().take(MOST_SITES);
    facts.extend(sites.map(|site| Fact::HeldBy(weight(&site) as f64 / total, site)));
    facts
}

/// The call site that has piled up the most since MPI started, without the pools that a library
/// grew under it. `None` if it holds too little to matter.
pub fn grown(held: Held, evidence: &Evidence) -> Option<Site> {
    let sum = |sites: &mut dyn Iterator<Item = &Site>| -> f64 {
        sites.map(|site| held.weight(site) as f64).sum()
    };
    let is_the_programs = |site: &&Site| {
        !CallPath::of(&site.stack).is_start_up() && !CallPath::is_for_a_pool(&site.stack)
    };
    let of_program = || evidence.sites.iter().filter(is_the_programs);
    // One call may register its buffer with every adapter.
    let least = LEAST_TO_GROW * evidence.active_adapters().unwrap_or(1).max(1);
    let piles = of_program().filter(|site| site.count >= least && !site.stack.is_empty());
    let top = piles.clone().max_by_key(|site| held.weight(site))?;
    let alike = piles.filter(|site| site.size == top.size);
    let largest = (by_call_path(alike).into_iter()).max_by_key(|site| held.weight(site))?;
    let weight = held.weight(&largest) as f64;
    let matters = weight > sum(&mut of_program()) / 3.0
        && weight >= sum(&mut evidence.sites.iter()) * LEAST_SHARE;
    matters.then_some(largest)
}

/// The largest first; `None` if nobody holds any.
fn holdings<'a>(
    holders: impl Iterator<Item = &'a Holder>,
    object: Object,
) -> Option<Vec<HolderCount>> {
    let holding = |holder: &Holder| {
        let objects = holder.objects[object].filter(|objects| objects.value > 0)?;
        Some(HolderCount {
            holder: holder.clone(),
            objects,
        })
    };
    let mut holdings: Vec<HolderCount> = holders.filter_map(holding).collect();
    holdings.sort_by_key(|holding| Reverse(holding.objects.value));
    (!holdings.is_empty()).then_some(holdings)
}
