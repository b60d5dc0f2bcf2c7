//! When one process's Python frames are read, and what its call sites make of them.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, TryRecvError},
    },
    time::Duration,
};

use pintop_core::{evidence::Frame, units::Pid};

use super::reader::{self, PythonCall};

/// Seconds between a process's samples. The pause grows with each that succeeds.
const FIRST_PAUSE: f64 = 0.02;
const LONGEST_PAUSE: f64 = 5.0;
/// Half of what a failed call waits at most.
const WAIT_FOR_A_FAILED_CALL: Duration = Duration::from_secs(1);
/// A call site remembers this many different stacks.
const MOST_STACKS: usize = 8;

pub struct PythonLines {
    pid: Pid,
    pause: f64,
    next_sample: f64,
    /// The call site that was asked about.
    pending: Option<(u16, Receiver<Vec<Frame>>)>,
}

/// Python's frames at one moment inside a call from that site.
pub struct Sample {
    pub site: u16,
    pub frames: Vec<Frame>,
}

impl PythonLines {
    pub fn new(pid: Pid) -> Self {
        Self {
            pid,
            pause: FIRST_PAUSE,
            next_sample: 0.0,
            pending: None,
        }
    }

    /// Asks about a site that has just made something, unless it is too soon.
    pub fn sample(&mut self, site: u16, call: &Arc<PythonCall>, now: f64) {
        if self.pending.is_none() && now >= self.next_sample {
            self.next_sample = now + self.pause;
            self.pending = Some((site, reader::ask(self.pid, call.clone())));
        }
    }

    pub fn take_sample(&mut self) -> Option<Sample> {
        let (site, answer) = self.pending.as_ref()?;
        let (site, answer) = (*site, answer.try_recv());
        if answer != Err(TryRecvError::Empty) {
            self.pending = None;
        }
        let frames = answer.ok()?;
        self.pause = (self.pause * 1.2).min(LONGEST_PAUSE);
        Some(Sample { site, frames })
    }

    /// For a call that waits.
    pub fn read_now(&self, call: &Arc<PythonCall>) -> Option<Vec<Frame>> {
        reader::ask(self.pid, call.clone())
            .recv_timeout(WAIT_FOR_A_FAILED_CALL)
            .ok()
    }
}

impl Drop for PythonLines {
    fn drop(&mut self) {
        reader::forget(self.pid);
    }
}

/// The Python stacks that were seen at one call site, and how often. Every line of Python that
/// makes the same call has the same native stack, and so the same site.
#[derive(Default)]
pub struct Samples(Vec<(Vec<Frame>, u32)>);

impl Samples {
    pub fn add(&mut self, frames: Vec<Frame>) {
        let has_room = self.0.len() < MOST_STACKS;
        match self.0.iter_mut().find(|(known, _)| *known == frames) {
            Some((_, times)) => *times += 1,
            None if has_room => self.0.push((frames, 1)),
            None => {}
        }
    }

    /// The stack that was seen most often. Its own line says so if others were seen too.
    pub fn commonest(&self) -> Option<Vec<Frame>> {
        let own_line = |frames: &[Frame]| frames.iter().position(Frame::is_application);
        let mut frames = self.0.iter().max_by_key(|(_, times)| times)?.0.clone();
        if let Some(own) = own_line(&frames) {
            let is_other =
                |other: &[Frame]| own_line(other).map(|it| &other[it]) != Some(&frames[own]);
            frames[own].is_one_of_several = self.0.iter().any(|(other, _)| is_other(other));
        }
        Some(frames)
    }
}

/// A native stack, with Python's frames in place of the interpreter's.
pub fn with_python(native: &[Frame], python: Option<Vec<Frame>>) -> Vec<Frame> {
    let Some(python) = python else {
        return native.to_vec();
    };
    let below = native
        .iter()
        .take_while(|frame| !frame.is_of_the_interpreter());
    below.cloned().chain(python).collect()
}
