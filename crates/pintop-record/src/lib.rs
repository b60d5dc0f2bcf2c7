//! pintop's files: the records that tracing writes, the spool in which a site keeps them, and what
//! `job` reads back from them on any machine. Whatever weighs evidence is in core's judge.

mod destination;
mod folder;
mod frames;
mod history;
pub mod job;
mod line;
mod node;
mod parallel;
mod rank;
mod read;
pub mod snapshot;
mod spool;
mod write;

pub use destination::own_directory;
pub use folder::Folder;
pub use line::{Line, NodeHeader};
pub use node::NodeRecord;
pub use pintop_core::evidence::Incident;
pub use rank::*;
pub use read::{Contents, Reader, Timelines, Unreadable, read_header};
pub use spool::{Pruned, Spool, UserFolder, job_name};
pub use write::{EXTENSION, save_account};
