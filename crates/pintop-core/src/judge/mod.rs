//! The one judge. It asks the rules, weighs rival causes and orders the answers. Nothing after it
//! changes a confidence or an order: whatever should make it doubt is part of the evidence.

mod fleet;
mod growth;
pub mod job;
pub mod log;
mod planned;
mod process;
mod question;
mod remedies;
mod scale;
mod signs;
mod starting;

pub use fleet::{
    Check, Fleet, FleetDiagnosis, NodeVerdict, NodesFinding, PairSummary, RailSummary,
};
pub use growth::{Growth, will_level_off};
pub use planned::Planned;
pub use process::usage;
pub use question::Question;
pub use starting::Starting;

/// Judges evidence about a process, a job or a fleet.
pub fn judge<Q: Question>(question: Q) -> Q::Answer {
    question.answer()
}
