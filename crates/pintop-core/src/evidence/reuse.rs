//! Memory that a process registered again after it had released it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Bytes;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reuse {
    /// Registrations of a range that had been registered before.
    pub repeats: u64,
    /// How many different ranges those were.
    pub buffers: u64,
    /// What the kernel took to make and release those registrations.
    pub seconds: f64,
    /// How long the process has run, in seconds.
    pub lifetime: f64,
    /// The most that it would have held, had it kept every range that came back.
    pub regions_needed: u64,
    pub bytes_needed: Bytes,
    /// There were more ranges than the tracer remembers.
    pub is_lower_bound: bool,
}
