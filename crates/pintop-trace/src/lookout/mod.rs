//! The collector's thread that looks at the ranks now and then, so that the record of a job that is
//! killed says where they were.

mod pace;
mod thread;

pub use thread::{Lookout, Seen};
