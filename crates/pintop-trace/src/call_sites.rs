//! What each call stack of one process holds.

use std::cmp::Reverse;

use pintop_core::{
    evidence::{Activity, Frame, MemoryKind, Object, Site},
    stacks::is_plumbing,
    units::{Address, Bytes},
};
use pintop_frames::python::{Samples, with_python};
use pintop_record::SiteHistory;
use rustc_hash::FxHashMap;

/// Further stacks are counted with those that were dropped.
const MOST_SITES: usize = 1024;

pub struct CallSite {
    object: Object,
    pub stack: Vec<Frame>,
    /// How many of those frames are inside the communication and system libraries.
    plumbing: usize,
    pub python: Samples,
    count: u64,
    bytes: Bytes,
    peak_count: u64,
    peak_bytes: Bytes,
    made: u64,
    /// The least and the greatest length.
    lengths: (u64, u64),
    /// When it first and last made something, in seconds.
    active: (f64, f64),
    has_reused: bool,
    /// The time that its registrations and their release took, on the processor's counter.
    pub ticks: u64,
    pub last_address: Option<Address>,
    pub memory: Option<MemoryKind>,
}

struct Split<'a> {
    top: Vec<&'a CallSite>,
    rest: Vec<&'a CallSite>,
}

#[derive(Default)]
pub struct CallSites {
    pub all: Vec<CallSite>,
    by_addresses: [FxHashMap<Box<[u64]>, u16>; Object::ALL.len()],
}

impl CallSites {
    /// No addresses stand for a stack that was dropped.
    pub fn find(
        &mut self,
        object: Object,
        addresses: &[u64],
        frames: impl FnOnce() -> Vec<Frame>,
    ) -> u16 {
        let known = &mut self.by_addresses[object as usize];
        if let Some(index) = known.get(addresses) {
            return *index;
        }
        let addresses = if self.all.len() < MOST_SITES {
            addresses
        } else {
            &[]
        };
        *known.entry(addresses.into()).or_insert_with(|| {
            let stack = match addresses.is_empty() {
                true => Vec::new(),
                false => frames(),
            };
            let is_inside = |frame: &&Frame| is_plumbing(&frame.module, None);
            self.all.push(CallSite {
                object,
                plumbing: stack.iter().take_while(is_inside).count(),
                stack,
                python: Samples::default(),
                count: 0,
                bytes: Bytes(0),
                peak_count: 0,
                peak_bytes: Bytes(0),
                made: 0,
                lengths: (u64::MAX, 0),
                active: (f64::MAX, 0.0),
                has_reused: false,
                ticks: 0,
                last_address: None,
                memory: None,
            });
            (self.all.len() - 1) as u16
        })
    }

    #[inline]
    pub fn add(
        &mut self,
        index: u16,
        address: Option<Address>,
        length: Bytes,
        charge: Bytes,
        now: f64,
    ) {
        let site = &mut self.all[usize::from(index)];
        site.has_reused |= site.count < site.made;
        site.count += 1;
        site.made += 1;
        site.bytes += charge;
        site.peak_count = site.peak_count.max(site.count);
        site.peak_bytes = site.peak_bytes.max(site.bytes);
        site.lengths = (site.lengths.0.min(length.0), site.lengths.1.max(length.0));
        site.active = (site.active.0.min(now), now);
        site.last_address = address;
    }

    pub fn remove(&mut self, index: u16, charge: Bytes) {
        let site = &mut self.all[usize::from(index)];
        site.count -= 1;
        site.bytes = site.bytes - charge;
    }

    /// The largest holders now. The rest are summed under an empty stack, so that shares stay true.
    pub fn live(&self, most: usize) -> Vec<Site> {
        let Split { top, rest } = self.largest(most, |site| (site.count, site.bytes));
        let others = Object::ALL.into_iter().map(|object| {
            let of_kind = || rest.iter().filter(move |site| site.object == object);
            Site {
                object,
                count: of_kind().map(|s| s.count).sum(),
                bytes: of_kind().map(|s| s.bytes).sum(),
                ..Site::default()
            }
        });
        top.iter()
            .map(|site| Site {
                activity: Some(Activity {
                    made: site.made,
                    seconds: site.active.1 - site.active.0,
                }),
                ..self.holding(site, site.count, site.bytes)
            })
            .chain(others)
            .filter(|site| site.count > 0)
            .collect()
    }

