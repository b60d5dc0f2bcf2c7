//! What the reporter is asked and told.

use std::{collections::BTreeMap, fs::File, io, path::PathBuf, sync::Arc, time::Duration};

use pintop_core::{evidence::Evidence, finding::Finding, units::Pid};
use pintop_record::Record;

use crate::{process::Change, shared::SharedRing, stderr::Stderr};

pub enum Message {
    Request(Box<Request>),
    /// The lookups for a rank's requests up to this number are done.
    LookedUp {
        rank: usize,
        number: u64,
    },
    /// The saves up to this number are done, or have failed. The path is the directory of `--out`,
    /// or the one that was used in its place.
    Saved {
        number: u64,
        result: io::Result<Option<PathBuf>>,
    },
    /// The rank will send nothing more.
    Closed {
        rank: usize,
    },
    /// What a user's command has printed.
    HookOutput(Audience, String),
    /// Drops what it holds once everything so far is saved and printed.
    Flush(Box<dyn Send>),
}

/// A rank's record as it stands, and why it is sent.
pub struct Request {
    pub rank: usize,
    pub record: Record,
    /// Each process's binaries, which state the stacks' versions.
    pub files: BTreeMap<Pid, Vec<PathBuf>>,
    pub reason: Reason,
    pub audience: Audience,
    pub waiter: Option<Waiter>,
}

pub enum Reason {
    /// `was_warned` if `pintop run` has said itself that the command cannot be traced.
    Start {
        was_warned: bool,
    },
    Save,
    /// A process has been killed, and its rank goes on.
    Death,
    Failure {
        pid: Pid,
        /// Seconds for which such calls have failed with no success between.
        failing_for: f64,
        /// The library may have tried this call by design, and have another way.
        may_fall_back: bool,
    },
    Forecast(Change, Box<Evidence>),
    /// The rank needs RDMA, and this stands in its way.
    Obstacle(Box<Finding>),
    /// The launch has stood still for the time of `--stuck-after`.
    Stuck(Box<Finding>),
    /// The rank has ended; `is_last` if no other is left on the node.
    End {
        is_last: bool,
        /// Held until the rank's end has been told.
        open_stderr: Option<File>,
    },
}

/// A process that waits inside a call.
pub struct Waiter {
    pub ring: Arc<SharedRing>,
    pub position: u64,
    /// On the monotonic clock.
    pub since: Duration,
}

/// The ways to a rank's stderr.
#[derive(Clone)]
pub struct Audience {
    /// Only under `pintop run`.
    pub stderr: Option<Arc<Stderr>>,
    /// Of a process that prints a message at its next call.
    pub ring: Option<Arc<SharedRing>>,
}

impl Audience {
    pub fn is_coloured(&self) -> bool {
        self.stderr.as_ref().is_some_and(|it| it.is_coloured)
    }

    pub fn tell(&self, text: &str) {
        if !text.is_empty() && !self.stderr.as_ref().is_some_and(|it| it.print(text)) {
            (self.ring.iter()).for_each(|ring| _ = ring.mailbox.post(text.as_bytes()));
        }
    }
}
