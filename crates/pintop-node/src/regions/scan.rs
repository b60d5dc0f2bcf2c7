//! The default source: the records in a process's memory, less those that are freed or are copies.

use std::io;

use pintop_abi::uverbs::OBJECT_MR;
use pintop_core::{
    figure::{Bound, Figure},
    units::Bytes,
};
use rustc_hash::FxHashSet;

use super::{
    jemalloc,
    memory::{Memory, Progress},
    records::{self, Backing, Record},
    region::Region,
};
use crate::{
    process::Proc,
    uverbs::{Borrowed, Descriptor},
};

/// `expected` is the kernel's count, which decides only whether the allocator's free lists are worth
/// reading.
pub fn regions(
    process: Proc,
    memory: &Memory,
    descriptors: &[Descriptor],
    expected: Option<Figure>,
    progress: Progress,
) -> io::Result<Vec<Region>> {
    let mut records = records::find(memory, descriptors, progress)?;
    let is_as_expected =
        expected.is_some_and(|n| n.bound == Bound::Exact && n.value == records.len() as u64);
    if !is_as_expected {
        if records
            .iter()
            .filter(|record| record.has_chunk_header)
            .count()
            * 2
            > records.len()
        {
            records.retain(|record| record.has_chunk_header);
        } else if !records.is_empty() {
            records = jemalloc::live(memory, &records, progress)?.unwrap_or(records);
        }
    }
    for (context, descriptor) in descriptors.iter().enumerate() {
        let handles = Borrowed::from(process.pid, descriptor)
            .and_then(|borrowed| borrowed.handles(OBJECT_MR));
        if let Some(handles) = handles.ok().filter(|handles| handles.complete) {
            let live: FxHashSet<u32> = handles.list.into_iter().collect();
            records.retain(|record| record.context != context || live.contains(&record.handle));
        }
    }
    let identity = |record: &Record| {
        (
            record.address,
            record.length,
            record.context,
            record.handle,
            record.key,
        )
    };
    records.sort_unstable_by_key(identity);
    records.dedup_by_key(|record| identity(record));
    let region = |record: Record| {
        let region =
            Region::registered(record.address, record.length, &descriptors[record.context]);
        match record.backing {
            Backing::Pinned => region,
            Backing::OnDemand => Region {
                charged: Bytes(0),
                ..region
            },
            Backing::DmaBuf => region.in_dmabuf(Bytes(record.address)),
        }
    };
    Ok(records.into_iter().map(region).collect())
}
