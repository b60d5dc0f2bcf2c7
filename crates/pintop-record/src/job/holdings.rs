//! Call sites and region sizes, summed over a job's processes.

use std::collections::BTreeMap;

use pintop_core::{
    evidence::{Frame, Object, Site},
    units::Bytes,
};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::Summary;
use crate::record::{Overlap, ProcessRecord, SiteHistory, SizeClass};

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
    pub only_grew: bool,
}

#[derive(Default)]
pub(super) struct Holdings {
    pub sites: Vec<SharedSite>,
    by_stack: [FxHashMap<Vec<Frame>, usize>; Object::ALL.len()],
    sizes: BTreeMap<Bytes, u64>,
    overlap: Option<Overlap>,
}

impl Holdings {
    /// Returns the place in `sites` of each of the process's own.
    pub fn add(&mut self, process: &ProcessRecord) -> Vec<usize> {
        for class in &process.sizes {
            let count = self.sizes.entry(class.up_to).or_default();
            *count = count.saturating_add(class.peak_count);
        }
        if let Some(Overlap { charged, unique }) = process.overlap {
            let sum = self.overlap.get_or_insert(Overlap {
                charged: Bytes(0),
                unique: Bytes(0),
            });
            (sum.charged, sum.unique) = (sum.charged + charged, sum.unique + unique);
        }
        process
            .sites
            .iter()
            .map(|history| self.add_site(history))
            .collect()
    }

    fn add_site(&mut self, history: &SiteHistory) -> usize {
        let peak = &history.peak;
        let known = &mut self.by_stack[peak.object as usize];
        let place = known.get(&peak.stack).copied().unwrap_or_else(|| {
            let stack = if self.sites.len() < MOST_SITES {
                peak.stack.clone()
            } else {
                Vec::new()
            };
            *known.entry(stack).or_insert_with_key(|stack| {
                let site = Site {
                    stack: stack.clone(),
                    count: 0,
                    bytes: Bytes(0),
                    ..*peak
                };
                self.sites.push(SharedSite {
                    site,
                    processes: 0,
                    made: 0,
                    only_grew: false,
                });
                self.sites.len() - 1
            })
        });
        let shared = &mut self.sites[place];
        shared.site.count = shared.site.count.saturating_add(peak.count);
        shared.site.bytes += peak.bytes;
        shared.site.size = shared.site.size.filter(|size| Some(*size) == peak.size);
        shared.processes += 1;
        shared.made = shared.made.saturating_add(history.made);
        shared.only_grew |= history.only_grew;
        place
    }

    pub fn finish(self, summary: &mut Summary) {
        let mut sites = self.sites;
        sites.sort_by(|a, b| {
            (b.site.bytes, b.site.count, &a.site.stack).cmp(&(
                a.site.bytes,
                a.site.count,
                &b.site.stack,
            ))
        });
        let mut shown = BTreeMap::<Object, usize>::new();
        sites.retain(|shared| {
            *shown
                .entry(shared.site.object)
                .and_modify(|count| *count += 1)
                .or_default()
                < SITES_SHOWN
        });
        summary.sites = sites;
        summary.sizes = self
            .sizes
            .into_iter()
            .map(|(up_to, peak_count)| SizeClass { up_to, peak_count })
            .collect();
        summary.overlap = self.overlap;
    }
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
            holdings.add_site(&SiteHistory {
                peak: Site {
                    stack,
                    count: 1,
                    ..Site::default()
                },
                ..SiteHistory::default()
            });
        }
        let (first, rest) = (&holdings.sites[0].site, &holdings.sites[MOST_SITES].site);
        assert_eq!((first.count, rest.count, rest.stack.len()), (2, 2, 0));
    }
}
