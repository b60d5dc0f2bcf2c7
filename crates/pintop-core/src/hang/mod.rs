//! The looks of all nodes as one picture of a job, which the rules for hangs read.

mod group;
mod nccl;
mod network;
mod picture;

pub use group::Group;
pub use nccl::Collectives;
pub use network::{Flow, Transfers};
pub use picture::{Looks, Picture};
