//! The PCIe links between an adapter and the processor.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PciPath {
    /// The adapter's own first, and then those of the switches above it.
    pub links: Vec<PciLink>,
    /// How many slots feed the card's ports. A Socket Direct card has two.
    pub slots: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PciLink {
    /// The addresses of its lower and its upper end.
    pub device: String,
    pub bridge: String,
    pub now: PciMode,
    /// What each end could do.
    pub device_most: Option<PciMode>,
    pub bridge_most: Option<PciMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PciMode {
    /// Millions of transfers a second, on each lane.
    pub megatransfers: u32,
    pub lanes: u16,
}

impl PciMode {
    /// Each second and in each direction, after the encoding and before the packets' headers.
    pub fn megabits(self) -> u64 {
        let (data, all) = match self.megatransfers {
            ..=5_000 => (8, 10),
            5_001..=32_000 => (128, 130),
            _ => (242, 256),
        };
        u64::from(self.megatransfers) * u64::from(self.lanes) * data / all
    }

    /// The best that two ends have in common.
    pub fn shared(self, other: Self) -> Self {
        Self {
            megatransfers: self.megatransfers.min(other.megatransfers),
            lanes: self.lanes.min(other.lanes),
        }
    }
}

/// `16 GT/s x8`
impl fmt::Display for PciMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let speed = f64::from(self.megatransfers) / 1e3;
        write!(f, "{speed} GT/s x{}", self.lanes)
    }
}
