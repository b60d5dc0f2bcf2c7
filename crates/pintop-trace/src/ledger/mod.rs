//! The objects that one process holds. Its size follows what is alive, not what has happened.

use std::collections::BTreeMap;

use pintop_abi::event::{Action, Call};
use pintop_core::{
    drivers::Mtt,
    evidence::{Object, PerObject, Request},
    units::{Address, Bytes},
};
use pintop_record::SizeClass;
use serde::{Deserialize, Serialize};

use crate::call_sites::CallSites;

/// The kernel hands out the lowest free handle, so a higher one than this is garbage.
const MOST_HANDLES: u32 = 1 << 25;
/// `IBV_REREG_MR_CHANGE_TRANSLATION`
const NEW_RANGE: u64 = 1;

#[derive(Clone, Copy)]
struct Held {
    address: Address,
    length: Bytes,
    site: u16,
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

/// What a process or a job holds on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub objects: PerObject<u64>,
    /// Those among them that netlink does not count.
    pub devx: PerObject<u64>,
    pub charged: Bytes,
    /// How many buffers have each number of pages, rounded up to a power of two, by its exponent.
    orders: Vec<u64>,
}

impl Holding {
    pub fn add(&mut self, other: &Self) {
        for object in Object::ALL {
            self.objects[object] += other.objects[object];
            self.devx[object] += other.devx[object];
        }
        self.charged += other.charged;
        self.orders
            .resize(self.orders.len().max(other.orders.len()), 0);
        self.orders
            .iter_mut()
            .zip(&other.orders)
            .for_each(|(sum, count)| *sum += count);
    }

    /// Queues count as one segment each, since their buffers' sizes are the driver's secret.
    pub fn mtt_entries(&self, mtt: Mtt) -> u64 {
        let regions = self
            .orders
            .iter()
            .enumerate()
            .map(|(order, count)| mtt.cost(1 << order).saturating_mul(*count));
        regions.fold(
            (self.objects.qp + self.objects.cq + self.objects.srq) * mtt.segment,
            u64::saturating_add,
        )
    }
}

/// The kind that a call's object is listed under, and whether it takes an entry in that table.
pub fn object_of(call: Call) -> (Object, bool) {
    match call {
        Call::CreateQp | Call::DevxQp => (Object::Qp, true),
        Call::CreateCq | Call::DevxCq => (Object::Cq, true),
        Call::CreateSrq | Call::DevxSrq => (Object::Srq, true),
        Call::OpenDevice => (Object::Context, true),
        Call::DevxUmem | Call::DevxDmabufUmem => (Object::Mr, false),
        _ => (Object::Mr, true),
    }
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
    sizes: BTreeMap<u32, (u64, u64)>,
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
            sizes: BTreeMap::new(),
        }
    }

    pub fn total(&self) -> u64 {
        Object::ALL
            .into_iter()
            .map(|object| self.objects[object])
            .sum()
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
            site,
            call: Call::OpenDevice,
            is_charged: false,
        }
    }

    pub fn made(&mut self, fd: i32, device: u32, action: &Action, site: u16, now: f64) {
        if action.call == Call::OpenDevice {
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
        let is_memory = object_of(action.call).0 == Object::Mr;
        let [address, length, ..] = if is_memory { action.values } else { [0; 5] };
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

    pub fn changed(&mut self, fd: i32, action: &Action, site: u16, now: f64) {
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

    pub fn destroyed(&mut self, fd: i32, handle: u32) {
        let Some((device, slot)) = self.slot(fd, handle) else {
            return;
        };
        if slot.late_destroys > 0 {
            slot.late_destroys -= 1;
        } else if let Some(held) = slot.held.take() {
            self.count(device, held, None);
        }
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
            .any(|held| object_of(held.call).0 != Object::Mr)
        {
            self.release(index);
        }
    }

    pub fn descriptors(&self) -> Vec<(i32, u32)> {
        self.contexts
            .iter()
            .filter_map(|context| Some((context.fd?, context.device)))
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
    fn count(&mut self, device: u32, held: Held, made_at: Option<f64>) {
        let step = |number: &mut u64, by: u64| {
            *number = if made_at.is_some() {
                number.saturating_add(by)
            } else {
                number.saturating_sub(by)
            }
        };
        let (object, takes_entry) = object_of(held.call);
        let charge = held.charge(self.page);
        let holding = self.holdings.entry(device).or_default();
        let is_devx = matches!(
            held.call,
            Call::DevxMkey | Call::DevxQp | Call::DevxCq | Call::DevxSrq
        );
        step(&mut holding.objects[object], takes_entry.into());
        step(&mut holding.devx[object], is_devx.into());
        step(&mut holding.charged.0, charge.0);
        step(&mut self.objects[object], takes_entry.into());
        step(&mut self.charged.0, charge.0);
        if held.is_charged {
            let order = exponent(held.length.pages(held.address, self.page)) as usize;
            holding
                .orders
                .resize(holding.orders.len().max(order + 1), 0);
            step(&mut holding.orders[order], 1);
        }
        if held.length.0 > 0 {
            let (live, peak) = self.sizes.entry(exponent(held.length.0)).or_default();
            step(live, 1);
            *peak = (*peak).max(*live);
        }
        match made_at {
            Some(now) => self.sites.add(
                held.site,
                held.is_charged.then_some(held.address),
                held.length,
                charge,
                now,
            ),
            None => self.sites.remove(held.site, charge),
        }
        self.peak_objects[object] = self.peak_objects[object].max(self.objects[object]);
        self.recent_charged = self.recent_charged.max(self.charged);
        self.recent_total = self.recent_total.max(self.total());
    }

    pub fn sizes(&self) -> Vec<SizeClass> {
        self.sizes
            .iter()
            .map(|(exponent, (_, peak))| SizeClass {
                up_to: Bytes(1 << exponent),
                peak_count: *peak,
            })
            .collect()
    }

    /// Each registered range: its device, address, length, charge and call site.
    pub fn regions(&self) -> impl Iterator<Item = (u32, Address, Bytes, Bytes, u16)> {
        self.contexts.iter().flat_map(move |context| {
            let regions = context.held().filter(|held| held.length.0 > 0);
            regions.map(move |held| {
                (
                    context.device,
                    held.address,
                    held.length,
                    held.charge(self.page),
                    held.site,
                )
            })
        })
    }

    /// The pinned pages, each counted once however often it is registered.
    pub fn unique(&self) -> Bytes {
        let pages = |(_, address, _, charge, _): (u32, Address, Bytes, Bytes, u16)| {
            (address.0 - address.0 % self.page.0, charge.0)
        };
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
    fn charge(&self, page: Bytes) -> Bytes {
        if self.is_charged {
            self.length.charge(self.address, page)
        } else {
            Bytes(0)
        }
    }
}

impl Context {
    fn held(&self) -> impl Iterator<Item = Held> {
        self.slots.iter().filter_map(|slot| slot.held)
    }
}

#[cfg(test)]
mod tests;
