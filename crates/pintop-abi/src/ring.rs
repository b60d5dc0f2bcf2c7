//! The shared memory between one process and its collector. The process's threads write events, the
//! collector reads them, and nobody takes a lock. All zeroes is an empty ring.
//!
//! Each process has a ring of its own, so one that is killed or stopped in the middle of an event
//! holds up no other.

use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::*};

use crate::{
    event::{Event, Registers, STACK_WORDS, WORDS},
    walks::Walks,
};

pub const SLOTS: u64 = 1024;
pub const STACK_BUFFERS: usize = 4;
const MESSAGE_BYTES: usize = 8192;

/// The shared file is divided into parts of this size: first the [`Doorbell`], then one for each
/// ring. It is a multiple of every page size, and only the pages in use take memory.
pub const PART: usize = size_of::<Ring>().next_multiple_of(64 * 1024);

/// What all processes of one collector share.
#[repr(C)]
pub struct Doorbell {
    /// A futex that says how the collector is waiting; one of the constants below.
    pub state: AtomicU32,
    /// The collector has ended, so nobody need wait for it.
    pub is_closed: AtomicU32,
    /// Changes whenever the collector's main thread gets something done.
    pub heartbeat: AtomicU32,
    /// One more than the heartbeat at which a process gave up waiting. Nobody waits again until
    /// the heartbeat moves, so a collector that is stuck or dead costs the whole node one wait.
    pub stalled_at: AtomicU32,
    /// A futex that stays 0. The kernel wakes it when a traced process begins to exit.
    pub exits: AtomicU32,
}

impl Doorbell {
    pub const AWAKE: u32 = 0;
    /// It will look again shortly. Wake it only if a ring is filling or you wait for it.
    pub const NAPPING: u32 = 1;
    pub const ASLEEP: u32 = 2;

    /// Whether it is no use waiting for the collector.
    pub fn is_silent(&self) -> bool {
        self.is_closed.load(Relaxed) != 0
            || self.stalled_at.load(Relaxed) == self.heartbeat.load(Relaxed).wrapping_add(1)
    }
}

#[repr(C)]
struct Slot {
    /// One more than the position of the event that is ready in it.
    filled: AtomicU64,
    words: [AtomicU64; WORDS],
}

/// Keeps what the writers change and what the reader changes on different cache lines.
#[repr(C, align(128))]
struct Cursor(AtomicU64);

#[repr(C)]
struct StackHead {
    is_taken: AtomicU32,
    length: AtomicU32,
    registers: [AtomicU64; 4],
}

/// On pages of its own, which the collector can give back.
#[repr(C, align(4096))]
struct StackWords([AtomicU64; STACK_WORDS]);

/// A copy of the top of a stack.
#[derive(Clone, Copy)]
pub struct StackBuffer<'a> {
    head: &'a StackHead,
    /// All its room, used or not.
    pub space: &'a [AtomicU64; STACK_WORDS],
}

/// Text for the process to write to its stderr, when the collector cannot.
#[repr(C)]
pub struct Mailbox {
    /// 0 while it is empty.
    pub length: AtomicU32,
    pub bytes: [AtomicU8; MESSAGE_BYTES],
}

#[repr(C)]
pub struct Ring {
    /// The position after the last event whose wait is over.
    pub answered: AtomicU64,
    /// A futex that changes whenever the collector has done something that a writer may wait for.
    pub progress: AtomicU32,
    /// How many threads sleep on `progress`.
    pub waiters: AtomicU32,
    /// The process has mapped the ring. Without that, its silence says nothing.
    pub attached: AtomicU32,
    /// An event was lost, so tracing has stopped for good.
    pub stopped: AtomicU32,
    /// A bit for each kind of failure that has had a wait.
    pub failures_seen: AtomicU64,
    /// Until this value of [`crate::ticks`], only new kinds of failure wait.
    pub quiet_until: AtomicU64,
    /// The same for a failure that follows another, with no success between.
    pub repeats_quiet_until: AtomicU64,
    stack_heads: [StackHead; STACK_BUFFERS],
    head: Cursor,
    tail: Cursor,
    pub mailbox: Mailbox,
    slots: [Slot; SLOTS as usize],
    pub walks: Walks,
    stacks: [StackWords; STACK_BUFFERS],
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Event(Event),
    /// There is none, or a writer is still filling in the next one.
    Empty,
    /// The process has written over the ring.
    Damaged,
}

