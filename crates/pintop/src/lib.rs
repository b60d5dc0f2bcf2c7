//! The command line: `commands` gather and judge, and `views` only draw.
#![forbid(unsafe_code)]

pub mod commands;
mod file;
pub mod output;
pub mod views;
