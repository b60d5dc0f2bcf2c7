//! The call stacks of one process that the collector has unwound already.
//!
//! A job that registers all the time does so from a few places. For each, the collector lists the
//! words of the stack that steered its walk: return addresses and saved frame pointers. If the
//! library finds the same words in the same places, the stack is the same, and it sends a number
//! instead of a copy. Entries are only ever added, so a reader never sees half of one.

use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering::*};

use crate::event::{Registers, STACK_WORDS};

const BUCKETS: usize = 256;
const MOST_WALKS: usize = 1024;
const MOST_LANDMARKS: usize = 16 * 1024;

/// A word that steered a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Landmark {
    /// In words above the stack pointer.
    pub place: u16,
    pub value: u64,
}

#[repr(C)]
struct Walk {
    sp: AtomicU64,
    fp: AtomicU64,
    /// One more than the number of the next walk in its bucket, or 0.
    next: AtomicU16,
    length: AtomicU16,
    first: AtomicU32,
}

#[repr(C)]
pub struct Walks {
    walks_used: AtomicU32,
    landmarks_used: AtomicU32,
    /// One more than the number of each bucket's newest walk, or 0.
    buckets: [AtomicU16; BUCKETS],
    walks: [Walk; MOST_WALKS],
    places: [AtomicU16; MOST_LANDMARKS],
    values: [AtomicU64; MOST_LANDMARKS],
}

/// Whether an address could be in the part of a stack that is copied.
#[inline]
pub fn is_on_stack(address: u64, sp: u64) -> bool {
    address.wrapping_sub(sp) / 8 < STACK_WORDS as u64
}

/// Code without frame pointers keeps anything in that register.
#[inline]
fn frame_pointer(registers: Registers) -> u64 {
    match is_on_stack(registers.fp, registers.sp) {
        true => registers.fp,
        false => 0,
    }
}

impl Walks {
    #[inline]
    fn bucket(&self, sp: u64) -> &AtomicU16 {
        &self.buckets[(sp >> 4 ^ sp >> 20) as usize % BUCKETS]
    }

    /// The number of the walk that this stack would repeat. `word` reads the stack at a place. It
    /// is asked for a place only if all lower landmarks match, so that place is in a live frame.
    #[inline(always)]
    pub fn find(&self, registers: Registers, word: impl Fn(u16) -> u64) -> Option<u16> {
        let fp = frame_pointer(registers);
        let mut link = self.bucket(registers.sp).load(Acquire);
        loop {
            let number = link.checked_sub(1)?;
            let walk = self.walks.get(usize::from(number))?;
            if walk.sp.load(Relaxed) == registers.sp && walk.fp.load(Relaxed) == fp {
                let first = walk.first.load(Relaxed) as usize;
                let range = first..first + usize::from(walk.length.load(Relaxed));
                let (places, values) = (self.places.get(range.clone())?, self.values.get(range)?);
                let matches = |(place, value): (&AtomicU16, &AtomicU64)| {
                    word(place.load(Relaxed)) == value.load(Relaxed)
                };
                if places.iter().zip(values).all(matches) {
                    return Some(number);
                }
            }
            // A chain leads to older walks, so this ends.
            link = walk.next.load(Relaxed).min(number);
        }
    }

    /// For the collector. `landmarks` are in rising order. Returns the walk's number, or `None` if
    /// the table is full.
    pub fn add(&self, registers: Registers, landmarks: &[Landmark]) -> Option<u16> {
        let number = self.walks_used.load(Relaxed) as usize;
        let first = self.landmarks_used.load(Relaxed) as usize;
        let range = first..first + landmarks.len();
        let walk = self.walks.get(number)?;
        let (places, values) = (
            self.places.get(range.clone())?,
            self.values.get(range.clone())?,
        );
        for ((place, value), landmark) in places.iter().zip(values).zip(landmarks) {
            place.store(landmark.place, Relaxed);
            value.store(landmark.value, Relaxed);
        }
        let bucket = self.bucket(registers.sp);
        walk.sp.store(registers.sp, Relaxed);
        walk.fp.store(frame_pointer(registers), Relaxed);
        walk.first.store(first as u32, Relaxed);
        walk.length.store(landmarks.len() as u16, Relaxed);
        walk.next.store(bucket.load(Relaxed), Relaxed);
        self.walks_used.store(number as u32 + 1, Relaxed);
        self.landmarks_used.store(range.end as u32, Relaxed);
        bucket.store(number as u16 + 1, Release);
        Some(number as u16)
    }
}
