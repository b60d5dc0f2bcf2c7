//! One model and one judge: every source fills [`evidence::Evidence`], and [`judge()`] turns it
//! into findings. Nothing here does I/O.
//!
//! Each layer uses only those before it: ids and units; `remedy`; `evidence`; `drivers`; `model`;
//! `stacks`; `finding`; `log`, `fabric`, `pairs` and `hang`; `rules`; `causes`; `checks`; `judge`; `plan`
//! and `fit`.
#![forbid(unsafe_code)]

pub mod call_path;
mod cause;
pub mod causes;
pub mod checks;
pub mod drivers;
pub mod evidence;
mod fabric;
pub mod figure;
pub mod finding;
pub mod fit;
pub mod forecast;
pub mod hang;
pub mod judge;
pub mod launch;
pub mod log;
pub mod mark;
pub mod model;
mod note;
pub mod pairs;
pub mod place;
pub mod plan;
pub mod platform;
pub mod remedy;
pub mod rules;
pub mod selection;
mod stack_id;
pub mod stacks;
mod stall;
pub mod text;
pub mod torchrun;
pub mod units;
mod version;

pub use cause::Cause;
pub use judge::{judge, usage};
