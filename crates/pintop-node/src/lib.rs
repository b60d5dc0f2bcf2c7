//! Reads a live node into evidence, and judges nothing. No function here disturbs a process unless
//! its name says so. A process or device that vanishes while it is read is not an error.

mod cgroup;
pub mod counters;
pub mod cpus;
pub mod devices;
mod fabric;
pub mod holders;
pub mod holding;
pub mod installed;
pub mod libraries;
mod machine;
pub mod mappings;
mod nccl_files;
pub mod netlink;
mod origin;
mod owners;
pub mod process;
pub mod ranks;
pub mod regions;
mod root;
pub mod sample;
pub mod slurm;
pub mod snapshot;
pub mod thread;
pub mod traffic;
mod uverbs;
pub mod verbs;

pub use root::{Error, Result, Root};
