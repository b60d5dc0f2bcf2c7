//! Text from a failed job to evidence.
//!
//! `scan` reads a stream in chunks, `clean` undoes what launchers and mail did to it, `recognise`
//! finds the messages of `catalog`, `tally` folds their repeats, and `reason` turns the tally into
//! evidence.
#![forbid(unsafe_code)]

mod calls;
mod catalog;
mod clean;
mod input;
mod prefix;
mod reason;
mod recognise;
mod scan;
mod statement;
mod tables;
mod tally;
mod texts;

pub use input::{Error, Logs, files};
pub use reason::{Account, Bearing, Given, Quote, Seen, Shape};
