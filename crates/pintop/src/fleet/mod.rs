//! Reaches many nodes through a launcher such as srun, and collects their answers.

mod gathered;
pub mod hosts;
mod launcher;
pub mod pairs;
mod replies;
mod wire;

pub use gathered::{Gathered, Launcher};
pub use launcher::{Launch, LauncherState, interruption, program};
pub use replies::{Absence, AbsenceKind, Replies};
pub use wire::{Hello, Message};
