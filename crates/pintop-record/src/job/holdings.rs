//! Call sites and region sizes, summed over a job's processes.

use std::{collections::BTreeMap, hash::Hasher};

use pintop_core::{
    evidence::{Frame, Object, Site},
    units::Bytes,
};
use rustc_hash::{FxHashMap, FxHasher};
use schemars::JsonSchema;
use serde::Serialize;

use crate::rank::{Overlap, ProcessRecord, SiteHistory, SizeClass};

/// Further stacks are counted with those that were dropped.
const MOST_SITES: usize = 4096;
/// Of each kind of object.
const SITES_SHOWN: usize = 40;

/// A call site over all processes: the sums of their peaks.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SharedSite {
    #[serde(flatten)]
    pub site: Site,
    pub processes: u64,
    pub made: u64,
    /// What the kernel took to register and deregister its regions.
    pub seconds: f64,
    pub only_grew: bool,
}

#[derive(Default)]
pub(super) struct Holdings {
    sites: Vec<SharedSite>,
    /// Places in `sites`, by `fingerprint`.
    places: FxHashMap<u64, Vec<usize>>,
    sizes: BTreeMap<Bytes, u64>,
    pub overlap: Option<Overlap>,
}

impl Holdings {
    /// Returns the place in `sites()` of each of the process's own.
    pub fn add(&mut self, process: &ProcessRecord) -> Vec<usize> {
        for class in &process.sizes {
            self.add_size(class.up_to, class.peak_count);
        }
        self.add_overlap(process.overlap);
        let add = |history: &SiteHistory| {
            let counts = Counts {
                processes: 1,
                made: history.made,
                seconds: history.seconds,
                only_grew: history.only_grew,
            };
            self.add_site(&history.peak, counts)
        };
        process.sites.iter().map(add).collect()
    }

    /// Returns the new place of each of the other's sites.
    pub fn merge(&mut self, other: Self) -> Vec<usize> {
        for (up_to, count) in other.sizes {
            self.add_size(up_to, count);
        }
        self.add_overlap(other.overlap);
        let add = |shared: &SharedSite| {
            let counts = Counts {
                processes: shared.processes,
                made: shared.made,
                seconds: shared.seconds,
                only_grew: shared.only_grew,
            };
            self.add_site(&shared.site, counts)
        };
        other.sites.iter().map(add).collect()
    }

    fn add_size(&mut self, up_to: Bytes, count: u64) {
        let sum = self.sizes.entry(up_to).or_default();
        *sum = sum.saturating_add(count);
    }

    fn add_overlap(&mut self, overlap: Option<Overlap>) {
        self.overlap = self
            .overlap
            .into_iter()
            .chain(overlap)
            .reduce(|a, b| Overlap {
                charged: a.charged + b.charged,
                unique: a.unique + b.unique,
            });
    }

    fn add_site(&mut self, peak: &Site, counts: Counts) -> usize {
        let place = self.place_of(peak, &peak.stack).unwrap_or_else(|| {
            let stack = match self.sites.len() < MOST_SITES {
                true => &peak.stack[..],
                false => &[],
            };
            (self.place_of(peak, stack)).unwrap_or_else(|| self.insert(peak, stack))
        });
        let shared = &mut self.sites[place];
        shared.site.count = shared.site.count.saturating_add(peak.count);
        shared.site.bytes += peak.bytes;
        shared.site.size = shared.site.size.filter(|size| Some(*size) == peak.size);
        shared.processes += counts.processes;
        shared.made = shared.made.saturating_add(counts.made);
        shared.seconds += counts.seconds;
        shared.only_grew |= counts.only_grew;
        place
    }

    fn place_of(&self, like: &Site, stack: &[Frame]) -> Option<usize> {
        let mut places = self.places.get(&fingerprint(stack))?.iter().copied();
        places.find(|place| {
            let known = &self.sites[*place].site;
            known.object == like.object && known.stack == stack
        })
    }

    fn insert(&mut self, like: &Site, stack: &[Frame]) -> usize {
        let place = self.sites.len();
        self.places
            .entry(fingerprint(stack))
            .or_default()
            .push(place);
        let site = Site {
            stack: stack.to_vec(),
            count: 0,
            bytes: Bytes(0),
            ..*like
        };
        self.sites.push(SharedSite {
            site,
            processes: 0,
            made: 0,
            seconds: 0.0,
            only_grew: false,
        });
        place
    }

    pub fn sites(&self) -> &[SharedSite] {
        &self.sites
    }

    pub fn sizes(&self) -> Vec<SizeClass> {
        let class = |(&up_to, &peak_count)| SizeClass { up_to, peak_count };
        self.sizes.iter().map(class).collect()
    }

    /// The largest first.
    pub fn largest_sites(self) -> Vec<SharedSite> {
        let mut sites = self.sites;
        sites.sort_by(|SharedSite { site: a, .. }, SharedSite { site: b, .. }| {
            let by_size = (b.bytes, b.count).cmp(&(a.bytes, a.count));
            by_size.then_with(|| a.stack.cmp(&b.stack))
        });
        // A site that registers all the time may hold little at any moment.
        let slowest = sites.iter().map(|it| it.seconds).fold(0.0, f64::max);
        let mut shown = BTreeMap::<Object, usize>::new();
        sites.retain(|shared| {
            let count = shown.entry(shared.site.object).or_default();
            *count += 1;
            *count <= SITES_SHOWN || slowest > 0.0 && shared.seconds == slowest
        });
        sites
    }
}

/// Hashing the frames' names as well took a tenth of the time of `report`.
fn fingerprint(stack: &[Frame]) -> u64 {
    let mut hasher = FxHasher::default();
    stack
        .iter()
        .for_each(|frame| hasher.write_u64(frame.offset.0));
    hasher.finish()
}

/// What is summed of a site beside its peak.
#[derive(Default)]
struct Counts {
    processes: u64,
    made: u64,
    seconds: f64,
    only_grew: bool,
}

#[cfg(test)]
mod tests {
    use pintop_core::units::Address;

    use super::*;

    #[test]
    fn a_known_stack_keeps_its_count_when_there_is_no_room_for_more() {
        let mut holdings = Holdings::default();
        for offset in (0..MOST_SITES as u64 + 2).chain([0]) {
            let stack = vec![Frame {
                offset: Address(offset),
                ..Frame::default()
            }];
            let peak = Site {
                stack,
                count: 1,
                ..Site::default()
            };
            holdings.add_site(&peak, Counts::default());
        }
        let (first, rest) = (&holdings.sites[0].site, &holdings.sites[MOST_SITES].site);
        assert_eq!((first.count, rest.count, rest.stack.len()), (2, 2, 0));
    }
}
