//! Finds memory that a process registers again after it has released it.

use pintop_core::{evidence::Reuse, units::Bytes};
use rustc_hash::FxHashMap;

use crate::ledger::Region;

/// How many released ranges are remembered.
const MOST_RANGES: usize = 14_000;

#[derive(Default)]
struct Range {
    is_repeated: bool,
    /// How many of its repeated registrations are alive, as on several adapters.
    live: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub regions: u64,
    pub bytes: Bytes,
}

#[derive(Default)]
pub struct Repeats {
    /// By address and length.
    released: FxHashMap<(u64, u64), Range>,
    count: u64,
    ticks: u64,
    /// The ranges that have been registered again, each counted once.
    distinct: Amount,
    /// The repeated registrations that are alive.
    live: Amount,
    /// The most registrations that one range had at once.
    copies: u32,
    /// The most that the process would have held, had it kept every range that came back.
    needed: Amount,
    has_forgotten: bool,
}

impl Repeats {
    /// `held` is all that the process holds, this region included.
    #[inline]
    pub fn registered(
        &mut self,
        address: u64,
        length: u64,
        charge: Bytes,
        ticks: u64,
        held: Amount,
    ) {
        let Some(range) = self.released.get_mut(&(address, length)) else {
            return;
        };
        if !std::mem::replace(&mut range.is_repeated, true) {
            self.distinct.regions += 1;
            self.distinct.bytes += charge;
        }
        range.live += 1;
        self.copies = self.copies.max(range.live);
        self.live.regions += 1;
        self.live.bytes += charge;
        self.count += 1;
        self.ticks = self.ticks.saturating_add(ticks);
        let regions = self.distinct.regions + held.regions.saturating_sub(self.live.regions);
        let bytes = self.distinct.bytes.times(self.copies.into()) + (held.bytes - self.live.bytes);
        self.needed.regions = self.needed.regions.max(regions);
        self.needed.bytes = self.needed.bytes.max(bytes);
    }

    #[inline]
    pub fn released(&mut self, region: &Region, ticks: u64) {
        let key = (region.address.0, region.length.0);
        match self.released.get_mut(&key) {
            Some(range) if range.live > 0 => {
                range.live -= 1;
                self.live.regions -= 1;
                self.live.bytes = self.live.bytes - region.charge;
                self.ticks = self.ticks.saturating_add(ticks);
            }
            Some(_) => {}
            None => self.remember(key),
        }
    }

    /// When the table is full, the ranges that never came back make room, if they are most of it.
    fn remember(&mut self, key: (u64, u64)) {
        if self.released.len() >= MOST_RANGES {
            self.has_forgotten = true;
            if self.distinct.regions as usize > MOST_RANGES / 2 {
                return;
            }
            self.released.retain(|_, range| range.is_repeated);
        }
        self.released.insert(key, Range::default());
    }

    pub fn forget_ranges(&mut self) {
        self.released = FxHashMap::default();
    }

    pub fn reuse(&self, lifetime: f64, seconds_per_tick: f64) -> Option<Reuse> {
        (self.count > 0).then_some(Reuse {
            repeats: self.count,
            buffers: self.distinct.regions,
            seconds: self.ticks as f64 * seconds_per_tick,
            lifetime,
            regions_needed: self.needed.regions,
            bytes_needed: self.needed.bytes,
            is_lower_bound: self.has_forgotten,
        })
    }
}

#[cfg(test)]
mod tests {
    use pintop_core::units::Address;

    use super::*;

    /// Uses `buffers` pages in turn, three times over, beside a pool of two regions.
    fn cycle(buffers: u64) -> Repeats {
        let (mut repeats, page) = (Repeats::default(), Bytes(4096));
        for address in (0..buffers * 3).map(|turn| turn % buffers * 8192) {
            let held = Amount {
                regions: 3,
                bytes: page.times(3),
            };
            repeats.registered(address, page.0, page, 1, held);
            let region = Region {
                device: 1,
                address: Address(address),
                length: page,
                charge: page,
                is_dmabuf: false,
                site: 0,
            };
            repeats.released(&region, 1);
        }
        repeats
    }

    #[test]
    fn the_cache_that_is_needed_holds_every_buffer_that_came_back_and_all_else() {
        let reuse = cycle(16).reuse(1.0, 1.0).unwrap();
        assert_eq!(
            (reuse.repeats, reuse.seconds, reuse.is_lower_bound),
            (32, 64.0, false)
        );
        assert_eq!(
            (reuse.regions_needed, reuse.bytes_needed),
            (18, Bytes::kib(72))
        );
    }

    #[test]
    fn memory_stays_bounded_however_many_buffers_there_are() {
        let repeats = cycle(50_000);
        assert!(repeats.released.len() <= MOST_RANGES && repeats.has_forgotten);
    }
}
