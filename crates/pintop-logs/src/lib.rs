//! Text from a failed job to evidence.
//!
//! `input` unpacks files, and `scan` reads each stream in chunks, passing over what `filter` finds
//! nothing in. `text` undoes what launchers, loggers and mail did to the lines. `recognise` finds
//! the messages of `catalog`, and `tally` folds their repeats. `gather` turns the tally into a
//! [`pintop_core::log::Log`] for the judge.
#![forbid(unsafe_code)]

pub mod backtrace;
mod calls;
mod catalog;
mod chunks;
mod completion;
mod context;
mod earliest;
mod filter;
mod finder;
mod gather;
mod input;
pub mod job_end;
mod layer;
mod logs;
mod matched;
mod prefix;
mod recognise;
mod repeats;
mod request;
mod scan;
mod statement;
mod tables;
mod tally;
mod text;
mod words;

pub use catalog::messages;
pub use gather::Given;
pub use input::{Error, files};
pub use logs::{Logs, read};
