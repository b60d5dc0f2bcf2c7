//! Asks NCCL's RAS, a thread in each of its processes, how many collectives every rank has launched.

mod answer;
mod client;

pub use answer::RasAnswer;
pub use client::ask_ras;
