//! The shared memory between traced processes and their parent: many writers, one reader, no locks.
//!
//! A writer claims a slot, fills it and publishes it. If it is killed or stopped in between, the
//! reader takes the slot back after a while; a writer that was only slow then finds its claim gone
//! and tries again, and a checksum catches whatever it scribbled over meanwhile. All zeroes is an
//! empty ring.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use crate::event::{Awaits, Event, StackCopy, WORDS};

pub const SLOTS: u64 = 8192;
/// The most of a stack that is copied. MPI libraries put paths and tables on it.
pub const STACK_WORDS: usize = 32 * 1024 / 8;
const ARENA_WORDS: u64 = 1024 * 1024 / 8;
pub const MAGIC: u64 = u64::from_le_bytes(*b"pintop\0\x01");

/// A slot's state is its lap times four, plus one of these.
const FREE: u64 = 0;
const CLAIMED: u64 = 1;
const READY: u64 = 2;

#[repr(C)]
struct Slot {
    state: AtomicU64,
    checksum: AtomicU64,
    words: [AtomicU64; WORDS],
}

/// Keeps what the writers change and what the reader changes on different cache lines.
#[repr(C, align(128))]
struct Cursor {
    events: AtomicU64,
    arena: AtomicU64,
}

#[repr(C)]
pub struct Answered {
    /// The position after the last event that has been answered.
    pub position: AtomicU64,
    /// Changes with it.
    pub futex: AtomicU32,
}

/// How the reader is waiting; the value of [`Ring::reader`].
pub mod reader {
    pub const AWAKE: u32 = 0;
    /// It will look again shortly; wake it only if the ring is filling or you wait for it.
    pub const NAPPING: u32 = 1;
    pub const ASLEEP: u32 = 2;
}

#[repr(C)]
pub struct Ring {
    pub magic: AtomicU64,
    /// A futex.
    pub reader: AtomicU32,
    /// By [`Awaits`].
    answered: [Answered; 2],
    /// A wait ran out, and the reader has not been seen since. Nobody waits again until it has.
    pub unanswered: AtomicU32,
    /// An event was lost, so tracing has stopped for good.
    pub stopped: AtomicU32,
    /// A bit for each kind of failure that has had a wait.
    pub failures_seen: AtomicU64,
    /// Until this time on CLOCK_MONOTONIC, in nanoseconds, only new kinds of failure wait.
    pub quiet_until: AtomicU64,
    head: Cursor,
    tail: Cursor,
    slots: [Slot; SLOTS as usize],
    /// Copies of stacks, in a circle, with room after it so that none has to wrap.
    arena: [AtomicU64; ARENA_WORDS as usize + STACK_WORDS],
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Event(Event),
    Empty,
    /// A writer is filling the next slot, or died doing so.
    Unfinished,
    /// An event was overwritten.
    Damaged,
}

fn state(position: u64, phase: u64) -> u64 {
    position / SLOTS * 4 + phase
}

fn checksum(position: u64, words: &[u64; WORDS]) -> u64 {
    words
        .iter()
        .fold(position, |sum, word| sum.rotate_left(7).wrapping_add(*word))
}

impl Ring {
    fn slot(&self, position: u64) -> &Slot {
        &self.slots[(position % SLOTS) as usize]
    }

    pub fn answered(&self, awaits: Awaits) -> &Answered {
        &self.answered[awaits as usize]
    }

    /// The position of the next event that the reader will take.
    pub fn position(&self) -> u64 {
        self.tail.events.load(SeqCst)
    }

    pub fn backlog(&self) -> u64 {
        self.head
            .events
            .load(SeqCst)
            .saturating_sub(self.position())
    }

    /// Whether the reader should be woken before anything has to be dropped.
    pub fn is_filling(&self) -> bool {
        let stacks = self
            .head
            .arena
            .load(Relaxed)
            .saturating_sub(self.tail.arena.load(Relaxed));
        self.backlog() > SLOTS / 8 || stacks > ARENA_WORDS / 4
    }

