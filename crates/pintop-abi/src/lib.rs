//! What the preloaded library and its parent share: the kernel's uverbs commands, the events
//! decoded from them, and the ring that carries those events.
#![no_std]

pub mod decode;
pub mod event;
pub mod ring;
pub mod uverbs;

/// Holds the path at which a traced process finds the ring.
pub const RING_VARIABLE: &core::ffi::CStr = c"PINTOP_RING";
