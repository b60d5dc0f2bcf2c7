//! Checksums of the shared memory through which the ranks of a node talk. Every message changes some
//! of it.

use std::{fs::File, hash::BuildHasher, os::unix::fs::FileExt};

use pintop_core::evidence::MemoryKind;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{mappings::Mapping, process::Proc};

/// Libraries keep their queues at the start of a segment.
const MOST_OF_A_SEGMENT: u64 = 4 << 20;
const MOST_PAGES: usize = 16 << 10;

/// By each page's file and offset.
#[derive(Default)]
pub struct Checksums(FxHashMap<(u64, u64), u64>);

/// A device's memory is never read.
fn is_for_messages(mapping: &Mapping) -> bool {
    let is_open_mpis =
        ["vader_segment", "sm_segment"].map(|it| mapping.file_name().starts_with(it));
    mapping.permissions == *b"rw-s"
        && !mapping.name.contains("pintop")
        && (mapping.kind() == MemoryKind::SharedMemory || is_open_mpis.contains(&true))
}

impl Checksums {
    /// Reads only pages that the process has in memory, so that none is made for us.
    pub fn add(&mut self, process: Proc, memory: &File) -> Option<()> {
        let table = File::open(process.root.path(&process.file("pagemap"))).ok()?;
        let mut page = vec![0; rustix::param::page_size()];
        let size = page.len() as u64;
        for mapping in process.mappings().ok()?.into_iter().filter(is_for_messages) {
            let pages = (mapping.end - mapping.start).min(MOST_OF_A_SEGMENT) / size;
            let mut entries = vec![0; pages as usize * 8];
            table
                .read_exact_at(&mut entries, mapping.start / size * 8)
                .ok()?;
            for (index, entry) in (0..).zip(entries.as_chunks::<8>().0) {
                let key = (mapping.inode, mapping.offset + index * size);
                let is_present = u64::from_ne_bytes(*entry) >> 63 == 1;
                if is_present
                    && self.0.len() < MOST_PAGES
                    && !self.0.contains_key(&key)
                    && memory
                        .read_exact_at(&mut page, mapping.start + index * size)
                        .is_ok()
                {
                    self.0.insert(key, FxBuildHasher.hash_one(&page));
                }
            }
        }
        Some(())
    }

    pub fn differ_from(&self, earlier: &Self) -> bool {
        (self.0.iter()).any(|(key, sum)| earlier.0.get(key).is_some_and(|it| it != sum))
    }
}
