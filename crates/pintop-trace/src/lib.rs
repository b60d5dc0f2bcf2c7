//! A running job to records.
//!
//! A [`parent`] starts each rank's command and stands in for it. One [`collector`] for the job on
//! each node takes the events of every traced process, samples the node, and has its `reporter`
//! write the record and print diagnoses. [`live`] asks a collector about a running process.

mod call_sites;
mod clock;
pub mod collector;
mod debug_files;
mod fortran;
mod identity;
mod ledger;
pub mod library;
pub mod live;
mod notice;
pub mod parent;
mod process;
mod protocol;
mod python;
mod renaming;
mod reporter;
mod room;
mod shared;
mod shrink;
pub mod symbols;
mod threads;
mod unwind;

pub use identity::identify;
pub use notice::{Notice, Place};
pub use protocol::{Settings, await_record};
pub use renaming::Renaming;
