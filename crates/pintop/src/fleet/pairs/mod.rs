//! Carries out `check --pairs`. Each node listens on a TCP port, and prints its address with a
//! random key through the launcher. The command that the user typed connects to every node, and
//! tells them round by round which queue pairs to make, connect and send through.

mod agent;
mod coordinator;
mod link;
mod nodes;
mod protocol;
mod timed;

pub use agent::Agent;
pub use coordinator::{Extent, Tested, Unreached, takes_part, test};
pub use protocol::Invitation;
