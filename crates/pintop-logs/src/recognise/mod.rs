//! Finds the messages in clean text, and tallies them.

mod errors;
mod facts;
mod marks;
mod part;
mod waits;

pub use part::{FilePart, messages};
