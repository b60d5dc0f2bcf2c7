//! What `check` reports beside the causes: a test of its own that failed, a variable that has no
//! effect, and nodes that differ.

pub(crate) mod adapter;
pub(crate) mod compare;
mod id;
pub(crate) mod interruptions;
pub(crate) mod settings;

pub use id::Check;
