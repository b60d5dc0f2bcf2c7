//! A job's summary as text.

mod answer;
mod notes;
mod ports;
mod tables;
mod text;
mod verdict;

pub use answer::{Answer, RunRow};
pub use notes::{about_regions, date, extent, notes};
pub use text::{brief, in_full, report};
pub use verdict::{diagnosis, outcome, state_words};
