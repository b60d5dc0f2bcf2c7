//! The terms in which a stack's formulas are written: a job's shape goes in, and its needs come
//! out.

mod error;
mod formulas;
mod job;
mod needs;
mod sheet;

pub use error::Error;
pub use formulas::{Change, Flavour, Model};
pub use job::{Buffers, Job, MOST_NODES, Pattern, Peers};
pub use needs::{Amounts, Cache, Needs, Per, Term};
pub use sheet::Sheet;
