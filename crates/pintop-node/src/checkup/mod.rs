//! Whether nodes are fit for a job, and alike.

mod origin;
mod snapshot;
mod ucx;

pub use snapshot::{Adapter, Closed, FORMAT, LoadError, Loopback, Probe, Snapshot, Stop, Tested, Unreadable};
pub use ucx::installed_ucx;
