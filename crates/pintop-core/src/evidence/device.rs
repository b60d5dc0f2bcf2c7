//! An adapter, and the objects that it has tables for.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CallKind;
use crate::{
    drivers::{self, Driver},
    figure::{Cap, Figure, Gauge},
    units::Bytes,
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Object {
    #[default]
    Mr,
    Qp,
    Cq,
    Srq,
    Context,
}

impl Object {
    pub const ALL: [Self; 5] = [Self::Mr, Self::Qp, Self::Cq, Self::Srq, Self::Context];

    pub fn noun(self) -> &'static str {
        [
            "memory region",
            "queue pair",
            "completion queue",
            "shared receive queue",
            "context",
        ][self as usize]
    }

    pub fn short(self) -> &'static str {
        ["MR", "QP", "CQ", "SRQ", "context"][self as usize]
    }

    pub fn made_by(self) -> CallKind {
        [
            CallKind::Region,
            CallKind::QueuePair,
            CallKind::CompletionQueue,
            CallKind::SharedQueue,
            CallKind::Context,
        ][self as usize]
    }
}

/// One value for each kind of object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PerObject<T> {
    pub mr: T,
    pub qp: T,
    pub cq: T,
    pub srq: T,
    pub context: T,
}

impl<T> PerObject<T> {
    pub fn from_fn(mut value: impl FnMut(Object) -> T) -> Self {
        let [mr, qp, cq, srq, context] = Object::ALL.map(&mut value);
        Self {
            mr,
            qp,
            cq,
            srq,
            context,
        }
    }
}

impl<T> Index<Object> for PerObject<T> {
    type Output = T;
    fn index(&self, object: Object) -> &T {
        [&self.mr, &self.qp, &self.cq, &self.srq, &self.context][object as usize]
    }
}

impl<T> IndexMut<Object> for PerObject<T> {
    fn index_mut(&mut self, object: Object) -> &mut T {
        match object {
            Object::Mr => &mut self.mr,
            Object::Qp => &mut self.qp,
            Object::Cq => &mut self.cq,
            Object::Srq => &mut self.srq,
            Object::Context => &mut self.context,
        }
    }
}

/// The largest single object that a device takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueCaps {
    pub max_qp_wr: Option<u64>,
    pub max_sge: Option<u64>,
    pub max_cqe: Option<u64>,
    pub max_srq_wr: Option<u64>,
    pub max_srq_sge: Option<u64>,
    pub max_mr_size: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Port {
    pub number: u32,
    /// Such as `ACTIVE` or `DOWN`.
    pub state: String,
    pub link_layer: String,
    pub rate: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Device {
    /// Such as `mlx5_0`; empty if only the driver is known.
    pub name: String,
    /// Such as `mlx5`, where the name does not tell.
    pub driver: Option<String>,
    pub firmware: Option<String>,
    pub board: Option<String>,
    pub ports: Vec<Port>,
    /// The driver's module parameters.
    pub parameters: BTreeMap<String, String>,
    /// What the device advertises.
    pub max: PerObject<Option<Figure>>,
    pub caps: QueueCaps,
    /// Over all processes and the kernel.
    pub used: PerObject<Option<Figure>>,
    /// Translation table entries in use. No interface reports them, so they are always modelled.
    pub mtt_entries: Option<Figure>,
    /// Bytes that the job has registered with it.
    pub registered: Option<Figure<Bytes>>,
}

impl Device {
    pub fn driver(&self) -> Option<&'static Driver> {
        self.driver
            .as_deref()
            .and_then(drivers::find)
            .or_else(|| drivers::find(&self.name))
    }

    /// A table's use against its advertised size, or else against the driver's usual one.
    pub fn table(&self, object: Object) -> Gauge {
        let max = self.max[object].or_else(|| self.driver()?.table_size(object, self));
        Gauge {
            used: self.used[object],
            cap: max.map(Cap::Limit),
        }
    }

    pub fn parameter(&self, name: &str) -> Option<u64> {
        self.parameters.get(name)?.trim().parse().ok()
    }
}

impl Port {
    pub fn is_active(&self) -> bool {
        self.state == "ACTIVE"
    }
}
