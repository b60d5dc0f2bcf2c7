//! What the lab's tests and benchmarks share.

pub mod advice;
pub mod measure;
mod recording;
mod scratch;

pub use scratch::{Ran, Scratch};