    /// The largest holders ever, each at its own peak.
    pub fn history(&self, most: usize, lifetime: f64, seconds_per_tick: f64) -> Vec<SiteHistory> {
        let history = |site: &CallSite| SiteHistory {
            peak: self.holding(site, site.peak_count, site.peak_bytes),
            made: site.made,
            seconds: site.ticks as f64 * seconds_per_tick,
            // Start-up also allocates without freeing, but is soon over.
            only_grew: !site.has_reused
                && site.made >= 100
                && site.active.1 - site.active.0 > (lifetime / 2.0).max(1.0),
        };
        let Split { mut top, mut rest } =
            self.largest(most, |site| (site.peak_count, site.peak_bytes));
        // A site that holds little may still be where the time goes.
        rest.sort_by_key(|site| Reverse(site.ticks));
        top.extend(
            rest.into_iter()
                .take(2)
                .filter(|site| site.has_reused && site.ticks > 0),
        );
        top.into_iter().map(history).collect()
    }

    /// The `most` largest by bytes, and by count of each kind of object; then all others.
    fn largest(&self, most: usize, held: impl Fn(&CallSite) -> (u64, Bytes)) -> Split<'_> {
        let mut rest: Vec<&CallSite> = self.all.iter().filter(|site| held(site).0 > 0).collect();
        rest.sort_by_key(|site| Reverse(held(site).1));
        let mut top: Vec<_> = rest
            .drain(
                ..rest
                    .iter()
                    .take(most)
                    .filter(|site| held(site).1.0 > 0)
                    .count(),
            )
            .collect();
        rest.sort_by_key(|site| Reverse(held(site).0));
        for object in Object::ALL {
            // Regions have had their turn, by bytes.
            let more = if object == Object::Mr { most / 2 } else { most };
            top.extend(rest.extract_if(.., |site| site.object == object).take(more));
        }
        Split { top, rest }
    }

    fn holding(&self, site: &CallSite, count: u64, bytes: Bytes) -> Site {
        let size = (site.lengths.0 == site.lengths.1 && site.lengths.0 > 0)
            .then_some(Bytes(site.lengths.0));
        let of_a_twin = || {
            let mut others = self.all.iter().filter(|other| other.is_twin_of(site));
            others.find_map(|twin| twin.python.commonest())
        };
        Site {
            object: site.object,
            stack: with_python(&site.stack, site.python.commonest().or_else(of_a_twin)),
            count,
            bytes,
            size,
            memory: site.memory,
            activity: None,
        }
    }
}

impl CallSite {
    /// Whether one call from Python makes an object at both sites. Python's frames are read once for
    /// such a call, so the later site is never caught.
    fn is_twin_of(&self, other: &Self) -> bool {
        self.made.abs_diff(other.made) <= 1
            && self.made.min(other.made) > 1
            && self.stack[self.plumbing..] == other.stack[other.plumbing..]
    }
}

#[cfg(test)]
mod tests {
    use pintop_core::call_path::by_call_path;

    use super::*;

    #[test]
    fn a_python_line_that_registers_each_buffer_twice_is_one_row() {
        let frame = |module: &str, offset| Frame {
            module: module.into(),
            offset: Address(offset),
            ..Frame::default()
        };
        let mut sites = CallSites::default();
        for way in [1, 2] {
            let stack = [("libuct.so", way), ("MPI.abi3.so", 7), ("python3", 8)];
            let stack = stack.map(|(module, offset)| frame(module, offset));
            let site = sites.find(Object::Mr, &[way], || stack.to_vec());
            (0..9).for_each(|_| sites.add(site, None, Bytes(4096), Bytes(4096), 0.0));
        }
        sites.all[0].python.add(vec![frame(Frame::PYTHON, 0)]);
        let rows = by_call_path(sites.live(6).iter());
        assert_eq!(Vec::from_iter(rows.iter().map(|it| it.count)), [18]);
    }
}
