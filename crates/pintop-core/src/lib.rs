//! One model and one judge: every source fills [`evidence::Evidence`], and [`judge()`] turns it
//! into findings. Nothing here does I/O.
#![forbid(unsafe_code)]

pub mod drivers;
pub mod evidence;
pub mod figure;
pub mod finding;
pub mod fit;
pub mod forecast;
mod judge;
pub mod launch;
pub mod plan;
pub mod rules;
pub mod stacks;
pub mod text;
pub mod units;

pub use judge::{judge, usage};
pub use rules::Cause;
