//! One range of pinned or locked memory.

use std::sync::Arc;

use pintop_core::{
    evidence::MemoryKind,
    units::{Address, Bytes},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::uverbs::Descriptor;

/// The length of an on-demand region over the whole address space.
pub const EVERYTHING: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// An RDMA memory region.
    Mr,
    /// A buffer registered with io_uring.
    IoUring,
    /// A locked mapping, which is charged to VmLck and not to VmPin.
    Mlock,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub kind: Kind,
    /// `None` where it is unknown, and in a dma-buf.
    pub address: Option<Address>,
    /// Where it begins in a dma-buf, such as a GPU's memory; `None` for any other region.
    pub dmabuf_offset: Option<Bytes>,
    pub length: Bytes,
    /// The pages that it touches; without an address, the fewest that it can.
    pub charged: Bytes,
    pub device: Option<Arc<str>>,
    pub mapping: Option<MemoryKind>,
    pub path: Option<Arc<str>>,
    /// An index into the inventory's `sites`.
    pub site: Option<usize>,
}

impl Region {
    pub fn new(kind: Kind, address: Option<Address>, length: Bytes, charged: Bytes) -> Self {
        Self {
            kind,
            address,
            dmabuf_offset: None,
            length,
            charged,
            device: None,
            mapping: None,
            path: None,
            site: None,
        }
    }

    /// Such a region is not charged, and lies in no mapping of the process.
    pub fn in_dmabuf(self, offset: Bytes) -> Self {
        Self {
            address: None,
            dmabuf_offset: Some(offset),
            charged: Bytes(0),
            ..self
        }
    }

    pub(super) fn at(kind: Kind, address: u64, length: u64) -> Self {
        let (address, page) = (Address(address), Bytes(rustix::param::page_size() as u64));
        let charged = if length == EVERYTHING {
            Bytes(0)
        } else {
            Bytes(length).charge(address, page)
        };
        Self::new(kind, Some(address), Bytes(length), charged)
    }

    pub(super) fn registered(address: u64, length: u64, context: &Descriptor) -> Self {
        Self {
            device: Some(context.device.clone()),
            ..Self::at(Kind::Mr, address, length)
        }
    }
}
