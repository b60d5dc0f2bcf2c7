//! Writes the node's record, prints diagnoses, and releases whoever waits for them.
//!
//! Debug information and file systems can be slow without bound, so each has a thread of its own,
//! and the thread that talks to the job waits for neither past a deadline.

mod hooks;
mod lookups;
mod messages;
mod request;
mod saver;
mod schedule;
mod turns;
mod waits;

pub use request::{Audience, Message, Reason, Request, Waiter};
pub use schedule::{Draw, start};
