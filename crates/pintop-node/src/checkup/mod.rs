//! Whether nodes are fit for a job, and alike: [`take`] reads one into a [`Snapshot`], a [`Launch`]
//! brings in those of many, and a [`Fold`] judges and compares them.

mod assess;
mod compare;
mod fold;
pub mod hosts;
mod launcher;
mod origin;
mod probe;
mod problems;
mod roll;
mod snapshot;
mod take;
mod ucx;
mod wire;

pub use compare::Difference;
pub use fold::{Fold, On, Verdict, check_ids};
pub use launcher::{Launch, LauncherState};
pub use problems::Problem;
pub use roll::{Absence, AbsenceKind, Roll};
pub use snapshot::{
    Adapter, Closed, FORMAT, LoadError, Loopback, Probe, Snapshot, Stop, Tested, Unreadable,
};
pub use take::{Checks, take};
pub use ucx::installed_ucx;
pub use wire::{Hello, Message};
