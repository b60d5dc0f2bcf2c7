//! Reads a job's records back, on any machine.

mod account;
mod detail;
mod holdings;
mod peaks;
mod readers;
mod runs;
mod summary;
mod verdict;

pub use account::{Account, account};
pub use detail::{Detail, Holding, Mishap, NodeDetail, ProcessDetail};
pub use holdings::SharedSite;
pub use peaks::{LimitPeak, ProcessRow, height};
pub use runs::{Directory, Run, Skipped};
pub use summary::Summary;
pub use verdict::{Death, JobFinding, State};
