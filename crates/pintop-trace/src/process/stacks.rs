//! The call stacks of one process that its library can refer to by number.

use pintop_abi::event::Call;

use crate::unwind::Unwinder;

pub struct Known {
    pub addresses: Vec<u64>,
    /// The last call that was made from it, and that one's call site.
    pub site: Option<(Call, u16)>,
}

#[derive(Default)]
pub struct Stacks {
    pub unwinder: Unwinder,
    /// By their numbers in the ring's table.
    pub known: Vec<Known>,
}

impl Stacks {
    pub fn forget_walks(&mut self) {
        self.known = Vec::new();
    }
}
