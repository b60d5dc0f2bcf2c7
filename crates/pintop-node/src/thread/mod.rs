//! One thread of a process, as the kernel shows it.

mod pause;
mod state;

pub use pause::{Paused, paused};
pub use state::{Sleep, Thread, ThreadState, transferred};
