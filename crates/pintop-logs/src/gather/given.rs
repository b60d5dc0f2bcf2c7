//! What the user knows and the log may lack.

use pintop_core::{evidence::Evidence, platform::Platform, stacks::Stack};

/// The user's options, which override what the log says.
#[derive(Clone, Debug, Default)]
pub struct Given {
    pub nodes: Option<u64>,
    pub ppn: Option<u64>,
    pub stack: Option<Stack>,
    /// A device's name or a driver's.
    pub device: Option<String>,
    pub platform: Platform,
    /// What `check` saw: one for each node and device.
    pub snapshots: Vec<Evidence>,
}
