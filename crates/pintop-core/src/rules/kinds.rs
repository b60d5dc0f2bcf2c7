//! The kinds of cause, and of limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evidence::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Something ran out, or a request was more than the device takes.
    Limit,
    /// Something is broken, missing or set up wrongly.
    Fault,
    /// Errors that only follow from another rank's end.
    Echo,
    /// The job works, and could work better.
    Advice,
}

/// How often a cause turns out to be the one, in public reports whose evidence leaves it open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Prior {
    VeryRare,
    Rare,
    Occasional,
    Common,
}

/// Who shares a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Call,
    Process,
    Cgroup,
    Device,
    Node,
    Job,
}

/// What uses a limit up, and so which holders and call sites to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    Nothing,
    PinnedBytes,
    /// Objects of one kind, by all processes on the device.
    Shared(Object),
    /// Objects of any kind.
    Objects,
    /// The same, of all the job's ranks on the node.
    JobsObjects,
}
