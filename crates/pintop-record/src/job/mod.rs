//! Reads a job's records back, on any machine.

mod detail;
mod holdings;
mod list;
mod output;
mod peaks;
mod runs;
mod summary;

pub use detail::{Detail, FirstEvent, Holding, NodeDetail, ProcessDetail};
pub use holdings::SharedSite;
pub use list::{Listed, list};
pub use peaks::{LimitPeak, ProcessRow, nearness};
pub use runs::{Directory, Run, Skipped};
pub use summary::{Sources, Summary};
