//! What a library prints, and what that means. The tables are plain data; pintop-logs does the
//! matching.
//!
//! A row starts with one of the functions here, such as [`fails`] or [`sign`], and ends with
//! [`UnfinishedMessage::example`]. One test in pintop-logs reads every row's example.

mod builders;
mod row;

pub use builders::*;
pub use row::*;
