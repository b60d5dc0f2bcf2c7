//! Runs a command as its parent, like `time`. Whatever of ours fails, the command runs on.
//!
//! Once the command has started, the parent is one task that allocates nothing, and it keeps none of
//! the job's descriptors but stderr.

mod child;
mod connection;
mod preparation;
mod run;
mod signals;
mod stderr;
mod witness;

pub use child::end_as;
pub use run::{Options, run};
