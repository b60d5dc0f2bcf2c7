//! Who holds a resource: processes on the node, and lines of code in a process.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    frame::Frame,
    memory::MemoryKind,
    object::{Object, PerObject},
};
use crate::{
    figure::Figure,
    units::{Bytes, Pid, count, counted},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Holder {
    /// `None` for the kernel.
    pub pid: Option<Pid>,
    pub rank: Option<u32>,
    pub same_job: bool,
    /// For another job's process: its command, user and job, as far as they can be seen.
    pub description: Option<String>,
    pub objects: PerObject<Option<Figure>>,
}

impl Holder {
    pub fn name(&self) -> String {
        let about = self
            .description
            .as_ref()
            .map(|text| format!(" ({text})"))
            .unwrap_or_default();
        match (self.rank.filter(|_| self.same_job), self.pid) {
            (Some(rank), _) => format!("rank {rank}"),
            (None, Some(pid)) if self.same_job => format!("pid {pid}"),
            (None, Some(pid)) => format!("another job's pid {pid}{about}"),
            (None, None) => self
                .description
                .clone()
                .unwrap_or_else(|| "the kernel".into()),
        }
    }
}

/// The objects of one kind that one call stack made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Site {
    pub object: Object,
    /// Innermost first; empty for objects whose stacks were dropped.
    pub stack: Vec<Frame>,
    pub count: u64,
    /// What they are charged.
    pub bytes: Bytes,
    /// The length of every region, if they all have the same.
    pub size: Option<Bytes>,
    pub memory: Option<MemoryKind>,
    /// `None` where the site is shown at its peak, or summed over processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
}

/// What a call site has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Activity {
    /// How many objects it has made, released or not.
    pub made: u64,
    /// From the first of them to the latest.
    pub seconds: f64,
}

/// `400 x 128 KiB (heap)`, `3 regions, 56 MiB`, `12 QPs`
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = self
            .memory
            .map(|kind| format!(" ({kind})"))
            .unwrap_or_default();
        match (self.object, self.size) {
            (Object::Mr, Some(size)) => write!(f, "{} x {size}{memory}", count(self.count)),
            (Object::Mr, None) => write!(
                f,
                "{}, {}{memory}",
                counted(self.count, "region"),
                self.bytes
            ),
            (object, _) => f.write_str(&counted(self.count, object.short())),
        }
    }
}