impl Ring {
    #[inline]
    fn slot(&self, position: u64) -> &Slot {
        &self.slots[(position % SLOTS) as usize]
    }

    /// The position of the next event that the reader will take.
    #[inline]
    pub fn position(&self) -> u64 {
        self.tail.0.load(Acquire)
    }

    #[inline]
    pub fn backlog(&self) -> u64 {
        self.head.0.load(SeqCst).saturating_sub(self.position())
    }

    /// The event's position, or `None` if the ring is full.
    #[inline]
    pub fn push(&self, event: &Event) -> Option<u64> {
        let next = |head: u64| {
            (head.saturating_sub(self.position()) < SLOTS).then_some(head.wrapping_add(1))
        };
        let position = self.head.0.fetch_update(SeqCst, Relaxed, next).ok()?;
        let slot = self.slot(position);
        for (cell, word) in slot.words.iter().zip(event.to_words()) {
            cell.store(word, Relaxed);
        }
        slot.filled.store(position.wrapping_add(1), Release);
        Some(position)
    }

    /// Whether [`Self::pop`] would give an event.
    pub fn has_event(&self) -> bool {
        let position = self.position();
        self.slot(position).filled.load(SeqCst) == position.wrapping_add(1)
    }

    /// For the one reader.
    #[inline]
    pub fn pop(&self) -> Next {
        let position = self.position();
        let slot = self.slot(position);
        if slot.filled.load(Acquire) != position.wrapping_add(1) {
            return Next::Empty;
        }
        let mut words = [0; WORDS];
        for (word, cell) in words.iter_mut().zip(&slot.words) {
            *word = cell.load(Relaxed);
        }
        self.tail.0.store(position.wrapping_add(1), Release);
        Event::from_words(words).map_or(Next::Damaged, Next::Event)
    }

    /// For the one reader, once the process has ended: passes a slot that a thread died in.
    pub fn skip_unfinished(&self) {
        self.tail.0.fetch_add(1, Release);
    }

    /// The number of a buffer that is now the caller's, unless the reader still has them all.
    pub fn take_stack_buffer(&self) -> Option<u16> {
        let is_free = |head: &StackHead| head.is_taken.swap(1, Acquire) == 0;
        self.stack_heads.iter().position(is_free).map(|n| n as u16)
    }

    pub fn stack_buffer(&self, number: u16) -> StackBuffer<'_> {
        let number = usize::from(number) % STACK_BUFFERS;
        StackBuffer {
            head: &self.stack_heads[number],
            space: &self.stacks[number].0,
        }
    }
}

impl StackBuffer<'_> {
    /// Takes as many of `words` as fit.
    #[inline]
    pub fn fill(&self, registers: Registers, words: impl Iterator<Item = u64>) {
        let Registers { ip, sp, fp, link } = registers;
        for (cell, value) in self.head.registers.iter().zip([ip, sp, fp, link]) {
            cell.store(value, Relaxed);
        }
        let stored = self.space.iter().zip(words);
        let length = stored.fold(0u32, |length, (cell, word)| {
            cell.store(word, Relaxed);
            length.wrapping_add(1)
        });
        self.head.length.store(length, Relaxed);
    }

    pub fn registers(&self) -> Registers {
        let [ip, sp, fp, link] = self
            .head
            .registers
            .each_ref()
            .map(|cell| cell.load(Relaxed));
        Registers { ip, sp, fp, link }
    }

    pub fn words(&self) -> &[AtomicU64] {
        let length = self.head.length.load(Relaxed) as usize;
        self.space.get(..length).unwrap_or_default()
    }

    /// For the reader, when it has unwound the copy.
    pub fn give_back(&self) {
        self.head.is_taken.store(0, Release);
    }
}

impl Mailbox {
    /// For the collector. Text that does not fit is cut off. False if the last message is still
    /// there.
    pub fn post(&self, text: &[u8]) -> bool {
        if self.length.load(Acquire) != 0 {
            return false;
        }
        for (cell, byte) in self.bytes.iter().zip(text) {
            cell.store(*byte, Relaxed);
        }
        let length = text.len().min(MESSAGE_BYTES);
        self.length.store(length as u32, Release);
        true
    }
}
