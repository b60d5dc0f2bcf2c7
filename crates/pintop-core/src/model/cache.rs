//! A library's registration cache: how much it keeps, and what each buffer in it costs.

use super::amounts::Amounts;
use crate::units::Bytes;

/// The bounds on a rank's cache; `None` is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cache {
    pub regions: Option<u64>,
    pub bytes: Option<Bytes>,
}

impl Cache {
    /// Registers a buffer only while it is in use.
    pub const OFF: Self = Self {
        regions: Some(0),
        bytes: None,
    };

    /// What the bounds leave beside pools that they count too.
    pub fn beside(self, pools: Amounts) -> Self {
        Self {
            regions: self.regions.map(|most| most.saturating_sub(pools.mr_count)),
            bytes: self
                .bytes
                .map(|most| most - pools.pinned_bytes.unwrap_or_default()),
        }
    }

    /// How many of so many buffers stay registered. One in use always is.
    pub fn keeps(self, buffers: u64, each: Bytes) -> u64 {
        let by_size = self.bytes.map(|most| most.0 / each.0.max(1));
        [self.regions, by_size]
            .into_iter()
            .flatten()
            .fold(buffers, |kept, most| kept.min(most.max(1)))
    }
}

/// What the library makes of one of the program's buffers. A cache's bounds count that buffer once,
/// but the limits count all of this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferCost {
    /// The adapters that it is registered with.
    pub adapters: u64,
    /// Its registrations on each of them. Each is charged to memlock.
    pub registrations: u64,
    /// Further memory keys on each of them, which point at a registration and pin nothing.
    pub indirect_keys: u64,
}

impl BufferCost {
    pub const ONE_REGION: Self = Self {
        adapters: 1,
        registrations: 1,
        indirect_keys: 0,
    };

    /// How many times its bytes are charged to memlock.
    pub fn charges(self) -> u64 {
        self.adapters * self.registrations
    }

    /// The entries that it takes in one adapter's MR table.
    pub fn keys(self) -> u64 {
        self.registrations + self.indirect_keys
    }
}
