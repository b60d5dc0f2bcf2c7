//! Why a process could not be looked into, and what would help.

use std::{io, os::unix::fs::MetadataExt};

use schemars::JsonSchema;
use serde::Serialize;

use crate::process::{Proc, user_name};

const TRACE_IT: &str = "start the job under `pintop run`";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Obstacle {
    pub reason: String,
    pub remedy: String,
}

impl Obstacle {
    pub(super) fn new(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            remedy: remedy.into(),
        }
    }

    pub(super) fn of(process: Proc, error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => refusal(process),
            Some(libc::ENOSYS | libc::ENOTTY | libc::EPROTONOSUPPORT) => Self::new(
                "this kernel cannot be asked for a region's address, which takes about Linux 5.9",
                "leave out --pause",
            ),
            _ => Self::new(error.to_string(), format!("try again, or {TRACE_IT}")),
        }
    }
}

/// The kernel's reasons, in the order in which it applies them.
fn refusal(process: Proc) -> Obstacle {
    let (pid, us) = (process.pid, rustix::process::geteuid().as_raw());
    let owner = process.status().map_or(us, |status| status.uid);
    // The files of a process that may not be dumped belong to root.
    let is_dumpable = process
        .root
        .path(&process.file("mem"))
        .metadata()
        .is_ok_and(|file| file.uid() == owner);
    let our_group = rustix::process::getegid().as_raw();
    let group = process
        .status()
        .ok()
        .and_then(|status| status.gids.into_iter().find(|id| *id != our_group));
    match process.root.number("/proc/sys/kernel/yama/ptrace_scope") {
        Some(3) if owner == us || us == 0 => Obstacle::new(
            "kernel.yama.ptrace_scope is 3, so nobody may read a process's memory",
            TRACE_IT,
        ),
        _ if us == 0 => Obstacle::new(
            "root here lacks CAP_SYS_PTRACE, or a security policy forbids reading other processes",
            format!("grant it (docker run --cap-add SYS_PTRACE), or {TRACE_IT}"),
        ),
        _ if owner != us => {
            let owner = user_name(owner);
            Obstacle::new(
                format!("pid {pid} belongs to {owner}"),
                format!("run this as {owner} or as root"),
            )
        }
        _ if let Some(group) = group => Obstacle::new(
            format!("pid {pid} runs in group {group}, and you are in group {our_group}"),
            "run this in that group (newgrp, sg) or as root",
        ),
        _ if !is_dumpable => Obstacle::new(
            format!(
                "pid {pid} is not dumpable: it is set-uid, has file capabilities, or asked not to be"
            ),
            "run this as root",
        ),
        Some(scope @ 1..) => Obstacle::new(
            format!(
                "kernel.yama.ptrace_scope is {scope}, which keeps you out of your own processes' memory"
            ),
            format!(
                "{TRACE_IT}, run this as root, or ask an admin for `sysctl kernel.yama.ptrace_scope=0`"
            ),
        ),
        _ => Obstacle::new(
            "the kernel refused: the process has capabilities that you lack, or a security policy forbids it",
            format!("run this as root, or {TRACE_IT}"),
        ),
    }
}
