//! Gives one process's call sites and failed calls their lines of Python.

use pintop_core::evidence::Frame;
use pintop_frames::python::{Sample, with_python};

use super::traced::Traced;

impl Traced {
    /// Asks where the thread of the last event is, if that event came from Python.
    pub(super) fn sample_python(&mut self, now: f64) -> Option<()> {
        self.take_python_sample();
        let known = self.stacks.known.get(self.stacks.latest.take()?)?;
        let (call, (_, site)) = known.python.as_ref().zip(known.site)?;
        self.python.sample(site, call, now);
        Some(())
    }

    pub(super) fn take_python_sample(&mut self) {
        if let Some(Sample { site, frames }) = self.python.take_sample()
            && let Some(site) = self.ledger.sites.all.get_mut(usize::from(site))
        {
            site.python.add(frames);
        }
    }

    /// The stack of the last event, which is a failed call that waits.
    pub(super) fn with_python_now(&mut self, native: &[Frame]) -> Vec<Frame> {
        let known = self
            .stacks
            .latest
            .take()
            .and_then(|it| self.stacks.known.get(it));
        let frames = known.and_then(|known| self.python.read_now(known.python.as_ref()?));
        // The calls that succeeded from the same place may all have been too short to sample.
        let mut sites = self.ledger.sites.all.iter_mut();
        if let Some((site, frames)) = sites.find(|it| it.stack == native).zip(frames.clone()) {
            site.python.add(frames);
        }
        self.take_python_sample();
        with_python(native, frames)
    }
}
