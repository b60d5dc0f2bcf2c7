//! What belongs to a whole machine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    figure::{Figure, Gauge},
    units::Bytes,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HugePages {
    pub size: Bytes,
    pub total: u64,
    pub free: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gpus {
    /// `nvidia` or `amd`; `None` if the node has no GPU driver.
    pub vendor: Option<String>,
    /// Whether a peer-memory client lets `ibv_reg_mr` take GPU pointers.
    pub peer_memory: Option<bool>,
}

/// An x86 processor. Some libraries choose their defaults by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Processor {
    /// Linux's `X86_VENDOR_` number: 0 is Intel and 2 is AMD.
    pub vendor: u32,
    pub family: u32,
    pub model: u32,
}

impl Processor {
    pub const AMD: u32 = 2;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Node {
    pub host: Option<String>,
    pub kernel: Option<String>,
    pub page_size: Option<Bytes>,
    /// RAM that is not available, against all of it.
    pub memory: Gauge<Bytes>,
    /// OOM kills anywhere on the node around the time of a death.
    pub oom_kills: Option<u64>,
    pub max_map_count: Option<Figure>,
    /// `/dev/shm`.
    pub shm: Gauge<Bytes>,
    /// System V segments against `kernel.shmmni`.
    pub shm_segments: Gauge,
    pub huge_pages: Option<HugePages>,
    pub gpus: Option<Gpus>,
    /// Ranks of the job on this node.
    pub ranks: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processor: Option<Processor>,
}

impl Node {
    pub fn ram(&self) -> Option<Bytes> {
        self.memory.cap?.finite()
    }
}
