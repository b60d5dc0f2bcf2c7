//! libibverbs, loaded at run time so that pintop starts where it is absent.
#![allow(unsafe_code)]

mod context;
mod layouts;
mod library;
mod loopback;
mod objects;
mod queue_pair;
mod stream;

pub use context::{Context, maxima};
pub use objects::{Domain, Region};
pub use queue_pair::{QpAddress, QueuePair, Route, Sent};
pub use stream::{Stream, Streamed};
