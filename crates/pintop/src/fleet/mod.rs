//! Reaches many nodes through a launcher such as srun, and collects their answers.

mod assess;
mod compare;
mod fold;
pub mod hosts;
mod launcher;
mod problems;
mod replies;
mod wire;

pub use compare::Difference;
pub use fold::{Fold, On, Verdict, check_ids};
pub use launcher::{Launch, LauncherState};
pub use problems::Problem;
pub use replies::{Absence, AbsenceKind, Replies};
pub use wire::{Hello, Message};
