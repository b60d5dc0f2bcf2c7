//! Follows one rank from look to look. Times are seconds since 1970.

use std::hash::BuildHasher;

use pintop_core::{
    evidence::{Frame, RankProcess},
    units::Pid,
};
use pintop_frames::{
    live::{Capture, Request, Sample, Target, Tripwire},
    python::with_python,
};
use pintop_node::{
    Root,
    thread::{Thread, ThreadState},
};
use rustc_hash::FxBuildHasher;

use super::history::{History, Sighting, Streak};

/// Seconds for which a thread must have made no call that a pause could cut short; and the same once
/// it has been seen to make such calls.
const CALM_BEFORE_A_PAUSE: f64 = 0.2;
const CALM_AFTER_A_CALL: f64 = 5.0;
/// A sleeping thread is at work if it wakes more often in a second, or takes more of a core.
const MOST_WAKE_UPS: f64 = 25.0;
const MOST_SHARE_ASLEEP: f64 = 0.1;
const MOST_SHARE_NAPPING: f64 = 0.5;
/// The kernel counts processor time in steps of this many seconds.
const TICK: f64 = 0.01;
/// The frames at the bottom of a Python process's stack, which show if it is shutting down.
const OUTER_FRAMES: usize = 16;

pub struct Followed {
    pub process: RankProcess,
    pub target: Target,
    /// The first thread, unless another is the one that calls MPI.
    pub thread: Pid,
    pub history: History,
    /// The kernel's function in which it last slept.
    pub wait_channel: Option<String>,
    last: Option<Counters>,
    /// What the looks of the streak have in common: the place, and the callers' variables.
    place: u64,
    variables: Option<u64>,
    tripwire: Option<Tripwire>,
    /// From when it may be paused, if it goes on without sleeping, reading or writing.
    pausable_from: f64,
    /// The last look caught it between two sleeps.
    was_caught_awake: bool,
}

#[derive(Clone, Copy)]
struct Counters {
    time: f64,
    state: ThreadState,
    seconds: f64,
    bytes: Option<u64>,
}

/// How a look is made.
pub struct Method<'a> {
    pub most_recent: usize,
    /// Whether a frame is in a call of a library that can wait.
    pub is_of_a_library: &'a dyn Fn(&Frame) -> bool,
}

impl Followed {
    pub fn new(process: RankProcess, now: f64) -> Self {
        Self {
            process,
            target: Target::new(process.pid),
            thread: process.pid,
            history: History::default(),
            wait_channel: None,
            last: None,
            place: 0,
            variables: None,
            tripwire: None,
            pausable_from: now + CALM_BEFORE_A_PAUSE,
            was_caught_awake: false,
        }
    }

    pub fn follow_thread(&mut self, thread: Pid) {
        (self.thread, self.last, self.place, self.tripwire) = (thread, None, 0, None);
        self.history.streak = Streak::default();
    }

