//! The lines that say who holds a resource.

use std::cmp::Reverse;

use super::Held;
use crate::{
    evidence::{Evidence, Holder, Object, Site, by_call_path, call_path},
    figure::Figure,
    finding::Note,
    text::abridged,
    units::percent,
};

const MOST_SITES: usize = 3;
const MOST_HOLDERS: usize = 4;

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

pub fn notes(held: Held, evidence: &Evidence) -> Vec<Note> {
    let weight = |site: &Site| held.weight(site);
    let mut notes = Vec::new();
    let holders = match held {
        Held::Shared(object) => holders(evidence.holders.iter(), object, ""),
        Held::JobsObjects if evidence.holders.len() > 1 => {
            let object = evidence
                .failure
                .as_ref()
                .and_then(|failure| failure.makes.object())
                .unwrap_or_default();
            let ours = evidence.holders.iter().filter(|holder| holder.same_job);
            holders(ours, object, &format!(" {}s", object.short()))
        }
        _ => None,
    };
    notes.extend(holders.map(|text| Note::new("holders", text)));
    let total: f64 = evidence.sites.iter().map(|site| weight(site) as f64).sum();
    let mut sites = by_call_path(evidence.sites.iter().filter(|site| weight(site) > 0));
    sites.sort_by_key(|site| Reverse(weight(site)));
    for site in sites.iter().take(MOST_SITES) {
        let share = weight(site) as f64 / total;
        if share >= 0.05 {
            let text = format!(
                "{:>4}  {}  {}",
                percent(share),
                site,
                call_path(&site.stack)
            );
            notes.push(Note::new("held by", text));
        }
    }
    notes
}

fn holders<'a>(
    holders: impl Iterator<Item = &'a Holder>,
    object: Object,
    unit: &str,
) -> Option<String> {
    let mut held: Vec<(&Holder, Figure)> = holders
        .filter_map(|holder| Some((holder, holder.objects[object]?)))
        .collect();
    held.retain(|(_, figure)| figure.value > 0);
    held.sort_by_key(|(_, figure)| Reverse(figure.value));
    let each = held
        .iter()
        .map(|(holder, figure)| format!("{} holds {figure}{unit}", holder.name()));
    (!held.is_empty()).then(|| abridged(each, MOST_HOLDERS, ", "))
}
