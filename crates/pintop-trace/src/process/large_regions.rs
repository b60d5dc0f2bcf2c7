//! Whether a process's large regions are in host memory or on a GPU. NCCL keeps its small buffers on
//! the host even with GPUDirect.

use pintop_abi::event::{Action, Call};
use pintop_core::evidence::{LargeRegions, MemoryKind};
use pintop_node::mappings::Mapping;

const LARGE: u64 = 1 << 20;
/// Between two readings of the mappings.
const MOST_PENDING: usize = 256;

#[derive(Default)]
pub struct Places {
    pub found: LargeRegions,
    /// The addresses that have yet to be looked up.
    pending: Vec<u64>,
}

impl Places {
    #[inline]
    pub fn registered(&mut self, action: &Action) {
        match (action.call, action.values) {
            (Call::RegDmabufMr | Call::DevxDmabufUmem, _) => self.found.on_gpu += 1,
            (_, [address, length, ..]) if length >= LARGE && self.pending.len() < MOST_PENDING => {
                self.pending.push(address)
            }
            _ => {}
        }
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Call it for each of the process's mappings.
    pub fn look_up(&mut self, mapping: &Mapping) {
        let inside = (self.pending).extract_if(.., |it| (mapping.start..mapping.end).contains(it));
        let count = inside.count() as u64;
        // CUDA reserves the addresses of a GPU's memory with mappings that cannot be read.
        match count > 0 && (mapping.kind() == MemoryKind::Gpu || mapping.permissions[0] != b'r') {
            true => self.found.on_gpu += count,
            false => self.found.on_host += count,
        }
    }

    /// What is in no mapping has been freed.
    pub fn end_look_up(&mut self) {
        self.pending.clear();
    }
}
