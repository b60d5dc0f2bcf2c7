//! The call stacks of one process that its library can refer to by number.

use std::sync::Arc;

use pintop_abi::event::Call;
use pintop_frames::{python::PythonCall, unwind::Unwinder};

pub struct Known {
    pub addresses: Vec<u64>,
    /// The last call that was made from it, and that one's call site.
    pub site: Option<(Call, u16)>,
    pub python: Option<Arc<PythonCall>>,
}

#[derive(Default)]
pub struct Stacks {
    pub unwinder: Unwinder,
    /// By their numbers in the ring's table.
    pub known: Vec<Known>,
    /// The number of the last event's stack, if it has one.
    pub latest: Option<usize>,
    /// The library has copied a stack since its buffers were last released.
    pub has_copied: bool,
}

impl Stacks {
    pub fn forget_walks(&mut self) {
        (self.known, self.latest) = (Vec::new(), None);
    }
}
