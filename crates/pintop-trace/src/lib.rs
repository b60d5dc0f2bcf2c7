//! A running job to records.
//!
//! [`launch`] prepares a rank's environment and then becomes its command. One [`collector`] for the
//! job on each node takes the events of every traced process, samples the node, and has its
//! `reporter` write the record and print diagnoses. [`live`] asks a collector about a running
//! process, and [`flush`] has it bring its record up to date. [`watch`] finds where the ranks are.

mod call_sites;
mod clock;
pub mod collector;
pub mod flush;
mod identity;
pub mod launch;
mod ledger;
pub mod library;
pub mod live;
mod lookout;
mod notice;
mod process;
mod protocol;
mod remote_look;
mod renaming;
mod reporter;
mod room;
mod shared;
mod shrink;
mod stderr;
mod threads;
pub mod watch;

pub use identity::identify;
pub use notice::{Notice, RecordLocation};
pub use protocol::Settings;
pub use renaming::{Renaming, name_code};
