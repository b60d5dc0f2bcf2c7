//! From a tally of messages to evidence: which error came first, and what the log states of that
//! process, its node and its job.

mod all;
mod course;
mod device;
mod facts;
mod failure;
mod given;
mod limits;
mod platform;
mod size;
mod snapshot;
mod stack;

pub use all::log;
pub use given::Given;
