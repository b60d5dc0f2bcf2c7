//! The stacks of a running process that has not asked for it.
//!
//! | The thread | Its stack begins at |
//! |---|---|
//! | sleeps | what `/proc` shows, or else the chain of calls that ends in a system call |
//! | runs | a sample by perf; or else a return address that has just changed; or else a pause |

mod calls;
mod capture;
mod perf;
mod stack;
mod target;
mod walk;

pub use capture::{Capture, Request, capture};
pub use perf::Tripwire;
pub use target::{Sample, Target};
