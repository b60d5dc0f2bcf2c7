//! What the reporter is asked and told.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{Arc, mpsc::Sender},
    time::Duration,
};

use pintop_core::{evidence::Evidence, finding::Finding, units::Pid};
use pintop_record::Record;

use crate::{process::Change, protocol::CONFIRM, shared::SharedRing};

pub enum Message {
    Request(Box<Request>),
    /// The lookups for a rank's requests up to this number are done.
    LookedUp {
        rank: usize,
        number: u64,
    },
    /// The saves up to this number are done, or have failed.
    Saved {
        number: u64,
        result: io::Result<()>,
    },
    /// A rank's parent has printed what it was sent.
    Printed {
        rank: usize,
    },
    /// Closes the socket once everything so far is saved.
    Epilog(Arc<UnixStream>),
    /// What a user's command has printed.
    HookOutput(Audience, String),
    /// Drops the sender once everything so far is done.
    Finish(Sender<()>),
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
    Save,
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
    /// The rank has ended; `is_last` if no other is left on the node.
    End {
        is_last: bool,
    },
}

/// A process that waits inside a call.
pub struct Waiter {
    pub ring: Arc<SharedRing>,
    pub position: u64,
    /// On the monotonic clock.
    pub since: Duration,
}

/// The way to a rank's stderr.
#[derive(Clone)]
pub enum Audience {
    Parent {
        socket: Arc<UnixStream>,
        is_coloured: bool,
    },
    /// The process prints at its next call.
    Process(Arc<SharedRing>),
    Nobody,
}

impl Audience {
    pub fn is_coloured(&self) -> bool {
        matches!(
            self,
            Self::Parent {
                is_coloured: true,
                ..
            }
        )
    }

    /// False if it cannot be told now. It never blocks.
    pub fn tell(&self, text: &str) -> bool {
        match self {
            Self::Parent { socket, .. } => {
                let plain = text.bytes().filter(|byte| *byte >= b'\t');
                let bytes: Vec<u8> = plain.chain([CONFIRM]).collect();
                (&**socket).write_all(&bytes).is_ok()
            }
            Self::Process(ring) => ring.mailbox.post(text.as_bytes()),
            Self::Nobody => false,
        }
    }
}
