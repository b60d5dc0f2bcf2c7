//! Call stacks share most of their frames, so a file states each frame once, and stacks as lists of
//! numbers.

use std::mem;

use pintop_core::evidence::Frame;
use rustc_hash::FxHashMap;

/// The bytes that a record's stacks may come to when spelt out, as an answer has them; far above
/// what any collector writes.
const LARGEST: usize = 1 << 30;

/// Gives frames their numbers, in the order in which they turn up.
#[derive(Default)]
pub struct Numbering {
    numbers: FxHashMap<Frame, u32>,
}

/// The stacks of one line.
pub struct Numbered {
    /// Those that had no number yet.
    pub new_frames: Vec<Frame>,
    pub stacks: Vec<Vec<u32>>,
}

impl Numbering {
    /// Empties the stacks.
    pub fn take<'a>(&mut self, stacks: impl Iterator<Item = &'a mut Vec<Frame>>) -> Numbered {
        let mut new = Vec::new();
        let mut number = |frame: Frame| {
            let next = self.numbers.len() as u32;
            *self.numbers.entry(frame).or_insert_with_key(|frame| {
                new.push(frame.clone());
                next
            })
        };
        let numbered = stacks
            .map(|stack| mem::take(stack).into_iter().map(&mut number).collect())
            .collect();
        Numbered {
            new_frames: new,
            stacks: numbered,
        }
    }
}

/// The frames that a file has stated so far.
#[derive(Default)]
pub struct FrameTable {
    frames: Vec<Frame>,
    bytes_restored: usize,
}

impl FrameTable {
    /// Undoes [`Numbering::take`], or says why it cannot.
    pub fn restore<'a>(
        &mut self,
        new: Vec<Frame>,
        numbered: &[Vec<u32>],
        stacks: impl Iterator<Item = &'a mut Vec<Frame>>,
    ) -> Result<(), &'static str> {
        self.frames.extend(new);
        for (stack, numbers) in stacks.zip(numbered) {
            stack.reserve_exact(numbers.len().min(256));
            for number in numbers {
                let frame = self
                    .frames
                    .get(*number as usize)
                    .ok_or("a stack has a frame that no line states")?;
                let names = [
                    Some(&frame.module),
                    frame.function.as_ref(),
                    frame.file.as_ref(),
                ];
                self.bytes_restored += size_of::<Frame>()
                    + names
                        .into_iter()
                        .flatten()
                        .map(|name| name.len())
                        .sum::<usize>();
                if self.bytes_restored > LARGEST {
                    return Err("its stacks come to more than 1 GiB");
                }
                stack.push(frame.clone());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(module: &str) -> Frame {
        Frame {
            module: module.into(),
            ..Frame::default()
        }
    }

    #[test]
    fn a_frame_is_stated_once_and_every_stack_comes_back() {
        let (mut numbering, mut stated) = (Numbering::default(), FrameTable::default());
        for (modules, news) in [(["aba", "", "cb"], 3), (["c", "da", "d"], 1)] {
            let whole = modules.map(|stack| {
                stack
                    .chars()
                    .map(|name| frame(&name.to_string()))
                    .collect::<Vec<_>>()
            });
            let mut stacks = whole.clone();
            let Numbered {
                new_frames: new,
                stacks: numbered,
            } = numbering.take(stacks.iter_mut());
            assert!(new.len() == news && stacks.iter().all(Vec::is_empty));
            stated.restore(new, &numbered, stacks.iter_mut()).unwrap();
            assert_eq!(stacks, whole);
        }
    }

    #[test]
    fn an_unknown_frame_and_a_small_file_that_would_fill_memory_are_refused() {
        let restore = |frame, numbers| {
            FrameTable::default().restore(vec![frame], &[numbers], [Vec::new()].iter_mut())
        };
        assert!(
            restore(frame("a"), vec![1])
                .unwrap_err()
                .contains("no line states")
        );
        assert!(
            restore(frame(&"a".repeat(1 << 20)), vec![0; 100_000])
                .unwrap_err()
                .contains("1 GiB")
        );
    }
}
