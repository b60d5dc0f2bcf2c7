//! What to run where the log does not decide.

use std::fmt;

use serde::{Serialize, Serializer};

use super::verdict::Verdict;
use crate::{
    cause::Cause,
    evidence::{Evidence, ReadFrom},
    log::Log,
    platform::{Launcher, Scheduler},
    stack_id::StackId,
    stacks::message::Fact,
    text::shell_word,
};

/// In JSON it is one line, with its purpose as a comment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub command: String,
    pub purpose: &'static str,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}    # {}", self.command, self.purpose)
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn step(command: impl Into<String>, purpose: &'static str) -> Step {
    let command = command.into();
    Step { command, purpose }
}

pub fn steps(verdict: Option<&Verdict>, evidence: &Evidence, log: &Log) -> Vec<Step> {
    let records = log.stating(Fact::Records).next().map(|stated| {
        let command = format!("pintop report {}", shell_word(&stated.first.value));
        step(command, "the job's records, which tell more than its log")
    });
    let mut faults = log.messages.iter().filter(|it| it.fault().is_some());
    let is_outside_rdma = faults.all(|it| it.message.is_outside_rdma);
    let steps = match verdict {
        _ if records.is_some() => return records.into_iter().collect(),
        None | Some(Verdict::NotALimit(..)) => return Vec::new(),
        Some(Verdict::Fault(_)) if is_outside_rdma => return Vec::new(),
        Some(Verdict::SeveralCauses(causes)) => return vec![deciding(causes, evidence)],
        Some(Verdict::FitsBest {
            cause: Cause::MaxQp,
            ..
        }) => for_a_large_job(evidence),
        Some(Verdict::FitsBest { .. } | Verdict::OddErrno(_)) => Vec::new(),
        Some(_) => general(evidence),
    };
    more_output(evidence, log)
        .into_iter()
        .chain(steps)
        .collect()
}

/// `pintop check --via` with the launcher that reaches the job's nodes.
fn check_all_nodes(evidence: &Evidence) -> String {
    let platform = evidence.process.platform;
    let launcher = match (platform.launcher, platform.scheduler) {
        (Some(Launcher::Mpirun), _) => "mpirun",
        (Some(Launcher::Srun), _) | (_, Some(Scheduler::Slurm)) => "srun",
        (Some(Launcher::Torchrun | Launcher::Ray), _) => "'pdsh -w HOSTS'",
        _ if platform.isolating_container().is_some() => "LAUNCHER",
        _ => "mpirun",
    };
    format!("pintop check --via {launcher}")
}

/// The one command that tells these causes apart.
fn deciding(causes: &[Cause], evidence: &Evidence) -> Step {
    let is_of_one_node = causes.contains(&Cause::NoDevice) || causes.contains(&Cause::DeviceAccess);
    match (is_of_one_node, causes.contains(&Cause::Addressing)) {
        (false, true) => step(
            check_all_nodes(evidence) + " --pairs",
            "on the job's nodes; if every port passes, a peer had died, hung or fallen far behind",
        ),
        (false, false) => step(
            evidence.process.platform.tracing_command(),
            "records what fails first",
        ),
        (true, _) => step(
            evidence.process.platform.command("check"),
            "started as the job is, with its variables; says which it is",
        ),
    }
}

/// Where the job's size is the suspect: what it needs, and whether one node is to blame.
fn for_a_large_job(evidence: &Evidence) -> Vec<Step> {
    let Some(stack) = evidence.process.stacks.first().map(|stack| stack.id.name()) else {
        return Vec::new();
    };
    let driver = evidence.driver().map_or("DRIVER", |driver| driver.name);
    vec![
        step(
            format!("pintop plan --stack {stack}@VERSION --device {driver} --nodes N --ppn P"),
            "what it pins, and what fits",
        ),
        step(
            check_all_nodes(evidence),
            "with the job's options: each card's limits, and any odd node",
        ),
    ]
}

fn general(evidence: &Evidence) -> Vec<Step> {
    let platform = evidence.process.platform;
    let purpose = match evidence.process.memlock.map(|limit| limit.read_from) {
        Some(ReadFrom::Shell | ReadFrom::Configuration) => {
            "with the job's own options: whether that memlock limit reaches the ranks; tests the fabric"
        }
        _ => "with the job's own options: the limits that ranks really get; tests the fabric",
    };
    vec![
        step(platform.command("check"), purpose),
        step(
            platform.tracing_command(),
            "records the failed call, or how a silent rank died",
        ),
        step(
            "dmesg | pintop explain",
            "on the node, as an admin: OOM kills and firmware refusals",
        ),
    ]
}

/// How to make the library print the call that failed, unless the log shows that it would have.
fn more_output(evidence: &Evidence, log: &Log) -> Option<Step> {
    let stack = evidence.process.stacks.first()?.id;
    let has_warnings = log
        .stating(Fact::Warnings)
        .any(|it| it.first.stack == Some(stack));
    if has_warnings || evidence.failure.is_some() {
        return None;
    }
    Some(match stack {
        StackId::Nccl => step(
            "export NCCL_DEBUG=WARN",
            "without it NCCL does not print the call that failed",
        ),
        StackId::Libfabric => step(
            "export FI_LOG_LEVEL=warn",
            "makes libfabric print the call that failed",
        ),
        StackId::Ucx => step(
            "pintop explain STDOUT STDERR",
            "UCX prints its errors to stdout",
        ),
        _ => return None,
    })
}
