//! GPU traffic that is staged through host memory.

mod job;
mod log;

use crate::{
    evidence::Evidence,
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{Class, LogRule, Prior, Rule, Scope},
};

const MANUAL: &str = "\
With GPUDirect RDMA the adapter reads and writes a GPU's memory itself. Without it, NCCL copies every message \
through host memory, and the job runs on with less bandwidth and no error. It takes the `nvidia_peermem` module, \
or dma-buf with NVIDIA's open kernel driver, and by default a GPU and an adapter under one PCIe host bridge. \
GeForce cards do not have it. With `NCCL_DEBUG=INFO`, channels that use it end in `/GDRDMA`. `run` warns when all \
the large buffers that NCCL registered are in host memory.

Have the module loaded, or remove the setting that turns it off.";

pub static RULE: Rule = Rule {
    class: Class::Advice,
    prior: Prior::Occasional,
    claim: Some(Claim::hedged(
        "the job's GPU traffic went through host memory, without GPUDirect RDMA",
        "some of the job's GPU traffic may have gone through host memory, without GPUDirect RDMA",
    )),
    scope: Scope::Node,
    manual: MANUAL,
    subject: |_| Part::Job,
    test: job::test,
    remedies,
    decide: |_| {
        Step::run(
            "lsmod | grep peermem; nvidia-smi topo -m",
            "on a node that has it and on one that does not",
        )
    },
    log: LogRule {
        messages: log::MESSAGES,
        meaning: log::meaning,
        gather: log::gather,
        ..LogRule::PLAIN
    },
    ..Rule::FAULT
};

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    if let Some(remedy) = job::remedy(evidence) {
        return vec![remedy];
    }
    let load = Action::LoadModule {
        module: "nvidia_peermem",
    };
    vec![
        Remedy::user(
            Action::set("NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH"),
            "NCCL then says whether the adapter cannot do it, or is too far from the GPU",
        ),
        Remedy::admin(
            load,
            "on each node; dma-buf, with NVIDIA's open driver, needs no module",
        ),
    ]
}
