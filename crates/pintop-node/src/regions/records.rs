//! Finds libibverbs' own `struct ibv_mr` records in a process's memory. The layouts are the
//! library's ABI, from `<infiniband/verbs.h>`, for 64-bit programs.

use std::{io, mem::offset_of, ops::Range};

use rustc_hash::FxHashMap;

use super::{
    memory::{Memory, Progress, Word, halves, word},
    region::EVERYTHING,
};
use crate::uverbs::Descriptor;

/// `struct ibv_context`, for its offsets.
#[repr(C)]
struct Context {
    device: u64,
    ops: [u64; 32],
    cmd_fd: i32,
    async_fd: i32,
    num_comp_vectors: i32,
    mutex: libc::pthread_mutex_t,
    abi_compat: u64,
}

/// Handles are given out lowest first, and no device has a table this large.
const HANDLES: u32 = 1 << 26;
/// Below any address that a position-independent program has, so that a pointer is not taken for a
/// length.
const LENGTHS: Range<u64> = 1..1 << 45;
/// The most false matches that are remembered.
const MOST_REMEMBERED: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Where the record itself lies.
    pub at: u64,
    /// An index into the descriptors.
    pub context: usize,
    pub handle: u32,
    pub key: u32,
    pub address: u64,
    pub length: u64,
    pub backing: Backing,
    /// Whether the word before it is the size that glibc's allocator would have put there.
    pub has_chunk_header: bool,
}

/// What holds a region's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    Pinned,
    OnDemand,
    /// The record's address is then an offset into the buffer.
    DmaBuf,
}

impl Backing {
    /// From `mr_type` and `access`, which follow `struct ibv_mr` in rdma-core's `struct verbs_mr`
    /// (`libibverbs/driver.h`). An old library has other data there, which is unlikely to match.
    fn from(after: Word) -> Self {
        const TYPE_MR: u32 = 0;
        const TYPE_DMABUF_MR: u32 = 3;
        const ACCESS_ON_DEMAND: u32 = 1 << 6;
        /// The required flags, and the optional ones from relaxed ordering on.
        const ANY_ACCESS: u32 = 0x3ff | 0x3ff << 20;
        match halves(after) {
            [_, access] if access & !ANY_ACCESS != 0 => Self::Pinned,
            [TYPE_DMABUF_MR, _] => Self::DmaBuf,
            [TYPE_MR, access] if access & ACCESS_ON_DEMAND != 0 => Self::OnDemand,
            _ => Self::Pinned,
        }
    }
}

/// Every record whose context is open and whose PD belongs to that context, in order of where it
/// lies. Freed records and copies are among them.
pub fn find(
    memory: &Memory,
    descriptors: &[Descriptor],
    progress: Progress,
) -> io::Result<Vec<Record>> {
    let stray_bits = memory.stray_bits();
    let mut contexts: FxHashMap<(u64, u64), Option<usize>> = FxHashMap::default();
    let mut records: Vec<Record> = Vec::new();
    memory.scan(progress, |base, words| {
        for index in candidates(words, stray_bits) {
            let Some(&[context, pd, address, length, numbers, _remote_key, after]) =
                words[index..].first_chunk()
            else {
                break;
            };
            let (length, [handle, key]) = (word(length), halves(numbers));
            let fits =
                handle < HANDLES && key != 0 && (LENGTHS.contains(&length) || length == EVERYTHING);
            let (context, pd) = (word(context), word(pd));
            let at = base + 8 * index as u64;
            if !fits || records.last().is_some_and(|last| last.at >= at) {
                continue;
            }
            if contexts.len() > MOST_REMEMBERED {
                contexts.clear();
            }
            let found = contexts
                .entry((context, pd))
                .or_insert_with(|| open_context(memory, context, pd, descriptors));
            let has_chunk_header = index > 0 && is_chunk_size(words[index - 1]);
            let address = word(address);
            records.extend(found.map(|context| Record {
                at,
                context,
                handle,
                key,
                address,
                length,
                backing: Backing::from(after),
                has_chunk_header,
            }));
        }
    })?;
    Ok(records)
}

/// Where two pointers are followed by any word and what may be a length. This is where a scan's
/// time goes, so whole blocks are ruled out without a branch.
fn candidates(
    words: &[Word],
    stray_bits: impl Fn(Word) -> u64 + Copy,
) -> impl Iterator<Item = usize> {
    const BLOCK: usize = 64;
    let misfit = move |words: &[Word], at: usize| {
        let too_long = word(words[at + 3]).wrapping_add(1) >> const { LENGTHS.end.ilog2() + 1 };
        stray_bits(words[at]) | stray_bits(words[at + 1]) | too_long
    };
    let may_hold_one = move |start: &usize| {
        words[*start..]
            .first_chunk::<{ BLOCK + 3 }>()
            .is_none_or(|block| {
                // Only 0 has its top bit clear and then set by the subtraction.
                let mut zeros = 0;
                for at in 0..BLOCK {
                    let bits = misfit(block, at);
                    zeros |= bits.wrapping_sub(1) & !bits;
                }
                zeros >> 63 == 1
            })
    };
    let end = words.len().saturating_sub(3);
    let blocks = (0..end).step_by(BLOCK).filter(may_hold_one);
    blocks
        .flat_map(move |start| start..end.min(start + BLOCK))
        .filter(move |at| misfit(words, *at) == 0)
}

/// A provider's record is a `struct ibv_mr` and a little more; the low bits are flags.
fn is_chunk_size(before: Word) -> bool {
    (0x40..=0x207).contains(&word(before)) && word(before) & 0b1010 == 0
}

fn open_context(
    memory: &Memory,
    context: u64,
    pd: u64,
    descriptors: &[Descriptor],
) -> Option<usize> {
    if !memory.contains(context) || word(memory.read(pd, 1)?[0]) != context {
        return None;
    }
    let fields = memory.read(context, size_of::<Context>() / 8)?;
    let [descriptor, _] = halves(fields[offset_of!(Context, cmd_fd) / 8]);
    // __VERBS_ABI_IS_EXTENDED
    let is_context = word(fields[offset_of!(Context, abi_compat) / 8]) == u64::MAX;
    descriptors
        .iter()
        .position(|open| is_context && open.number == descriptor as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_a_candidate_wherever_it_lies_in_a_chunk() {
        let stray_bits = |value| word(value) ^ 0x1000;
        for (at, length) in (0..196).zip([1, LENGTHS.end - 1, EVERYTHING].into_iter().cycle()) {
            let mut words = [Word::default(); 200];
            words[at..at + 4].copy_from_slice(&[0x1000, 0x1000, 0, length].map(u64::to_ne_bytes));
            assert_eq!(candidates(&words, stray_bits).collect::<Vec<_>>(), [at]);
        }
    }
}
