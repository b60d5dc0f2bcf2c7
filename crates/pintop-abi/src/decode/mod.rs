//! Turns a command that the kernel has just answered into an [`Action`](crate::event::Action).

mod cm;
mod fields;
mod legacy;
mod mlx5;
mod outcome;
mod span;
mod verbs;

pub use cm::{cm_write, socket_address};
pub use span::Memory;
pub use verbs::{ioctl, is_tracked_write, write};
