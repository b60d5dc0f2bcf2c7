//! How much of each resource something takes.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{evidence::Object, units::Bytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Amounts {
    pub qp_count: u64,
    pub cq_count: u64,
    pub srq_count: u64,
    /// Memory keys that a library makes through DEVX count too.
    pub mr_count: u64,
    pub context_count: u64,
    /// UARs, on mlx5.
    pub doorbell_pages: u64,
    /// What only an rdma cgroup limits: protection domains, address handles and DEVX umems.
    pub other_objects: u64,
    /// `None` on a device with no translation table.
    pub mtt_entries: Option<u64>,
    /// `None` where no formula is known.
    pub pinned_bytes: Option<Bytes>,
}

impl Amounts {
    pub fn objects(&self, object: Object) -> u64 {
        match object {
            Object::Mr => self.mr_count,
            Object::Qp => self.qp_count,
            Object::Cq => self.cq_count,
            Object::Srq => self.srq_count,
            Object::Context => self.context_count,
        }
    }

    pub fn objects_mut(&mut self, object: Object) -> &mut u64 {
        match object {
            Object::Mr => &mut self.mr_count,
            Object::Qp => &mut self.qp_count,
            Object::Cq => &mut self.cq_count,
            Object::Srq => &mut self.srq_count,
            Object::Context => &mut self.context_count,
        }
    }

    /// What an rdma cgroup counts against `hca_object`.
    pub fn cgroup_objects(&self) -> u64 {
        let queues = [self.qp_count, self.cq_count, self.srq_count];
        let others = [self.mr_count, self.doorbell_pages, self.other_objects];
        queues
            .into_iter()
            .chain(others)
            .fold(0, u64::saturating_add)
    }

    /// Combines each figure with the other's. What either does not know stays unknown.
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        let both_mtt = self.mtt_entries.zip(other.mtt_entries);
        let both_pinned = self.pinned_bytes.zip(other.pinned_bytes);
        Self {
            qp_count: combine(self.qp_count, other.qp_count),
            cq_count: combine(self.cq_count, other.cq_count),
            srq_count: combine(self.srq_count, other.srq_count),
            mr_count: combine(self.mr_count, other.mr_count),
            context_count: combine(self.context_count, other.context_count),
            doorbell_pages: combine(self.doorbell_pages, other.doorbell_pages),
            other_objects: combine(self.other_objects, other.other_objects),
            mtt_entries: both_mtt.map(|(a, b)| combine(a, b)),
            pinned_bytes: both_pinned.map(|(a, b)| Bytes(combine(a.0, b.0))),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    pub fn times(self, n: u64) -> Self {
        self.zip(self, |figure, _| figure.saturating_mul(n))
    }

    /// One of `n` equal shares, rounded up.
    pub fn divided_by(self, n: u64) -> Self {
        self.zip(self, |figure, _| figure.div_ceil(n.max(1)))
    }
}
