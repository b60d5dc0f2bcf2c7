//! Whether a job will fit before it runs. A stack's model gives its needs, and the judge sets them against
//! the limits.

mod job;
mod model;
mod needs;
mod sheet;

pub use job::{Buffers, Job, MOST_NODES, Pattern, Peers};
pub use model::{Change, Choice, Flavour, Model, needs};
pub use needs::{Amounts, Cache, Needs, Per, Term};
pub use sheet::Sheet;

/// Why a job cannot be planned, in words for the user.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);
