//! The kinds of memory that a buffer can lie in.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryKind {
    Heap,
    Anonymous,
    HugePages,
    SharedMemory,
    File,
    Stack,
    Gpu,
    Unmapped,
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            [
                "heap",
                "anonymous",
                "huge pages",
                "shared memory",
                "file",
                "stack",
                "GPU",
                "unmapped",
            ][*self as usize],
        )
    }
}

/// What an address range lies in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub kind: MemoryKind,
    /// As in `/proc/PID/maps`, such as `rw-p`; the weakest over the range.
    pub permissions: Option<String>,
    pub path: Option<String>,
}
