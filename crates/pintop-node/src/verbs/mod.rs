//! libibverbs, loaded at run time so that pintop starts where it is absent.
#![allow(unsafe_code)]

mod context;
mod library;
mod loopback;
mod objects;

pub use context::{Context, maxima};
pub use loopback::{LoopbackError, Route};
pub use objects::{Domain, Region};
