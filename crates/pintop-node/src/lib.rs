//! Reads a live node into evidence. Nothing here disturbs a process unless its name says so, and a
//! process or device that vanishes is ordinary.

mod cgroup;
pub mod checkup;
pub mod devices;
pub mod holders;
pub mod libraries;
mod machine;
pub mod mappings;
pub mod netlink;
pub mod process;
pub mod regions;
mod root;
pub mod survey;
pub mod verbs;

pub use root::{Error, Result, Root};
