//! The objects that one process holds. Its size follows what is alive, not what has happened.

mod holding;

use std::collections::BTreeMap;

pub use holding::{Holding, Kind};
use pintop_abi::event::{Action, Call};
use pintop_core::{
    evidence::{Object, PerObject, Request},
    units::{Address, Bytes},
};
use pintop_record::SizeClass;

use crate::call_sites::CallSites;

/// The kernel hands out the lowest free handle, so a higher one than this is garbage.
const MOST_HANDLES: u32 = 1 << 25;
/// `IBV_REREG_MR_CHANGE_TRANSLATION`
const NEW_RANGE: u64 = 1;

#[derive(Clone, Copy)]
struct Held {
    /// For a queue pair, its number.
    address: Address,
    length: Bytes,
    /// `None` for the lesser objects.
    site: Option<u16>,
    call: Call,
    is_charged: bool,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    held: Option<Held>,
    /// One thread can be given a handle, and say so, before another has said that it destroyed its
    /// old object.
    late_destroys: u32,
}

struct Context {
    /// `None` once the descriptor is closed and only mappings keep the context alive.
    fd: Option<i32>,
    device: u32,
    site: u16,
    slots: Vec<Slot>,
}

/// A registered range.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The device's `st_rdev`.
    pub device: u32,
    pub address: Address,
    pub length: Bytes,
    pub charge: Bytes,
    pub is_dmabuf: bool,
    pub site: u16,
}

/// An open uverbs descriptor, with its `st_rdev`.
pub struct Descriptor {
    pub fd: i32,
    pub device: u32,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    live: u64,
    peak: u64,
}

pub struct Ledger {
    page: Bytes,
    contexts: Vec<Context>,
    pub sites: CallSites,
    /// By the device's `st_rdev`.
    pub holdings: BTreeMap<u32, Holding>,
    pub objects: PerObject<u64>,
    pub charged: Bytes,
    pub peak_objects: PerObject<u64>,
    /// The most that was charged since the caller last reset this.
    pub recent_charged: Bytes,
    /// The most objects of all kinds since the caller last reset this.
    pub recent_total: u64,
    /// Live and peak numbers of regions, by the exponent of their length rounded up to a power of
    /// two.
    sizes: [Tally; 64],
}

impl Ledger {
    pub fn new(page: Bytes) -> Self {
        Self {
            page,
            contexts: Vec::new(),
            sites: CallSites::default(),
            holdings: BTreeMap::new(),
            objects: PerObject::default(),
            charged: Bytes(0),
            peak_objects: PerObject::default(),
            recent_charged: Bytes(0),
            recent_total: 0,
            sizes: [Tally::default(); 64],
        }
    }

    pub fn total(&self) -> u64 {
        let PerObject {
            mr,
            qp,
            cq,
            srq,
            context,
        } = self.objects;
        mr + qp + cq + srq + context
    }

    fn context(&self, fd: i32) -> Option<usize> {
        self.contexts
            .iter()
            .position(|context| context.fd == Some(fd))
    }

    fn open(&mut self, fd: i32, device: u32, site: u16, now: f64) -> usize {
        self.close(fd);
        self.contexts.push(Context {
            fd: Some(fd),
            device,
            site,
            slots: Vec::new(),
        });
        self.count(device, Self::as_held(site), Some(now));
        self.contexts.len() - 1
    }

    fn as_held(site: u16) -> Held {
        Held {
            address: Address(0),
            length: Bytes(0),
            site: Some(site),
            call: Call::OpenDevice,
            is_charged: false,
        }
    }

