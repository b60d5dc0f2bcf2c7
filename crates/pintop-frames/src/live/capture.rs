//! Gets the stacks of many threads at once, each in the gentlest way that works.

use std::{ops::Range, thread::sleep, time::Duration};

use pintop_abi::event::Registers;
use pintop_core::units::Pid;
use pintop_node::{
    Root,
    thread::{Thread, ThreadState, paused},
};

use super::{
    perf::Sampler,
    stack::Copied,
    target::{Sample, Target},
};
use crate::unwind::{Binaries, follow::UNKNOWN};

/// The pauses between tries double from the first to the longest. A thread that shares its core
/// with many others needs them all.
const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(64);
const MOST_TRIES: u32 = 16;
/// A stack that has not changed after so many tries belongs to a loop without calls.
const MOST_COMPARISONS: u32 = 10;
/// How much of a stack is copied. The rest can be read later, unless the memory is closed to us.
const TOP: usize = 16 << 10;
const TOP_WITHOUT_MEMORY: usize = 64 << 10;
/// How much of a stack is searched, where nothing says how much of it is in use.
const MOST_SEARCHED: u64 = 512 << 10;

pub struct Request<'a> {
    pub target: &'a mut Target,
    pub thread: Pid,
    /// The thread may be paused if it has still slept this often, and read and written this much.
    pub pause_if_still: Option<(u64, Option<u64>)>,
}

#[derive(Default)]
pub struct Capture {
    /// `None` if the thread has exited.
    pub state: Option<ThreadState>,
    pub is_napping: bool,
    pub was_paused: bool,
    pub sample: Option<Sample>,
}

/// A request that is under way.
struct Attempt<'a> {
    request: Request<'a>,
    capture: Capture,
    is_done: bool,
    /// `None` until the thread is found running.
    sampler: Option<Option<Sampler>>,
    first_copy: Option<Copied>,
}

/// The answers are in the order of the requests.
pub fn capture(requests: Vec<Request>, binaries: &mut Binaries) -> Vec<Capture> {
    let begin = |request| Attempt {
        request,
        capture: Capture::default(),
        is_done: false,
        sampler: None,
        first_copy: None,
    };
    let (mut attempts, root): (Vec<Attempt>, _) =
        (requests.into_iter().map(begin).collect(), Root::live());
    for round in 0..MOST_TRIES {
        for attempt in attempts.iter_mut().filter(|it| !it.is_done) {
            let thread = root
                .process(attempt.request.target.pid)
                .thread(attempt.request.thread);
            attempt.is_done = attempt.advance(thread, round, binaries);
            if attempt.is_done {
                (attempt.sampler, attempt.first_copy) = (None, None);
            }
        }
        if attempts.iter().all(|it| it.is_done) {
            break;
        }
        sleep((FIRST_PAUSE * (1 << round)).min(LONGEST_PAUSE));
    }
    attempts.into_iter().map(|it| it.capture).collect()
}

impl Attempt<'_> {
    /// Says whether it is done.
    fn advance(&mut self, thread: Thread, round: u32, binaries: &mut Binaries) -> bool {
        if let Some(it) = self.sampler.iter().flatten().find_map(Sampler::sample) {
            self.capture.sample = self.unwind(it.registers, Some(&it.values), it.stack, binaries);
            return true;
        }
        self.capture.state = thread.state();
        let Some(state) = self.capture.state else {
            return true;
        };
        self.request.target.refresh(state.layout);
        if !state.is_running() {
            return self.while_asleep(thread, state, binaries);
        }
        let has_memory = self.request.target.memory().is_some();
        let size = if has_memory { TOP } else { TOP_WITHOUT_MEMORY };
        if self
            .sampler
            .get_or_insert_with(|| Sampler::start(thread.id, size))
            .is_some()
        {
            return false;
        }
        self.capture.sample = self.by_change(binaries);
        if self.capture.sample.is_some() || self.first_copy.is_some() && round < MOST_COMPARISONS {
            return self.capture.sample.is_some();
        }
        self.capture.sample = self.by_pause(thread, binaries);
        true
    }

    fn unwind(
        &mut self,
        registers: Registers,
        values: Option<&[u64]>,
        stack: Copied,
        binaries: &mut Binaries,
    ) -> Option<Sample> {
        (self.request.target).sample(binaries, stack, values, |it| {
            Some(it.starting_at(registers))
        })
    }

    /// False if it woke up meanwhile.
    fn while_asleep(
        &mut self,
        thread: Thread,
        state: ThreadState,
        binaries: &mut Binaries,
    ) -> bool {
        let sleep = thread.sleep();
        let range = sleep.map(|it| it.sp..it.sp.saturating_add(TOP as u64));
        let Some(stack) = range.or(self.whole_stack()).and_then(|it| self.copy(it)) else {
            return true;
        };
        if thread.state() != Some(state) {
            return false;
        }
        self.capture.is_napping = sleep.is_some_and(|it| it.is_a_nap);
        self.capture.sample = match sleep {
            Some(sleep) => {
                let registers = Registers {
                    ip: sleep.ip,
                    sp: sleep.sp,
                    fp: UNKNOWN,
                    link: UNKNOWN,
                };
                self.unwind(registers, None, stack, binaries)
            }
            // A thread that was stopped need not be in a system call.
            None if state.is_stopped() => None,
            None => (self.request.target)
                .sample(binaries, stack, None, |it| it.by_chain_to_the_kernel()),
        };
        true
    }

    /// Known only for the first thread. The stack has grown as far as its deepest call, so a large
    /// one is searched from there.
    fn whole_stack(&self) -> Option<Range<u64>> {
        let Range { start, end } = self.request.target.stack;
        (self.request.thread == self.request.target.pid)
            .then(|| start..end.min(start + MOST_SEARCHED))
    }

    fn copy(&self, range: Range<u64>) -> Option<Copied> {
        Some(Copied::read(self.request.target.memory()?, range))
    }

    fn by_change(&mut self, binaries: &mut Binaries) -> Option<Sample> {
        let now = self.copy(self.whole_stack()?)?;
        let Some(first) = &self.first_copy else {
            self.first_copy = Some(now);
            return None;
        };
        let has_changed = now.bytes.len() == first.bytes.len() && now.bytes != first.bytes;
        has_changed.then(|| {
            (self.request.target).sample(binaries, now, None, |it| it.by_change_since(first))
        })?
    }

    fn by_pause(&mut self, thread: Thread, binaries: &mut Binaries) -> Option<Sample> {
        let ((sleeps, bytes), memory) =
            (self.request.pause_if_still?, self.request.target.memory()?);
        let is_safe = || {
            thread.transferred() == bytes
                && thread
                    .state()
                    .is_some_and(|it| it.is_running() && it.sleeps == sleeps)
        };
        let it = paused(thread, is_safe, |sp| {
            Copied::read(memory, sp..sp.saturating_add(TOP as u64))
        })?;
        // The pause counts as one sleep, which is none of the thread's own.
        self.capture.was_paused = true;
        self.unwind(it.registers, Some(&it.values), it.result, binaries)
    }
}
