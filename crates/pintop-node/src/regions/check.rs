//! Compares what was found with the kernel's own figures.

use pintop_abi::uverbs::OBJECT_MR;
use pintop_core::{
    figure::{Bound, Figure},
    units::{Bytes, Pid, count, counted},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    holding::sum,
    netlink::SMALL_TABLE,
    owners::{
        counts::{ObjectCounts, Owner},
        live::{CountCache, Live, NetlinkDevice},
    },
    process::Proc,
    root::{Result, Root},
    uverbs::{self, Descriptor},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Agreement {
    /// The regions are as many as the kernel counts, and account for VmPin.
    AddsUp,
    /// The kernel's figures changed while the process was read.
    Changing,
    Mismatch,
    /// The kernel gave no exact figure to compare with, or there are no addresses.
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct CrossCheck {
    pub status: Agreement,
    pub text: String,
}

/// What the kernel says of a process at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub regions: Option<Figure>,
    pub pinned: Bytes,
    /// Whether it uses a device whose queues may be charged to VmPin too.
    pub may_pin_queues: bool,
}

/// Each device's objects by owner, with its MR table dumped if it has no more than `most_regions`.
pub fn device_counts(root: &Root, pid: Pid, most_regions: u64) -> Vec<(String, ObjectCounts)> {
    let (candidates, mut cache) = ([pid], CountCache::default());
    let mut live = Live::new(root, &candidates, &mut cache);
    let count = |device: NetlinkDevice| {
        let objects = device.count(most_regions, &mut live);
        (device.name, objects)
    };
    NetlinkDevice::all(root).into_iter().map(count).collect()
}

impl Figures {
    pub fn read(pid: Pid, living: Proc, descriptors: &[Descriptor]) -> Result<Self> {
        let (root, owner) = (living.root, Owner::Process(pid));
        let device_counts = device_counts(root, pid, SMALL_TABLE);
        let by_netlink = sum(device_counts
            .iter()
            .map(|(_, objects)| objects.of(owner).mr));
        let by_handles =
            || uverbs::count(living.pid, descriptors.iter(), OBJECT_MR).filter(|(_, all)| *all);
        let exact = by_netlink.filter(|count| count.is_exact());
        let mut used = device_counts
            .iter()
            .filter(|(_, objects)| objects.held.contains_key(&owner));
        Ok(Self {
            regions: exact
                .or_else(|| Some(Figure::measured(by_handles()?.0)))
                .or(by_netlink),
            pinned: living.status()?.pinned.unwrap_or_default(),
            may_pin_queues: used.any(|(name, _)| {
                root.device(name).driver().and_then(|d| d.pins_queues) != Some(false)
            }),
        })
    }
}

impl CrossCheck {
    pub(super) fn unchecked(text: impl Into<String>) -> Self {
        Self {
            status: Agreement::Unchecked,
            text: text.into(),
        }
    }

    /// `found` regions, which with io_uring's buffers come to `charged`, were read between two
    /// readings.
    pub(super) fn new(found: u64, charged: Bytes, before: &Figures, after: &Figures) -> Self {
        let (ours, pinned) = (counted(found, "MR"), after.pinned);
        let contradicts = |kernel: &Figure| match kernel.bound {
            Bound::Exact => kernel.is_exact() && found != kernel.value,
            Bound::AtLeast => found < kernel.value,
            Bound::AtMost => found > kernel.value,
        };
        let rest = pinned - charged;
        let (status, text) = if before != after {
            let now = after
                .regions
                .map_or(pinned.to_string(), |now| format!("{now} MRs and {pinned}"));
            (
                Agreement::Changing,
                format!(
                    "found {ours} while the process was changing them; it now has {now} pinned"
                ),
            )
        } else if let Some(kernel) = after.regions.filter(contradicts) {
            (
                Agreement::Mismatch,
                format!("found {ours}, but the kernel counts {kernel}"),
            )
        } else if charged > pinned {
            let why = "on-demand and dma-buf regions are not charged";
            (
                Agreement::Mismatch,
                format!(
                    "the regions come to {} more than VmPin; {why}",
                    charged - pinned
                ),
            )
        } else if rest.0 > 0 && !after.may_pin_queues {
            let why = "perf, AF_XDP, vDPA and io_uring's huge pages are charged there too";
            (
                Agreement::Mismatch,
                format!("{rest} of VmPin is not accounted for; {why}"),
            )
        } else if after.regions.is_some_and(Figure::is_exact) {
            let rest = Some(rest).filter(|rest| rest.0 > 0);
            let rest = rest
                .map(|rest| format!(", less {rest} that is probably queue buffers or DEVX memory"));
            (
                Agreement::AddsUp,
                format!(
                    "the kernel also counts {ours} and {pinned} pinned{}",
                    rest.unwrap_or_default()
                ),
            )
        } else if rest.0 == 0 {
            (
                Agreement::Unchecked,
                format!(
                    "VmPin agrees, but the kernel gives no exact count to compare with the {} found",
                    count(found)
                ),
            )
        } else {
            (
                Agreement::Unchecked,
                format!(
                    "the kernel gives no exact count, and {rest} of VmPin is not in these regions"
                ),
            )
        };
        Self { status, text }
    }
}

#[cfg(test)]
mod tests {
    use super::{Agreement::*, *};

    #[test]
    fn only_an_exact_count_and_an_explained_charge_add_up() {
        let (ten, pinned) = (Figure::measured(10), Bytes::kib(40));
        let kernel = |regions, may_pin_queues| Figures {
            regions,
            pinned,
            may_pin_queues,
        };
        for (found, kib, figures, status) in [
            (10, 40, kernel(Some(ten), false), AddsUp),
            (10, 36, kernel(Some(ten), true), AddsUp),
            (10, 36, kernel(Some(ten), false), Mismatch),
            (10, 44, kernel(Some(ten), true), Mismatch),
            (9, 40, kernel(Some(ten), true), Mismatch),
            (11, 40, kernel(Some(ten.at_most()), false), Mismatch),
            (10, 40, kernel(Some(ten.at_most()), false), Unchecked),
            (10, 40, kernel(None, false), Unchecked),
        ] {
            assert_eq!(
                CrossCheck::new(found, Bytes::kib(kib), &figures, &figures).status,
                status,
                "{found} {kib} {figures:?}"
            );
        }
        assert_eq!(
            CrossCheck::new(10, pinned, &Figures::default(), &kernel(Some(ten), false)).status,
            Changing
        );
    }
}