    pub fn made(&mut self, fd: i32, device: u32, action: &Action, site: Option<u16>, now: f64) {
        if let (Call::OpenDevice, Some(site)) = (action.call, site) {
            self.open(fd, device, site, now);
            return;
        }
        if action.handle >= MOST_HANDLES {
            return;
        }
        // A descriptor can also come from a parent process, or from `dup`.
        let context = self.context(fd).unwrap_or_else(|| {
            let site = self.sites.find(Object::Context, &[], Vec::new);
            self.open(fd, device, site, now)
        });
        let [address, length] = match Kind::of(action.call).listed_as() {
            Some(Object::Mr) if action.call != Call::DevxMkey => {
                [action.values[0], action.values[1]]
            }
            Some(Object::Qp) => [action.values[3], 0],
            _ => [0, 0],
        };
        let pins = matches!(action.call, Call::RegMr | Call::DevxUmem)
            && action.access & Request::ON_DEMAND == 0;
        let held = Held {
            address: Address(address),
            length: Bytes(length),
            site,
            call: action.call,
            is_charged: pins,
        };
        let (slots, handle) = (&mut self.contexts[context].slots, action.handle as usize);
        if handle >= slots.len() {
            slots.resize(handle + 1, Slot::default());
        }
        if let Some(old) = slots[handle].held.replace(held) {
            slots[handle].late_destroys += 1;
            self.count(device, old, None);
        }
        self.count(device, held, Some(now));
    }

    pub fn changed(&mut self, fd: i32, action: &Action, site: Option<u16>, now: f64) {
        let [address, length, flags, ..] = action.values;
        let Some((device, slot)) = self
            .slot(fd, action.handle)
            .filter(|_| flags & NEW_RANGE != 0)
        else {
            return;
        };
        let Some(old) = slot.held else { return };
        let new = *slot.held.insert(Held {
            address: Address(address),
            length: Bytes(length),
            site,
            ..old
        });
        self.count(device, old, None);
        self.count(device, new, Some(now));
    }

    /// Returns the object if it was a registered range.
    pub fn destroyed(&mut self, fd: i32, handle: u32) -> Option<Region> {
        let (device, slot) = self.slot(fd, handle)?;
        if slot.late_destroys > 0 {
            slot.late_destroys -= 1;
            return None;
        }
        let held = slot.held.take()?;
        self.count(device, held, None);
        held.region(device, self.page)
    }

    pub fn qp_number(&mut self, fd: i32, handle: u32) -> Option<u32> {
        let held = self.slot(fd, handle)?.1.held?;
        (Kind::of(held.call) == Kind::Entry(Object::Qp)).then_some(held.address.0 as u32)
    }

    fn slot(&mut self, fd: i32, handle: u32) -> Option<(u32, &mut Slot)> {
        let context = self
            .contexts
            .iter_mut()
            .find(|context| context.fd == Some(fd))?;
        Some((context.device, context.slots.get_mut(handle as usize)?))
    }

    /// A context that still has queues may live on through their mappings, until
    /// [`Self::release_closed`].
    pub fn close(&mut self, fd: i32) {
        let Some(index) = self.context(fd) else {
            return;
        };
        self.contexts[index].fd = None;
        if !self.contexts[index]
            .held()
            .any(|held| !matches!(Kind::of(held.call).listed_as(), None | Some(Object::Mr)))
        {
            self.release(index);
        }
    }

    pub fn descriptors(&self) -> Vec<Descriptor> {
        self.contexts
            .iter()
            .filter_map(|context| {
                Some(Descriptor {
                    fd: context.fd?,
                    device: context.device,
                })
            })
            .collect()
    }

    pub fn has_closed(&self) -> bool {
        self.contexts.iter().any(|context| context.fd.is_none())
    }

    pub fn release_closed(&mut self) {
        while let Some(index) = self
            .contexts
            .iter()
            .position(|context| context.fd.is_none())
        {
            self.release(index);
        }
    }

    fn release(&mut self, index: usize) {
        let context = self.contexts.swap_remove(index);
        for held in context.held().chain([Self::as_held(context.site)]) {
            self.count(context.device, held, None);
        }
    }

    /// Frees the tables of a process that has ended, and keeps its last figures.
    pub fn forget_objects(&mut self) {
        self.contexts = Vec::new();
    }

