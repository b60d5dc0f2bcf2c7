//! Tells freed records from live ones under jemalloc 5.
//!
//! Other allocators write a link over the start of what is freed, and so destroy the record.
//! jemalloc leaves it whole, and records what is free elsewhere: a bitmap for each slab, and a list for
//! each thread of the slots that it has cached. Both are found by their shape, since the library
//! may be linked statically and stripped. The layouts are those of `edata_t` and `cache_bin_t` in
//! 5.3, and of `extent_t` and `cache_bin_t` in 5.2.

use std::{io, ops::Range};

use rustc_hash::FxHashSet;

use super::{
    memory::{Memory, Progress, Word, halves, word},
    records::Record,
};

const IS_SLAB: u64 = 1 << 12;
/// Where a slab's size class lies among its bits, in 5.3 and in 5.2; its count of free slots
/// follows.
const CLASS_SHIFTS: [u32; 2] = [20, 18];
const BITMAP_OFFSET: u64 = 64;
/// The first size classes, which any provider's record fits in.
const CLASSES: [u64; 13] = [8, 16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256];
const SMALLEST_PAGE: u64 = 4096;
const LARGEST_SLAB: u64 = 1 << 20;

/// The records that are in use; `None` if jemalloc holds none of them. They must be in order of
/// `at`.
pub fn live(
    memory: &Memory,
    records: &[Record],
    progress: Progress,
) -> io::Result<Option<Vec<Record>>> {
    let within = |range: Range<u64>| {
        let index = |address| records.partition_point(|record| record.at < address);
        &records[index(range.start)..index(range.end)]
    };
    let (mut allocated, mut cached) = (None::<FxHashSet<u64>>, FxHashSet::default());
    let stray_bits = memory.stray_bits();
    memory.scan(progress, |base, words| {
        for index in (0..words.len()).filter(|index| stray_bits(words[*index]) == 0) {
            // What begins so many words before this pointer.
            let window = |before: usize| words[index.checked_sub(before)?..].first_chunk();
            let at = (base + 8 * index as u64).wrapping_sub(8);
            if let Some(header) = window(1)
                && let Some(extent) =
                    slab_extent(at, header).filter(|extent| !within(extent.clone()).is_empty())
                && let Some(slab) = Slab::read(memory, at, word(header[0]), extent.clone())
            {
                let used = within(extent)
                    .iter()
                    .map(|record| record.at)
                    .filter(|at| slab.is_allocated(*at));
                allocated.get_or_insert_default().extend(used);
            }
            if let Some(list) = window(0)
                .and_then(cached_in_5_3)
                .or_else(|| cached_in_5_2(window(2)?))
            {
                let slots = memory.read(list.start, (list.end - list.start) as usize / 8);
                cached.extend(slots.into_iter().flatten().map(word));
            }
        }
    })?;
    let is_live = |allocated: &FxHashSet<u64>, at| allocated.contains(&at) && !cached.contains(&at);
    Ok(allocated.map(|allocated| {
        records
            .iter()
            .filter(|record| is_live(&allocated, record.at))
            .copied()
            .collect()
    }))
}

/// The addresses that a slab's header describes: it begins with its bits, its address and its size.
fn slab_extent(at: u64, window: &[Word; 9]) -> Option<Range<u64>> {
    let (start, size) = (word(window[1]), word(window[2]) & !(SMALLEST_PAGE - 1));
    let fits = at.is_multiple_of(64)
        && word(window[0]) & IS_SLAB != 0
        && start.is_multiple_of(SMALLEST_PAGE)
        && (1..=LARGEST_SLAB).contains(&size);
    fits.then(|| start..start.saturating_add(size))
}

struct Slab {
    start: u64,
    slot: u64,
    /// A set bit is a free slot.
    bitmap: Vec<Word>,
}

impl Slab {
    /// Only a header whose count of free slots matches its bitmap is believed.
    fn read(memory: &Memory, header: u64, bits: u64, extent: Range<u64>) -> Option<Self> {
        let size = extent.end - extent.start;
        CLASS_SHIFTS.into_iter().find_map(|shift| {
            // The two bits below the class are its state, or the top of it, and zero while it is in
            // use.
            let is_active = bits >> (shift - 2) & 0b11 == 0;
            let slot = *CLASSES.get((bits >> shift & 0xff) as usize)?;
            (is_active && slot >= 48 && size.is_multiple_of(slot)).then_some(())?;
            let bitmap =
                memory.read(header + BITMAP_OFFSET, (size / slot).div_ceil(64) as usize)?;
            let free: u32 = bitmap.iter().map(|group| word(*group).count_ones()).sum();
            (u64::from(free) == bits >> (shift + 8) & 0x3fff).then_some(Self {
                start: extent.start,
                slot,
                bitmap,
            })
        })
    }

    fn is_allocated(&self, address: u64) -> bool {
        let (offset, index) = (address - self.start, (address - self.start) / self.slot);
        offset.is_multiple_of(self.slot)
            && word(self.bitmap[index as usize / 64]) >> (index % 64) & 1 == 0
    }
}

/// A bin is the head of its list, a counter, and the low 16 bits of the list's low-water, full and
/// empty positions. The lists of a thread's bins lie end to end, which identifies them.
fn cached_in_5_3(window: &[Word; 9]) -> Option<Range<u64>> {
    let bin = |index: usize| {
        let (head, [_, _, a, b, c, d, ..]) = (word(window[3 * index]), window[3 * index + 2]);
        let (full, empty) = (u16::from_ne_bytes([a, b]), u16::from_ne_bytes([c, d]));
        (full != empty && head.is_multiple_of(8)).then_some(())?;
        let start = head.checked_sub((head as u16).wrapping_sub(full).into())?;
        Some((
            start,
            head,
            head.checked_add(empty.wrapping_sub(head as u16).into())?,
        ))
    };
    let (_, head, end) = bin(0)?;
    let (next_start, _, next_end) = bin(1).filter(|(start, ..)| *start == end)?;
    (bin(2)?.0 == next_end && next_end - next_start <= u64::from(u16::MAX) && head < end)
        .then_some(head..end)
}

/// A bin is its low-water mark and count, a counter, and the end of its list, which has room for 20
/// to 200.
fn cached_in_5_2(window: &[Word; 9]) -> Option<Range<u64>> {
    let bin = |index: usize| {
        let (end, [low_water, count]) = (word(window[3 * index + 2]), halves(window[3 * index]));
        let room = end
            .checked_sub(word(window[3 * index - 1]))
            .filter(|room| (160..=1600).contains(room))?;
        let fits = room.is_multiple_of(16)
            && u64::from(count) * 8 <= room
            && low_water.wrapping_add(1) <= count + 1;
        fits.then(|| end - u64::from(count) * 8..end)
    };
    bin(1).filter(|list| !list.is_empty() && bin(2).is_some())
}
