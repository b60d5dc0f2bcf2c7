//! What kept `maps` from reading a process, and what would help.

use pintop_core::{
    remedy::Action,
    units::{Pid, count},
};
use pintop_node::regions::Obstacle;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct WordedObstacle {
    pub reason: String,
    pub remedy: String,
    /// The same as data.
    remedy_data: Action,
}

impl WordedObstacle {
    pub fn new(obstacle: &Obstacle, pid: Pid) -> Self {
        let action = remedy(obstacle);
        Self {
            reason: reason(obstacle, pid),
            remedy: action.to_string(),
            remedy_data: action,
        }
    }
}

fn reason(obstacle: &Obstacle, pid: Pid) -> String {
    match obstacle {
        Obstacle::DeviceClosed => "the process has closed its device, and only its mapped queues keep the regions alive".into(),
        Obstacle::FirstThreadExited => "the process's first thread has exited, so the kernel does not lend its descriptors".into(),
        Obstacle::NotPaused(error) => format!("the process could not be paused: {error}"),
        Obstacle::SwappedOut(bytes) => format!("{bytes} of the process is swapped out, and was left there"),
        Obstacle::TooManyRegions { device, most } => format!("{device} has over {} regions, and listing their lengths would stall it", count(*most)),
        Obstacle::OldKernel => "this kernel cannot be asked for a region's address, which takes about Linux 5.9".into(),
        Obstacle::PtraceScope(3) => "kernel.yama.ptrace_scope is 3, so nobody may read a process's memory".into(),
        Obstacle::PtraceScope(scope) => format!("kernel.yama.ptrace_scope is {scope}, which keeps you out of your own processes' memory"),
        Obstacle::RootWithoutPtrace => "root here lacks CAP_SYS_PTRACE, or a security policy forbids reading other processes".into(),
        Obstacle::OtherUser(owner) => format!("pid {pid} belongs to {owner}"),
        Obstacle::OtherGroup { theirs, ours } => format!("pid {pid} runs in group {theirs}, and you are in group {ours}"),
        Obstacle::NotDumpable => format!("pid {pid} is not dumpable: it is set-uid, has file capabilities, or asked not to be"),
        Obstacle::Refused => "the kernel refused: the process has capabilities that you lack, or a security policy forbids it".into(),
        Obstacle::Failed(error) => error.clone(),
    }
}

fn remedy(obstacle: &Obstacle) -> Action {
    let task = Action::task;
    match obstacle {
        Obstacle::DeviceClosed | Obstacle::PtraceScope(3) => {
            task("trace-job", "start the job under `pintop run`")
        }
        Obstacle::FirstThreadExited | Obstacle::OldKernel => {
            task("leave-out-pause", "leave out --pause")
        }
        Obstacle::NotPaused(_) => task("try-again", "try again later"),
        Obstacle::SwappedOut(_) => task("use-pause", "use --pause"),
        Obstacle::TooManyRegions { .. } => task("use-ps", "`pintop ps` has the totals"),
        Obstacle::PtraceScope(_) => task(
            "trace-job",
            "start the job under `pintop run`, run this as root, or ask an admin for `sysctl kernel.yama.ptrace_scope=0`",
        ),
        Obstacle::RootWithoutPtrace => task(
            "grant-ptrace",
            "grant it (docker run --cap-add SYS_PTRACE), or start the job under `pintop run`",
        ),
        Obstacle::OtherUser(owner) => {
            task("run-as-user", "run this as {user} or as root").with("user", owner)
        }
        Obstacle::OtherGroup { theirs, .. } => task(
            "run-in-group",
            "run this in that group (newgrp, sg) or as root",
        )
        .with("group", theirs),
        Obstacle::NotDumpable => task("run-as-root", "run this as root"),
        Obstacle::Refused => task(
            "run-as-root",
            "run this as root, or start the job under `pintop run`",
        ),
        Obstacle::Failed(_) => task(
            "try-again",
            "try again, or start the job under `pintop run`",
        ),
    }
}
