//! The lines of Python behind a call stack. They are read from outside, and the process is never
//! paused for it.
//!
//! A failed call waits anyway, so its lines are exact. A call that succeeds has gone on by the time
//! that the collector hears of it, so a call site gets the line at which the thread is found soon
//! after, provided that it is then inside the same call of the library.

mod lines;
mod reader;

pub use lines::{PythonLines, Sample, Samples, with_python};
pub(crate) use reader::Interpreter;
pub use reader::PythonCall;
