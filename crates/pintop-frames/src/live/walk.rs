//! Finds the frames on a stack, with or without the thread's registers.
//!
//! A stack also holds the return addresses of calls that ended long ago, often as whole chains. So
//! each way here has its own reason to believe that a frame is alive.

use std::cmp::Reverse;

use pintop_abi::event::Registers;

use super::{
    calls::{self, Call},
    stack::{Copied, Stack},
};
use crate::unwind::follow::{Code, Start, Step, UNKNOWN};

const MOST_FRAMES: usize = 256;
const MOST_GAPS: usize = 4;
/// How far the search for a lost caller goes.
const LARGEST_FRAME: u64 = 1 << 20;

pub struct Walker<'a, 'm> {
    pub code: Code<'a>,
    pub stack: Stack<'m>,
}

#[derive(Default)]
pub struct Walk {
    /// Innermost first.
    pub steps: Vec<Step>,
    pub is_whole: bool,
}

/// A word of the stack that follows a call instruction.
#[derive(Clone, Copy)]
struct Return {
    slot: u64,
    address: u64,
    call: Call,
}

/// A frame, and the chain from it to the thread's first.
#[derive(Clone, Copy)]
struct Link {
    this: Return,
    /// The index of its caller's link.
    caller: Option<usize>,
    /// How many calls of the chain lead to the function of the next frame, and how many to another,
    /// which would have had to end in a jump.
    calls: u32,
    jumps: u32,
    /// The C library calls `main` through a pointer.
    is_past_main: bool,
}

impl Walker<'_, '_> {
    pub fn starting_at(&mut self, registers: Registers) -> Walk {
        self.walk(Start {
            registers,
            is_return: false,
        })
    }

    /// A return address that differs from an earlier copy has just been written by a call. The
    /// outermost such one has only living frames above it.
    pub fn by_change_since(&mut self, earlier: &Copied) -> Option<Walk> {
        let changed = Vec::from_iter(self.stack.copied.changes_since(earlier));
        let latest = changed.into_iter().find_map(|slot| self.return_at(slot))?;
        Some(self.through(latest)).filter(|it| it.is_whole)
    }

    /// A thread that sleeps is at the end of a chain in which each call leads to the function of
    /// the next frame, and the last to a function that enters the kernel.
    pub fn by_chain_to_the_kernel(&mut self) -> Option<Walk> {
        let slots = self.stack.copied.slots();
        let returns = Vec::from_iter(slots.filter_map(|it| self.return_at(it)));
        let mut links: Vec<Link> = Vec::new();
        for this in returns {
            links.extend(self.link(this, &links));
        }
        let ends = links
            .iter()
            .filter(|it| it.is_past_main && self.enters_the_kernel(it.this));
        let innermost = ends.min_by_key(|it| (it.jumps, Reverse(it.calls)))?;
        let chain = std::iter::successors(Some(innermost), |it| Some(&links[it.caller?]));
        let step = |it: &Link| Step {
            address: it.this.address - 1,
            sp: it.this.slot + 8,
        };
        let callee = self.callee(innermost.this);
        Some(Walk {
            steps: callee.into_iter().chain(chain.map(step)).collect(),
            is_whole: true,
        })
    }

    /// `None` unless this frame is the thread's first, or continues one of the outer ones.
    fn link(&mut self, this: Return, outer: &[Link]) -> Option<Link> {
        let (start, mut steps, mut has_read) = (self.start_at(this, false), Vec::new(), false);
        let word = |address| {
            has_read = true;
            self.stack.word(address)
        };
        if self.code.follow(start, 2, word, &mut steps) && steps.len() == 1 {
            return Some(Link {
                this,
                caller: None,
                calls: 0,
                jumps: 0,
                is_past_main: false,
            });
        }
        let function = self.code.function_of(this.address - 1).map(Call::To);
        let nearest = |test: &dyn Fn(Return) -> bool| outer.iter().rposition(|it| test(it.this));
        let index = match steps.get(1) {
            Some(caller) if cfg!(target_arch = "aarch64") => {
                nearest(&|it| it.address - 1 == caller.address)
            }
            Some(caller) => nearest(&|it| it.slot + 8 == caller.sp),
            None if has_read => None,
            // The size of this frame is known only by its frame pointer.
            None => nearest(&|it| Some(it.call) == function || it.call == Call::Computed),
        }?;
        let mut link = Link {
            this,
            caller: Some(index),
            ..outer[index]
        };
        match outer[index].this.call {
            call if Some(call) == function => link.calls += 1,
            Call::To(_) if !self.enters_the_kernel(outer[index].this) => link.jumps += 1,
            Call::Computed => link.is_past_main = true,
            _ => return None,
        }
        Some(link)
    }

