//! The terms in which a stack's formulas are written: a job's shape goes in, and its needs come
//! out.

mod amounts;
mod cache;
mod calculation;
mod error;
mod formulas;
mod job;
mod needs;
mod row;
mod settings;

pub use amounts::Amounts;
pub use cache::{BufferCost, Cache};
pub use calculation::Calculation;
pub use error::Error;
pub use formulas::{Change, Model, Product};
pub use job::{Buffers, Job, MOST_NODES, Pattern, Peers};
pub use needs::{Needs, Per, Term};
pub use row::{Factor, Row};
pub use settings::Settings;