    fn in_proc<'a>(&self, root: &'a Root) -> Thread<'a> {
        root.process(self.process.pid).thread(self.thread)
    }

    /// A thread that has not run since the last look is where it was, and needs no other.
    pub fn has_not_run(&mut self, root: &Root, now: f64, most_recent: usize) -> bool {
        let is_read = self.history.failures == 0 && !self.was_caught_awake;
        let last = self.last.filter(|it| is_read && !it.state.is_running());
        let is_same = last.is_some_and(|it| self.in_proc(root).state() == Some(it.state));
        let Some(sighting) = self.history.recent.back().filter(|_| is_same).cloned() else {
            return false;
        };
        self.history.add(
            Sighting {
                time: now,
                ..sighting
            },
            most_recent,
        );
        self.history.last_look = now;
        self.history.streak.looks += 1;
        true
    }

    pub fn request(&mut self, may_pause: bool, now: f64) -> Request<'_> {
        // One that was asleep may be just waking up, and still inside its system call.
        let last = (self.last).filter(|it| it.state.is_running());
        let last = last.filter(|_| may_pause && now >= self.pausable_from);
        Request {
            thread: self.thread,
            pause_if_still: last.map(|it| (it.state.sleeps, it.bytes)),
            target: &mut self.target,
        }
    }

    pub fn note(&mut self, root: &Root, capture: Capture, now: f64, method: &Method) {
        let thread = self.in_proc(root);
        self.history.last_look = now;
        let Some(mut state) = capture.state else {
            return self.note_exit(root, now);
        };
        let counters = Counters {
            time: now,
            state,
            seconds: thread.processor_time().unwrap_or(0.0),
            bytes: thread.transferred(),
        };
        // A pause counts as one sleep, which is none of the thread's own.
        state.sleeps += u64::from(capture.was_paused);
        let before = self.last.replace(Counters { state, ..counters });
        if before.is_some_and(|it| {
            (it.state.sleeps, it.bytes) != (counters.state.sleeps, counters.bytes)
                || !it.state.is_running()
        }) {
            self.pausable_from = now + CALM_AFTER_A_CALL;
        }
        self.history.stopped_since = state
            .is_stopped()
            .then(|| self.history.stopped_since.unwrap_or(now));
        // A thread that naps may have woken up since.
        let last_channel = self.wait_channel.take();
        self.wait_channel = (!state.is_running())
            .then(|| thread.wait_channel().or(last_channel))
            .flatten();
        let Some(sample) = capture.sample.filter(|it| !it.frames.is_empty()) else {
            self.history.failures += 1;
            self.history.unread_since.get_or_insert(now);
            return;
        };
        let has_worked = before.is_none_or(|it| counters.shows_work_since(it, capture.is_napping));
        let entry = sample.frames.iter().rposition(method.is_of_a_library);
        let is_between_sleeps =
            self.history.streak.is_asleep && state.is_running() && entry.is_none() && !has_worked;
        if is_between_sleeps && !std::mem::replace(&mut self.was_caught_awake, true) {
            return;
        }
        self.was_caught_awake = false;
        self.note_stack(sample, entry, state, has_worked, now, method);
    }

    fn note_exit(&mut self, root: &Root, now: f64) {
        let process = root.process(self.process.pid);
        match process
            .threads()
            .into_iter()
            .find(|it| process.thread(*it).state().is_some())
        {
            Some(other) => self.follow_thread(other),
            None => _ = self.history.gone_since.get_or_insert(now),
        }
    }

    /// `entry` is the index of the outermost frame of a library's call.
    fn note_stack(
        &mut self,
        sample: Sample,
        entry: Option<usize>,
        state: ThreadState,
        has_worked: bool,
        now: f64,
        method: &Method,
    ) {
        let native = &sample.frames[entry.unwrap_or(0).saturating_sub(1)..];
        let is_python = native.iter().any(Frame::is_of_the_interpreter);
        let python = is_python
            .then(|| self.target.python_frames(sample.sp))
            .flatten();
        // Within a library, and within the innermost function, a thread moves without getting on.
        let caller = entry.map_or(1, |it| it + 1);
        let callers = sample.returns.get(caller..).unwrap_or_default();
        let is_asleep = !state.is_running() && entry.is_none();
        let place = FxBuildHasher.hash_one((callers, &python, entry.is_some(), is_asleep));
        let variables = entry.and(sample.variables.get(caller).copied());
        let is_unchanged = place == self.place
            && match (entry, &self.tripwire) {
                (Some(_), Some(tripwire)) => !tripwire.was_passed(),
                (Some(_), None) => variables == self.variables,
                (None, _) => !(is_asleep && has_worked),
            };
        let history = &mut self.history;
        if is_unchanged {
            history.streak.looks += 1;
            history.streak.is_one_call &= self.tripwire.is_some();
        } else {
            // A thread has only four breakpoints, so the old one goes first.
            self.tripwire = None;
            self.tripwire = entry
                .and(callers.first())
                .and_then(|it| Tripwire::set(self.thread, *it));
            (self.place, self.variables) = (place, variables);
            history.streak = Streak {
                since: now,
                looks: 1,
                is_in_library: entry.is_some(),
                is_asleep,
                is_one_call: self.tripwire.is_some() || !state.is_running(),
                helped: 0,
            };
        }
        history.away_since = entry.is_none().then(|| history.away_since.unwrap_or(now));
        let mut stack = with_python(native, python.clone());
        if python.is_some() {
            let outer = &native[native.len().saturating_sub(OUTER_FRAMES)..];
            stack.extend(
                outer
                    .iter()
                    .filter(|it| it.is_of_the_interpreter())
                    .cloned(),
            );
        }
        let sighting = Sighting {
            time: now,
            stack: stack.into(),
            // Python keeps its variables elsewhere.
            machine_state: sample.machine_state.filter(|_| !is_python),
        };
        history.add(sighting, method.most_recent);
    }
}

impl Counters {
    fn shows_work_since(self, earlier: Self, is_napping: bool) -> bool {
        let (seconds, wake_ups) = (
            self.time - earlier.time,
            self.state.sleeps.saturating_sub(earlier.state.sleeps),
        );
        let share = if is_napping {
            MOST_SHARE_NAPPING
        } else {
            MOST_SHARE_ASLEEP
        };
        self.bytes != earlier.bytes
            || self.seconds - earlier.seconds > share * seconds + 1.5 * TICK
            || self.state.is_in_io() && wake_ups > 0
            || !is_napping
                && !self.state.is_running()
                && wake_ups as f64 > MOST_WAKE_UPS * seconds + 1.0
    }
}
