//! Whether ranks that stand still move any data, and whether it arrives. Some of this costs firmware
//! commands, so it is read only at a standstill.

mod nccl;
mod ports;
mod reading;
mod shared;
mod sockets;

pub use nccl::{RasAnswer, ask_ras};
pub use reading::{Reading, Subject};
