//! What the collector knows of one process.

mod config_files;
mod events;
pub mod failures;
mod growth;
mod large_regions;
mod network;
mod python;
mod reuse;
mod sampling;
mod series;
mod stacks;
mod traced;
mod untraced;

pub use network::DeviceNames;
pub use series::Change;
pub use traced::Traced;