    /// Room for a copy of a stack, unless the reader is behind.
    pub fn reserve(&self, words: usize) -> Option<(StackCopy, &[AtomicU64])> {
        let (words, tail) = (words.min(STACK_WORDS) as u64, self.tail.arena.load(Acquire));
        let fits = |head: u64| {
            head.checked_add(words)
                .filter(|end| end.saturating_sub(tail) <= ARENA_WORDS)
        };
        let position = self.head.arena.fetch_update(AcqRel, Acquire, fits).ok()?;
        let copy = StackCopy {
            position,
            words: words as u32,
        };
        Some((copy, self.stack(copy)))
    }

    pub fn stack(&self, copy: StackCopy) -> &[AtomicU64] {
        let start = (copy.position % ARENA_WORDS) as usize;
        self.arena
            .get(start..start + copy.words as usize)
            .unwrap_or_default()
    }

    /// Gives a copy's room back, and says whether it stayed intact until now.
    pub fn release(&self, copy: StackCopy) -> bool {
        let intact = self.head.arena.load(Acquire).saturating_sub(copy.position) <= ARENA_WORDS;
        self.tail
            .arena
            .fetch_max(copy.position.saturating_add(copy.words.into()), Release);
        intact
    }

    /// Gives back all room, which includes what killed writers had reserved. For when the ring is
    /// empty.
    pub fn release_all(&self) {
        self.tail
            .arena
            .store(self.head.arena.load(Acquire), Release);
    }

    /// The event's position, or `None` if the ring is full.
    pub fn push(&self, event: &Event) -> Option<u64> {
        let words = event.to_words();
        // Each retry means that somebody else made progress, unless the job has scribbled over the
        // ring.
        for _ in 0..1000 {
            let position = self.claim()?;
            if let Some(position) = position.filter(|position| self.publish(*position, &words)) {
                return Some(position);
            }
        }
        None
    }

    /// `None` if the ring is full, and `Some(None)` if another writer was quicker.
    pub fn claim(&self) -> Option<Option<u64>> {
        let position = self.head.events.load(SeqCst);
        let free = state(position, FREE);
        let claimed =
            self.slot(position)
                .state
                .compare_exchange(free, free + CLAIMED, AcqRel, Acquire);
        if claimed.is_err_and(|found| found < free) {
            return None;
        }
        // Whoever sees a claimed slot moves the head on, in case its owner never does.
        let _ =
            self.head
                .events
                .compare_exchange(position, position.wrapping_add(1), SeqCst, Relaxed);
        Some(claimed.ok().map(|_| position))
    }

    fn publish(&self, position: u64, words: &[u64; WORDS]) -> bool {
        let slot = self.slot(position);
        slot.words
            .iter()
            .zip(words)
            .for_each(|(cell, word)| cell.store(*word, Relaxed));
        slot.checksum.store(checksum(position, words), Relaxed);
        slot.state
            .compare_exchange(
                state(position, CLAIMED),
                state(position, READY),
                SeqCst,
                Relaxed,
            )
            .is_ok()
    }

    /// Whether [`Self::pop`] would give an event.
    pub fn has_event(&self) -> bool {
        let position = self.position();
        self.slot(position).state.load(SeqCst) == state(position, READY)
    }

    /// For the one reader.
    pub fn pop(&self) -> Next {
        let position = self.position();
        let slot = self.slot(position);
        match slot.state.load(SeqCst) {
            found if found == state(position, READY) => {}
            found if found == state(position, CLAIMED) => return Next::Unfinished,
            _ => return Next::Empty,
        }
        let words = core::array::from_fn(|index| slot.words[index].load(Relaxed));
        let intact = slot.checksum.load(Relaxed) == checksum(position, &words);
        slot.state.store(state(position + SLOTS, FREE), Release);
        self.tail.events.store(position + 1, SeqCst);
        Event::from_words(words)
            .filter(|_| intact)
            .map_or(Next::Damaged, Next::Event)
    }

    /// For the one reader: takes an unfinished slot away from its writer.
    pub fn skip_unfinished(&self) {
        let position = self.position();
        let (claimed, free) = (state(position, CLAIMED), state(position + SLOTS, FREE));
        if self
            .slot(position)
            .state
            .compare_exchange(claimed, free, SeqCst, Relaxed)
            .is_ok()
        {
            self.tail.events.store(position + 1, SeqCst);
        }
    }
}
