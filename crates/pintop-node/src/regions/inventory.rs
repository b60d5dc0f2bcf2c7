//! A process's regions, and their sums by group, so that half a million read as easily as five.

use std::{cmp::Reverse, hash::Hash, ops::Range};

use pintop_core::{
    call_path::call_path,
    evidence::{Frame, MemoryKind},
    figure::Figure,
    units::{Bytes, Pid},
};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    access::Obstacle,
    check::CrossCheck,
    region::{Kind, Region},
};

/// Where the MRs came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RegionSource {
    /// The table of the `pintop run` that the process is under.
    Trace,
    /// libibverbs' records in the process's memory.
    Memory,
    /// The kernel, asked while the process was held.
    Pause,
    /// Netlink, which has lengths and no addresses.
    Netlink,
    /// The process has no RDMA device open.
    None,
}

#[derive(Clone, Debug)]
pub struct Inventory {
    pub pid: Pid,
    pub command: String,
    pub rank: Option<u32>,
    pub page: Bytes,
    pub pinned: Bytes,
    pub locked: Bytes,
    pub resident: Bytes,
    /// The kernel's count of its MRs.
    pub mr_count: Option<Figure>,
    pub source: RegionSource,
    /// In order of address.
    pub regions: Vec<Region>,
    pub sites: Vec<Vec<Frame>>,
    /// Where addresses are unknown: the ranges that fork protection has marked.
    pub fork_protected: Vec<Range<u64>>,
    pub check: CrossCheck,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegionTotals {
    pub count: u64,
    pub charged: Bytes,
    /// With each page counted once; `None` without addresses.
    pub unique: Option<Bytes>,
    pub shortest: Bytes,
    pub longest: Bytes,
    /// Where the pages counted so far end.
    reached: u64,
}

impl RegionTotals {
    /// Regions must come in order of address.
    fn add(&mut self, region: &Region, page: Bytes) {
        self.shortest = if self.count == 0 {
            region.length
        } else {
            self.shortest.min(region.length)
        };
        self.longest = self.longest.max(region.length);
        self.count += 1;
        self.charged += region.charged;
        if region.charged == Bytes(0) {
            self.unique.get_or_insert_default();
        } else if let Some(address) = region.address {
            let start = address.0 - address.0 % page.0;
            let end = start.saturating_add(region.charged.0);
            *self.unique.get_or_insert_default() += Bytes(end) - Bytes(start.max(self.reached));
            self.reached = self.reached.max(end);
        }
    }
}

/// What a group of regions is, and what it lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Category<'a> {
    pub kind: Kind,
    pub is_dmabuf: bool,
    pub mapping: Option<MemoryKind>,
    pub path: Option<&'a str>,
}

impl<'a> From<&'a Region> for Category<'a> {
    fn from(region: &'a Region) -> Self {
        Self {
            kind: region.kind,
            is_dmabuf: region.dmabuf_offset.is_some(),
            mapping: region.mapping,
            path: region.path.as_deref(),
        }
    }
}

impl Inventory {
    /// What is charged to VmPin: regions and io_uring's buffers.
    pub fn pinned_total(&self) -> RegionTotals {
        self.group(|region| (region.kind != Kind::Mlock).then_some(()))
            .pop()
            .unwrap_or_default()
            .1
    }

    pub fn count(&self, kind: Kind) -> u64 {
        self.regions
            .iter()
            .filter(|region| region.kind == kind)
            .count() as u64
    }

    pub fn by_mapping(&self) -> Vec<(Category<'_>, RegionTotals)> {
        self.group(|region| Some(Category::from(region)))
    }

    /// By the power of two that their lengths round up to, from a page on; smallest first.
    pub fn by_size(&self) -> Vec<RegionTotals> {
        let class = |region: &Region| {
            (region.kind != Kind::Mlock)
                .then(|| region.length.max(self.page).0.checked_next_power_of_two())
        };
        let mut tallies: Vec<RegionTotals> = self
            .group(class)
            .into_iter()
            .map(|(_, tally)| tally)
            .collect();
        tallies.sort_by_key(|tally| tally.shortest);
        tallies
    }

    pub fn by_device(&self) -> Vec<(&str, RegionTotals)> {
        self.group(|region| region.device.as_deref())
    }

    /// By call path, which stacks that differ only inside a library have in common.
    pub fn by_site(&self) -> Vec<(String, RegionTotals)> {
        let paths: Vec<String> = self.sites.iter().map(|stack| call_path(stack)).collect();
        let groups = self.group(|region| paths.get(region.site?));
        groups
            .into_iter()
            .map(|(path, tally)| (path.clone(), tally))
            .collect()
    }

    /// The largest charge first.
    fn group<'a, K: Copy + Hash + Ord>(
        &'a self,
        key: impl Fn(&'a Region) -> Option<K>,
    ) -> Vec<(K, RegionTotals)> {
        let mut groups: FxHashMap<K, RegionTotals> = FxHashMap::default();
        for region in &self.regions {
            if let Some(key) = key(region) {
                groups.entry(key).or_default().add(region, self.page);
            }
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable_by_key(|(key, tally)| (Reverse(tally.charged), *key));
        groups
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use pintop_core::units::Address;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn unique_bytes_count_each_page_once(mut ranges in prop::collection::vec((0..2000u64, 1..300u64), 1..40)) {
            let (page, mut tally) = (Bytes(64), RegionTotals::default());
            ranges.sort();
            for &(address, length) in &ranges {
                let (address, length) = (Address(address), Bytes(length));
                tally.add(&Region::new(Kind::Mr, Some(address), length, length.charge(address, page)), page);
            }
            let pages: BTreeSet<u64> = ranges.iter().flat_map(|(start, length)| start / 64..=(start + length - 1) / 64).collect();
            prop_assert_eq!(tally.unique, Some(page.times(pages.len() as u64)));
        }
    }
}
