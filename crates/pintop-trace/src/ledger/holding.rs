//! Counts of what is held on one device, and which count each call adds to.

use pintop_abi::event::Call;
use pintop_core::{
    drivers::Mtt,
    evidence::{Object, PerObject},
    units::Bytes,
};

/// What a process or a job holds on one device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    pub objects: PerObject<u64>,
    /// Those among them that netlink does not count.
    pub devx: PerObject<u64>,
    pub umems: u64,
    pub doorbell_pages: u64,
    pub pds: u64,
    pub charged: Bytes,
    /// How many buffers have each number of pages, rounded up to a power of two, by its exponent.
    pub(super) orders: Vec<u64>,
}

impl Holding {
    pub fn add(&mut self, other: &Self) {
        for object in Object::ALL {
            self.objects[object] += other.objects[object];
            self.devx[object] += other.devx[object];
        }
        self.umems += other.umems;
        self.doorbell_pages += other.doorbell_pages;
        self.pds += other.pds;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It takes an entry in one of the device's tables.
    Entry(Object),
    Umem,
    DoorbellPage,
    Pd,
}

impl Kind {
    /// Of a call that makes an object.
    pub fn of(call: Call) -> Self {
        match call {
            Call::CreateQp | Call::DevxQp => Self::Entry(Object::Qp),
            Call::CreateCq | Call::DevxCq => Self::Entry(Object::Cq),
            Call::CreateSrq | Call::DevxSrq => Self::Entry(Object::Srq),
            Call::OpenDevice => Self::Entry(Object::Context),
            Call::DevxUmem | Call::DevxDmabufUmem => Self::Umem,
            Call::AllocUar => Self::DoorbellPage,
            Call::AllocPd | Call::DevxPd => Self::Pd,
            _ => Self::Entry(Object::Mr),
        }
    }

    /// What its call site is listed under, if it is listed.
    pub fn listed_as(self) -> Option<Object> {
        match self {
            Self::Entry(object) => Some(object),
            Self::Umem => Some(Object::Mr),
            Self::DoorbellPage | Self::Pd => None,
        }
    }
}
