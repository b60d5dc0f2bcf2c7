//! The latest walks up a process's stacks. A job that registers all the time does so from a few
//! places, and checking that a stack is one seen before costs a fraction of unwinding it.

use std::collections::VecDeque;

use pintop_abi::event::Registers;

const MOST: usize = 32;

/// Where a walk begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Start {
    registers: Registers,
    words: usize,
}

impl Start {
    /// Of a copy of so many words.
    pub fn new(registers: Registers, words: usize) -> Self {
        let start = Self { registers, words };
        // Code without frame pointers keeps anything in that register.
        let fp = if start.is_on_stack(registers.fp) {
            registers.fp
        } else {
            0
        };
        Self {
            registers: Registers { fp, ..registers },
            words,
        }
    }

    fn is_on_stack(self, address: u64) -> bool {
        address.wrapping_sub(self.registers.sp) / 8 < self.words as u64
    }
}

struct Walk {
    start: Start,
    /// The words that steered it, each with its place in the copy.
    landmarks: Vec<(usize, u64)>,
    addresses: Vec<u64>,
}

#[derive(Default)]
pub struct Walks(VecDeque<Walk>);

impl Walks {
    pub fn find(&self, start: Start, word: impl Fn(usize) -> Option<u64>) -> Option<&[u64]> {
        let is_same = |walk: &&Walk| {
            walk.start == start
                && walk
                    .landmarks
                    .iter()
                    .all(|(place, value)| word(*place) == Some(*value))
        };
        self.0.iter().find(is_same).map(|walk| &*walk.addresses)
    }

    /// Of the words that a walk `read`, those matter that are return addresses or point into the
    /// stack.
    pub fn add(
        &mut self,
        start: Start,
        mut read: Vec<(usize, u64)>,
        is_return: impl Fn(u64) -> bool,
        addresses: &[u64],
    ) {
        read.retain(|(_, value)| start.is_on_stack(*value) || is_return(*value));
        self.0.truncate(MOST - 1);
        self.0.push_front(Walk {
            start,
            landmarks: read,
            addresses: addresses.into(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stack_with_the_same_returns_and_frame_pointers_is_the_same() {
        let start = |sp, fp| {
            Start::new(
                Registers {
                    ip: 9000,
                    sp,
                    fp,
                    link: 0,
                },
                3,
            )
        };
        let (seen, mut walks) = ([7, 816, 9100], Walks::default());
        walks.add(
            start(800, 1),
            seen.into_iter().enumerate().collect(),
            |word| word >= 9000,
            &[9000, 9099],
        );
        let find = |start, stack: [u64; 3]| walks.find(start, |place| stack.get(place).copied());
        assert_eq!(find(start(800, 2), [8, 816, 9100]), Some(&[9000, 9099][..]));
        for (start, stack) in [
            (start(800, 1), [7, 816, 9200]),
            (start(800, 1), [7, 808, 9100]),
            (start(800, 808), seen),
            (start(792, 1), seen),
        ] {
            assert_eq!(find(start, stack), None);
        }
    }
}
