//! One module for each command.

pub mod check;
pub mod explain;
pub mod export;
pub mod help;
pub mod jobs;
pub mod maps;
pub mod plan;
pub mod ps;
pub mod report;
pub mod run;
pub mod site;
pub mod stuck;
pub mod top;

mod fit;
mod flags;
mod outcome;

use flags::duration;
pub use outcome::Outcome;
