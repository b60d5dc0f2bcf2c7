//! The one judge. It asks the rules, weighs rival causes, and orders and groups the answers. It names
//! no cause, and would work with any list of them.

mod candidate;
mod fleet;
mod group;
mod growth;
mod hang;
pub mod job;
pub mod log;
mod order;
mod planned;
mod process;
mod question;
mod remedies;

mod signs;
mod starting;

pub use fleet::{Fleet, FleetDiagnosis, NodeSummary, NodesFinding};
pub use growth::{Growth, will_level_off};
pub use hang::HangDiagnosis;
pub use planned::Planned;
pub use process::usage;
pub use question::Question;
pub use starting::Starting;

/// Judges evidence about a process, a job or a fleet.
pub fn judge<Q: Question>(question: Q) -> Q::Answer {
    question.answer()
}
