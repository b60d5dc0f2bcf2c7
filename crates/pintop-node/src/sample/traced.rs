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
/// A collector answers in well under a millisecond for each process.
const TIME_FOR_A_USER: Duration = Duration::from_secs(1);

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
/// answer is waited for only once. A user can make up any number of jobs, so each user has a share
/// of the time too.
pub struct Tracers {
    ask: AskTracer,
    silent: BTreeSet<(Option<u32>, Option<JobId>)>,
    spent: BTreeMap<Option<u32>, Duration>,
}

impl Tracers {
    pub fn new(ask: AskTracer) -> Self {
        Self {
            ask,
            silent: BTreeSet::new(),
            spent: BTreeMap::new(),
        }
    }

    pub fn ask(&mut self, pid: Pid, uid: Option<u32>, job: &Option<JobId>) -> Option<Traced> {
        let (spent, key) = (self.spent.entry(uid).or_default(), (uid, job.clone()));
        if self.silent.contains(&key) || *spent >= TIME_FOR_A_USER {
            return None;
        }
        let started = Instant::now();
        let answer = (self.ask)(pid);
        *spent += started.elapsed();
        if answer.is_none() && started.elapsed() > SLOW {
            self.silent.insert(key);
        }
        answer
    }
}
