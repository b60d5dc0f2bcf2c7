//! The facts that say who holds a resource.

use std::cmp::Reverse;

use super::kinds::Held;
use crate::{
    call_path::by_call_path,
    evidence::{Evidence, Holder, Object, Site},
    finding::{Fact, HolderCount},
};

const MOST_SITES: usize = 3;
/// A call site that holds less than this share is not worth a line.
const LEAST_SHARE: f64 = 0.05;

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
    let mut sites = by_call_path(evidence.sites.iter().filter(|site| weight(site) > 0));
    sites.sort_by_key(|site| Reverse(weight(site)));
    for site in sites.into_iter().take(MOST_SITES) {
        let share = weight(&site) as f64 / total;
        if share >= LEAST_SHARE {
            facts.push(Fact::HeldBy(share, site));
        }
    }
    facts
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
