//! The command line: `commands` gather and judge, and `views` only draw.
#![forbid(unsafe_code)]

pub mod cli;
pub mod commands;
mod file;
pub mod fleet;
pub mod output;
pub mod survey;
mod traced_job;
pub mod views;