    /// Counts an object in at that time, or else out.
    #[inline(always)]
    fn count(&mut self, device: u32, held: Held, made_at: Option<f64>) {
        let step = |number: &mut u64, by: u64| {
            *number = if made_at.is_some() {
                number.saturating_add(by)
            } else {
                number.saturating_sub(by)
            }
        };
        let charge = held.charge(self.page);
        let holding = self.holdings.entry(device).or_default();
        match Kind::of(held.call) {
            Kind::Entry(object) => {
                let is_devx = matches!(
                    held.call,
                    Call::DevxMkey | Call::DevxQp | Call::DevxCq | Call::DevxSrq
                );
                step(&mut holding.objects[object], 1);
                step(&mut holding.devx[object], is_devx.into());
                step(&mut self.objects[object], 1);
                self.peak_objects[object] = self.peak_objects[object].max(self.objects[object]);
            }
            Kind::Umem => step(&mut holding.umems, 1),
            Kind::DoorbellPage => step(&mut holding.doorbell_pages, 1),
            Kind::Pd => step(&mut holding.pds, 1),
        }
        step(&mut holding.charged.0, charge.0);
        step(&mut self.charged.0, charge.0);
        if held.is_charged {
            let order = exponent(charge.0 >> self.page.0.trailing_zeros()) as usize;
            holding
                .orders
                .resize(holding.orders.len().max(order + 1), 0);
            step(&mut holding.orders[order], 1);
        }
        if held.length.0 > 0 {
            let Tally { live, peak } = &mut self.sizes[exponent(held.length.0) as usize];
            step(live, 1);
            *peak = (*peak).max(*live);
        }
        match (held.site, made_at) {
            (None, _) => {}
            (Some(site), Some(now)) => self.sites.add(
                site,
                held.is_charged.then_some(held.address),
                held.length,
                charge,
                now,
            ),
            (Some(site), None) => self.sites.remove(site, charge),
        }
        if made_at.is_some() {
            self.recent_charged = self.recent_charged.max(self.charged);
            self.recent_total = self.recent_total.max(self.total());
        }
    }

    pub fn sizes(&self) -> Vec<SizeClass> {
        self.sizes
            .iter()
            .enumerate()
            .filter(|(_, tally)| tally.peak > 0)
            .map(|(exponent, tally)| SizeClass {
                up_to: Bytes(1 << exponent),
                peak_count: tally.peak,
            })
            .collect()
    }

    pub fn regions(&self) -> impl Iterator<Item = Region> {
        self.contexts.iter().flat_map(move |context| {
            (context.held()).filter_map(move |held| held.region(context.device, self.page))
        })
    }

    /// The pinned pages, each counted once however often it is registered.
    pub fn unique(&self) -> Bytes {
        let pages = |Region {
                         address, charge, ..
                     }| (address.0 - address.0 % self.page.0, charge.0);
        let mut ranges: Vec<(u64, u64)> = self.regions().map(pages).collect();
        ranges.sort_unstable();
        let mut reached = 0;
        let new_bytes = ranges.into_iter().map(|(start, length)| {
            let from = start.max(reached);
            reached = reached.max(start.saturating_add(length));
            Bytes(reached.saturating_sub(from))
        });
        new_bytes.sum()
    }
}

fn exponent(n: u64) -> u32 {
    n.checked_next_power_of_two().map_or(63, u64::ilog2)
}

impl Held {
    fn region(&self, device: u32, page: Bytes) -> Option<Region> {
        Some(Region {
            device,
            address: self.address,
            length: Some(self.length).filter(|length| length.0 > 0)?,
            charge: self.charge(page),
            is_dmabuf: matches!(self.call, Call::RegDmabufMr | Call::DevxDmabufUmem),
            site: self.site?,
        })
    }

    /// As [`Bytes::charge`], without a division: that would be a tenth of an event's cost.
    fn charge(&self, page: Bytes) -> Bytes {
        let mask = page.0 - 1;
        let span = (self.address.0 & mask).saturating_add(self.length.0);
        Bytes(if self.is_charged {
            span.saturating_add(mask) & !mask
        } else {
            0
        })
    }
}

impl Context {
    fn held(&self) -> impl Iterator<Item = Held> {
        self.slots.iter().filter_map(|slot| slot.held)
    }
}

#[cfg(test)]
mod tests;
