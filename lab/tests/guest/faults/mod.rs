//! `run` and `report` on faults that are not limits: each is named first, its advice works, and
//! what only looks like a fault raises no error.

mod connectx;
pub mod job;
pub mod soft_roce;
mod two_hosts;
