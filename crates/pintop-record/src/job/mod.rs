//! Reads a job's records back, on any machine.

mod detail;
mod endings;
mod files;
mod holdings;
mod launches;
mod list;
mod looks;
mod output;
mod peaks;
mod runs;
mod software;
mod summary;

pub use detail::{Detail, FirstEvent, Holding, NodeDetail, ProcessDetail};
pub use files::Skipped;
pub use holdings::SharedSite;
pub use list::{Listed, array_task_in, list};
pub use looks::looks_of_launch;
pub use output::Said;
pub use peaks::{LimitPeak, ProcessRow, nearness};
pub use runs::{Directory, Run};
pub use software::{AdapterType, Software};
pub use summary::{Sources, Summary};
