//! What the preloaded library and its parent share: the kernel's uverbs commands, the events decoded from
//! them, and the ring that carries those events.
#![no_std]

pub mod uverbs;
