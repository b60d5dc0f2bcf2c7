//! Judges a job's logs: which messages count, how they bear on the first error, and what to run
//! where the log cannot decide.

mod errors;
mod explanation;
mod next;

mod signs;
mod verdict;

pub use errors::{Bearing, ErrorKind, Seen};
pub use explanation::Explanation;

pub use verdict::Verdict;
