//! What each driver supplies, and the arithmetic that several share.

use super::rings::Queue;
use crate::{
    evidence::{Device, Errno, Node, Object, PerObject},
    figure::Figure,
    remedy::{Action, ModuleOptions, Remedy},
    units::Bytes,
};

pub struct Driver {
    pub name: &'static str,
    /// The cards that it drives, as users name them.
    pub cards: &'static [Card],
    /// The kernel modules whose parameters matter.
    pub modules: &'static [&'static str],
    /// Their parameters that size a table.
    pub sized_by: &'static [&'static str],
    /// `enum rdma_driver_id`.
    pub uverbs_id: u32,
    /// What a call gives when a table is full.
    pub table_full: &'static [Errno],
    /// The usual table sizes; 0 where the device decides.
    pub usual: PerObject<u64>,
    /// A table's size by the module's parameters, where they set it.
    pub configured: fn(Object, &Device) -> Option<u64>,
    /// The module options that give a table room for so many objects.
    pub enlarge: fn(Object, u64, &Device) -> Option<ModuleOptions>,
    /// Whether queue buffers are charged to memlock; `None` if that is unconfirmed.
    pub pins_queues: Option<bool>,
    /// The size of such a buffer, where it is pinned and a formula is known.
    pub ring: Option<fn(Queue) -> Bytes>,
    /// Whether each queue also takes an entry of the MR table.
    pub queues_take_regions: bool,
    /// The usual MTU, which sizes datagram buffers.
    pub mtu: u64,
    /// The usual entries in a segment of its translation table, if it has one.
    pub mtt_segment: Option<u64>,
    /// For a driver with a translation table: its size, if that can be told.
    pub mtt: Option<fn(&Device, &Node) -> Option<Mtt>>,
    /// The module options that give the translation table so many entries.
    pub enlarge_mtt: fn(u64, &Device) -> Option<ModuleOptions>,
    /// Whether `max_mr_size` also caps all regions together.
    pub caps_pages: bool,
    /// Whether programs can make objects that netlink does not count (DEVX).
    pub hides_objects: bool,
    /// Whether firmware can refuse an object well below the advertised size of its table.
    pub firmware_has_quotas: bool,
    /// The least doorbell pages (UARs) that an open device takes, where they are objects of their own.
    pub doorbell_pages_per_context: u64,
    /// Whether the processor does the adapter's work, so that it is far slower than shared memory.
    pub is_software: bool,
    pub has_rc: bool,
    pub has_xrc: bool,
    pub has_dc: bool,
    pub native: Option<Native>,
}

#[derive(Clone, Copy)]
pub struct Card {
    /// How its names begin, in lower case and without punctuation: `connectx7`, `cx7`.
    pub names: &'static [&'static str],
    /// Its usual link, as sysfs writes it, where a library's defaults depend on that.
    pub rate: Option<&'static str>,
}

impl Card {
    pub(super) const fn named(names: &'static [&'static str]) -> Self {
        Self { names, rate: None }
    }
}

/// The transport that a card is built for, where that is not plain verbs.
#[derive(Clone, Copy)]
pub struct Native {
    pub name: &'static str,
    /// The variables that select it, as `NAME=VALUE NAME=VALUE`.
    pub select: &'static str,
    pub why: &'static str,
    /// Whether it makes no verbs calls at all.
    pub avoids_verbs: bool,
}

/// A memory translation table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mtt {
    pub entries: u64,
    /// Entries in a segment, the least that anything takes.
    pub segment: u64,
}

impl Mtt {
    /// Entries that a buffer of so many pages takes from the buddy allocator. Newer drivers need
    /// fewer where pages are contiguous.
    pub fn cost(self, pages: u64) -> u64 {
        pages
            .checked_next_power_of_two()
            .unwrap_or(u64::MAX)
            .max(self.segment)
    }
}

impl Driver {
    /// What most drivers share; each table overrides what it knows.
    pub(super) const PLAIN: Self = Self {
        name: "",
        cards: &[],
        modules: &[],
        sized_by: &[],
        uverbs_id: 0,
        table_full: &[Errno::ENOMEM],
        usual: PerObject {
            mr: 0,
            qp: 0,
            cq: 0,
            srq: 0,
            context: 0,
        },
        configured: |_, _| None,
        enlarge: |_, _, _| None,
        pins_queues: None,
        ring: None,
        queues_take_regions: false,
        mtu: 4096,
        mtt_segment: None,
        mtt: None,
        enlarge_mtt: |_, _| None,
        caps_pages: false,
        hides_objects: false,
        firmware_has_quotas: false,
        doorbell_pages_per_context: 0,
        is_software: false,
        has_rc: true,
        has_xrc: false,
        has_dc: false,
        native: None,
    };

    /// A table's size where the device was not asked.
    pub fn table_size(&self, object: Object, device: &Device) -> Option<Figure> {
        let size = (self.configured)(object, device).unwrap_or(self.usual[object]);
        (size > 0).then_some(Figure::modelled(size))
    }
}

/// The smallest exponent whose power of two reaches `n`.
pub(super) fn log2_up(n: u64) -> u32 {
    n.checked_next_power_of_two().map_or(63, u64::ilog2)
}

/// Two to the power of a parameter, unless that is absent, absurd, or 0 for "the default".
pub(super) fn power(device: &Device, parameter: &str) -> Option<u64> {
    device
        .parameter(parameter)
        .filter(|log| (1..40).contains(log))
        .map(|log| 1 << log)
}

/// qib and hfi1 share rdmavt, and name its tables alike.
pub(super) const RDMAVT_SIZES: &[&str] = &["lkey_table_size", "max_qps", "max_cqs", "max_srqs"];

pub(super) fn rdmavt_configured(object: Object, device: &Device) -> Option<u64> {
    match object {
        Object::Mr => power(device, "lkey_table_size"),
        Object::Context => None,
        _ => device.parameter(&format!("max_{}s", object.short().to_lowercase())),
    }
}

pub(super) fn rdmavt_enlarge(
    module: &'static str,
    object: Object,
    wanted: u64,
) -> Option<ModuleOptions> {
    let log = log2_up(wanted).min(23);
    let name = format!("max_{}s", object.short().to_lowercase());
    match object {
        Object::Mr => Some(ModuleOptions::new(module, "lkey_table_size", log)),
        Object::Context => None,
        _ => Some(ModuleOptions::new(module, name, 1u64 << log)),
    }
}

impl Native {
    /// For an MPI that would otherwise use verbs.
    pub fn remedy(self) -> Remedy {
        let cost = format!("the MPI must be built with {}", self.name);
        Remedy::user(Action::set(self.select), cost)
    }
}
