//! What to run where the log does not decide.

use super::conclusion::Conclusion;
use crate::{
    cause::Cause,
    evidence::{Evidence, ReadFrom},
    judge::remedies,
    log::Log,
    mark::Layer,
    remedy::{Action, Step},
    rules::Scope,
    stack_id::StackId,
    stacks::message::Fact,
    text::shell_word,
};

pub fn steps(conclusion: Option<&Conclusion>, evidence: &Evidence, log: &Log) -> Vec<Step> {
    let records = log.stating(Fact::Records).next().map(|stated| {
        let command = format!("pintop report {}", shell_word(&stated.first.value));
        Step::run(command, "the job's records, which tell more than its log")
    });
    let mut faults = log.messages.iter().filter(|it| it.fault().is_some());
    let is_outside_rdma = faults.all(|it| it.message.is_outside_rdma);
    let steps = match conclusion {
        _ if records.is_some() => return records.into_iter().collect(),
        None | Some(Conclusion::NotALimit(..) | Conclusion::Succeeded) => return Vec::new(),
        Some(Conclusion::UnknownFailure(mark)) => return in_layer(mark.layer, evidence),
        Some(Conclusion::Fault(_)) if is_outside_rdma => return Vec::new(),
        Some(Conclusion::SeveralCauses(causes)) => return vec![deciding(causes, evidence)],
        Some(Conclusion::FitsBest { cause, .. }) => (cause.rule().log.next)(evidence),
        Some(Conclusion::OddErrno(_)) => Vec::new(),
        Some(_) => general(evidence),
    };
    let more_output = more_output(evidence, log).and_then(|step| for_the_job(step, evidence));
    more_output.into_iter().chain(steps).collect()
}

fn for_the_job(step: Step, evidence: &Evidence) -> Option<Step> {
    let action = remedies::for_the_job(step.action, evidence)?;
    Some(Step { action, ..step })
}

/// The test of the part that an unknown error is about.
fn in_layer(layer: Option<Layer>, evidence: &Evidence) -> Vec<Step> {
    let platform = evidence.process.platform;
    let debugging = || {
        let variable = match evidence.process.stacks.first()?.id {
            StackId::Nccl => "NCCL_DEBUG=INFO",
            StackId::Ucx => "UCX_LOG_LEVEL=debug",
            StackId::Libfabric => "FI_LOG_LEVEL=info",
            StackId::Nvshmem => "NVSHMEM_DEBUG=INFO",
            _ => return None,
        };
        for_the_job(
            Step::new(Action::set(variable), "shows what led to it"),
            evidence,
        )
    };
    Vec::from_iter(match layer {
        Some(Layer::Gpu) => Some(Step::run(
            "nvidia-smi; dmesg | grep -i xid",
            "on that node; with AMD's GPUs, rocm-smi",
        )),
        Some(Layer::Topology) => Some(Step::run(
            "nvidia-smi topo -m",
            "as the job sees the node; compare with one that works",
        )),
        Some(Layer::Tcp) => Some(Step::run(
            "ip -br address",
            "on two of the nodes; then ping one from the other",
        )),
        Some(Layer::Rdma) => Some(Step::new(
            Action::check_nodes(platform, true),
            "on the job's nodes; moves data over every port",
        )),
        Some(Layer::Host) => Some(Step::new(
            Action::check(platform),
            "started as the job is; shows the limits that ranks get",
        )),
        Some(Layer::Launch) => Some(Step::new(
            Action::check(platform),
            "shows whether the launcher can start any program there",
        )),
        Some(Layer::Usage) => debugging(),
        None => debugging().or(Some(Step::new(
            Action::trace(platform),
            "records what fails first",
        ))),
        Some(Layer::Program) => None,
    })
}

/// The one command that tells these causes apart: the first look at the nodes or the job that one
/// of them asks for, or else a trace.
fn deciding(causes: &[Cause], evidence: &Evidence) -> Step {
    let tests_nodes = |cause: &Cause| {
        let Step { action, purpose } = (cause.rule().decide)(evidence);
        let purpose = match action {
            _ if cause.rule().scope == Scope::Job => &purpose,
            Action::Check { .. } => "started as the job is, with its variables; says which it is",
            Action::CheckNodes { .. } => {
                "on the job's nodes; if every port passes, a peer had died, hung or fallen far behind"
            }
            _ => return None,
        };
        Some(Step::new(action, purpose))
    };
    let trace = || {
        Step::new(
            Action::trace(evidence.process.platform),
            "records what fails first",
        )
    };
    causes.iter().find_map(tests_nodes).unwrap_or_else(trace)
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
        Step::new(Action::check(platform), purpose),
        Step::new(
            Action::trace(platform),
            "records the failed call, or how a silent rank died",
        ),
        Step::run(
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
    // Every level that these variables have, above their least, includes warnings.
    let is_on = |name: &str| {
        let level = evidence.process.settings.get(name);
        level.is_some_and(|it| !["version", "none"].contains(&&*it.to_lowercase()))
    };
    if has_warnings || evidence.failure.is_some() {
        return None;
    }
    Some(match stack {
        StackId::Nccl if !is_on("NCCL_DEBUG") => Step::new(
            Action::set("NCCL_DEBUG=WARN"),
            "without it NCCL does not print the call that failed",
        ),
        StackId::Libfabric if !is_on("FI_LOG_LEVEL") => Step::new(
            Action::set("FI_LOG_LEVEL=warn"),
            "makes libfabric print the call that failed",
        ),
        StackId::Ucx => Step::run(
            "pintop explain STDOUT STDERR",
            "UCX prints its errors to stdout",
        ),
        _ => return None,
    })
}