    fn enters_the_kernel(&mut self, it: Return) -> bool {
        let (Call::To(function), Some(memory)) = (it.call, self.stack.memory) else {
            return false;
        };
        calls::enters_the_kernel(memory, function, |at| {
            self.code.function_of(at) == Some(function)
        })
    }

    /// The frames from that return address outward, and the function that was called there.
    fn through(&mut self, innermost: Return) -> Walk {
        let start = self.start_at(innermost, false);
        let mut walk = self.walk(start);
        walk.steps.splice(..0, self.callee(innermost));
        walk
    }

    fn callee(&mut self, of: Return) -> Option<Step> {
        let Call::To(address) = of.call else {
            return None;
        };
        self.code.module_of(address).map(|_| Step {
            address,
            sp: of.slot,
        })
    }

    fn walk(&mut self, mut start: Start) -> Walk {
        let mut steps = Vec::new();
        for _ in 0..MOST_GAPS {
            if self.follow(start, &mut steps) {
                return Walk {
                    steps,
                    is_whole: true,
                };
            }
            // The unwinder lacks the frame pointer, or the code has no tables.
            let last = steps.last().copied().unwrap_or(Step {
                address: start.registers.ip,
                sp: start.registers.sp,
            });
            match self.caller_of(last) {
                Some(caller) => start = self.start_at(caller, true),
                None => break,
            }
        }
        Walk {
            steps,
            is_whole: false,
        }
    }

    fn follow(&mut self, start: Start, steps: &mut Vec<Step>) -> bool {
        let is_whole = self
            .code
            .follow(start, MOST_FRAMES, |it| self.stack.word(it), steps);
        is_whole || steps.len() >= MOST_FRAMES
    }

    /// The nearest return address of a call to the frame's function; or else the nearest from which
    /// the stack can be followed to its end. A dead chain can end in a living frame, whose call then
    /// leads elsewhere. So a chain gives way to one that gets to such a call with fewer of them.
    fn caller_of(&mut self, frame: Step) -> Option<Return> {
        let function = self.code.function_of(frame.address).map(Call::To);
        let (mut slot, mut end) = (frame.sp & !7, frame.sp.saturating_add(LARGEST_FRAME));
        let mut best: Option<(Return, Vec<Step>)> = None;
        while slot < end && self.stack.word(slot).is_some() {
            if let Some(found) = self.return_at(slot) {
                if Some(found.call) == function {
                    return Some(found);
                }
                let (start, mut steps) = (self.start_at(found, true), vec![frame]);
                let may_be_better = best.as_ref().is_none_or(|(known, stray)| {
                    let outer = stray.iter().find(|it| it.address + 1 != known.address);
                    outer.is_some_and(|it| it.sp > slot + 8)
                });
                if may_be_better && self.follow(start, &mut steps) {
                    let stray = self.stray_calls(&steps);
                    if best.as_ref().is_none_or(|it| stray.len() < it.1.len()) {
                        (best, end) = (Some((found, stray)), steps.last()?.sp);
                    }
                }
            }
            slot += 8;
        }
        best.map(|(found, _)| found)
    }

    /// The frames whose call leads to another function than that of the frame inside them.
    fn stray_calls(&mut self, steps: &[Step]) -> Vec<Step> {
        let mut is_stray = |inner: Step, outer: Step| match calls::before(
            self.stack.memory?,
            outer.address + 1,
        )? {
            Call::To(called) => Some(called != self.code.function_of(inner.address)?),
            _ => None,
        };
        let pairs = steps
            .windows(2)
            .filter(|it| is_stray(it[0], it[1]) == Some(true));
        pairs.map(|it| it[1]).collect()
    }

    fn return_at(&mut self, slot: u64) -> Option<Return> {
        let address = self.code.address_in(self.stack.word(slot)?)?;
        let call = match self.stack.memory {
            Some(memory) => calls::before(memory, address)?,
            None => Call::Computed,
        };
        Some(Return {
            slot,
            address,
            call,
        })
    }

    /// The registers after that return. A callee that keeps a frame pointer has saved its caller's
    /// right below the return address. On Arm all do, and a frame begins where it points.
    fn start_at(&mut self, it: Return, keeps_frame_pointer: bool) -> Start {
        let saved = self.stack.word(it.slot - 8).unwrap_or(UNKNOWN);
        let (sp, fp) = match () {
            () if cfg!(target_arch = "aarch64") => (saved.max(it.slot + 8), saved),
            () if keeps_frame_pointer => (it.slot + 8, saved),
            () => (it.slot + 8, UNKNOWN),
        };
        let registers = Registers {
            ip: it.address,
            sp,
            fp,
            link: it.address,
        };
        Start {
            registers,
            is_return: true,
        }
    }
}
