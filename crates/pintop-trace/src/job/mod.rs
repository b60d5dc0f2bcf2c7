//! Reads a job's records back, on any machine.

mod account;
mod runs;
mod summary;

pub use account::{Account, account};
pub use runs::{Directory, Run, Skipped};
pub use summary::{Death, JobFinding, LimitPeak, ProcessRow, SharedSite, State, Summary};
