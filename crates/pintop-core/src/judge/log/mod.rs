//! Judges a job's logs: which messages count, how they bear on the first error, and what to run
//! where the log cannot decide.

mod errors;
mod explanation;
mod next;

mod conclusion;
mod signs;

pub use errors::{ErrorKind, Relation, Seen};
pub use explanation::Explanation;

pub use conclusion::Conclusion;
