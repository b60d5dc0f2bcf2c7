//! pintop's files. `record` is the format that tracing writes, and `job` reads a job's records
//! back on any machine.

pub mod job;
mod record;
pub mod snapshot;

pub use record::*;
