//! What the lab's tests and benchmarks share.

pub mod advice;
pub mod measure;
mod recording;
mod scratch;
mod switch;

pub use scratch::{Ran, Scratch};
pub use switch::Switch;
