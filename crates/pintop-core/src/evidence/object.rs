//! The kinds of object that an adapter has tables for.

use std::ops::{Index, IndexMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
