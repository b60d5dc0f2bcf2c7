//! Why a process's regions could not all be read.

use std::{io, os::unix::fs::MetadataExt};

use pintop_core::units::Bytes;

use crate::process::{Proc, user_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The process has closed its device, and its mapped queues keep the regions alive.
    DeviceClosed,
    /// The kernel then lends none of its descriptors.
    FirstThreadExited,
    /// With the error.
    NotPaused(String),
    SwappedOut(Bytes),
    /// Netlink was not asked for the lengths of more than `most` regions.
    TooManyRegions {
        device: String,
        most: u64,
    },
    /// The kernel cannot be asked for a region's address.
    OldKernel,
    /// The value of `kernel.yama.ptrace_scope`.
    PtraceScope(u64),
    RootWithoutPtrace,
    OtherUser(String),
    OtherGroup {
        theirs: u32,
        ours: u32,
    },
    NotDumpable,
    /// For none of those reasons.
    Refused,
    /// Any other error.
    Failed(String),
}

impl Obstacle {
    /// What keeps us out of a process's memory, if anything does.
    pub fn to_reading(process: Proc) -> Option<Self> {
        let error = std::fs::File::open(process.root.path(&process.file("mem"))).err()?;
        (error.kind() == io::ErrorKind::PermissionDenied).then(|| refusal(process))
    }

    pub(super) fn of(process: Proc, error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => refusal(process),
            Some(libc::ENOSYS | libc::ENOTTY | libc::EPROTONOSUPPORT) => Self::OldKernel,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// The kernel's reasons, in the order in which it applies them.
fn refusal(process: Proc) -> Obstacle {
    let us = rustix::process::geteuid().as_raw();
    let owner = process.status().map_or(us, |status| status.uid);
    // The files of a process that may not be dumped belong to root.
    let is_dumpable = process
        .root
        .path(&process.file("mem"))
        .metadata()
        .is_ok_and(|file| file.uid() == owner);
    let ours = rustix::process::getegid().as_raw();
    let group = process
        .status()
        .ok()
        .and_then(|status| status.gids.into_iter().find(|id| *id != ours));
    match (
        process.root.number("/proc/sys/kernel/yama/ptrace_scope"),
        group,
    ) {
        (Some(3), _) if owner == us || us == 0 => Obstacle::PtraceScope(3),
        _ if us == 0 => Obstacle::RootWithoutPtrace,
        _ if owner != us => Obstacle::OtherUser(user_name(owner)),
        (_, Some(theirs)) => Obstacle::OtherGroup { theirs, ours },
        _ if !is_dumpable => Obstacle::NotDumpable,
        (Some(scope @ 1..), _) => Obstacle::PtraceScope(scope),
        _ => Obstacle::Refused,
    }
}
