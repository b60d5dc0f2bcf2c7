//! What a tracer knows of a running process, and the kernel does not tell.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use pintop_core::{evidence::PerObject, units::Pid};

use super::jobs::JobId;
use crate::holding::Registrations;

/// A tracer that takes this long to give no answer is stopped or overloaded.
const SLOW: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default)]
pub struct Traced {
    /// By the device's name.
    pub devices: BTreeMap<String, TracedDevice>,
    pub registrations: Registrations,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TracedDevice {
    /// With those that were made through DEVX.
    pub objects: PerObject<u64>,
    /// DEVX objects and buffers.
    pub devx: u64,
}

/// `None` if the process is not traced, or events were lost.
pub type AskTracer = fn(Pid) -> Option<Traced>;

/// Asks about each process of one sample. A job's ranks share their tracer, so one that does not
/// answer is waited for only once.
pub struct Tracers {
    ask: AskTracer,
    silent: BTreeSet<Option<JobId>>,
}

impl Tracers {
    pub fn new(ask: AskTracer) -> Self {
        Self {
            ask,
            silent: BTreeSet::new(),
        }
    }

    pub fn ask(&mut self, pid: Pid, job: &Option<JobId>) -> Option<Traced> {
        if self.silent.contains(job) {
            return None;
        }
        let started = Instant::now();
        let answer = (self.ask)(pid);
        if answer.is_none() && started.elapsed() > SLOW {
            self.silent.insert(job.clone());
        }
        answer
    }
}
