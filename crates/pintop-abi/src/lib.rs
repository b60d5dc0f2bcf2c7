//! What the preloaded library and the collector share: the kernel's commands, the events decoded
//! from them, and the ring that carries those events.
#![no_std]

pub mod decode;
pub mod event;
pub mod link;
pub mod program;
pub mod ring;
pub mod text;
pub mod ticks;
pub mod uverbs;
pub mod walks;
