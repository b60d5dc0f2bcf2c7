//! Reads this node into a snapshot, and tests its adapters.

mod probe;
mod read;

pub use read::{Options, read};
