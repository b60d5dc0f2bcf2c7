//! What NCCL's INFO lines say of GPUDirect RDMA.

use std::collections::BTreeSet;

use crate::{
    cause::Cause::{GpudirectOff, TcpFallback},
    evidence::{Evidence, Strength::*},
    log::{Log, Printed},
    remedy::{Action, Remedy},
    stacks::message::*,
};

const CHANNEL: &str =
    "via NET/IB|via NET/AWS Libfabric/|via NET/Libfabric/|via NET/OFI/|via NET/UCX/";

pub static MESSAGES: &[Message] = &[
    sign(CHANNEL, Suggests, GpudirectOff, "NCCL's channels to other nodes lack /GDRDMA")
        .then(r"(?:\w*/)?\d+(?:\(\d+\))?(?:/Shared)?(?: |$)")
        .even_in_debugging()
        .advisory()
        .example("gpu4:100:200 [1] NCCL INFO Channel 00/0 : 1[1] -> 9[1] [send] via NET/IB/1"),
    sign("GPU Direct RDMA Disabled for HCA", Suggests, GpudirectOff, "the adapter cannot reach GPU memory: there is no peer-memory module and no dma-buf")
        .admins_command("modprobe nvidia_peermem", "on each node; dma-buf, with NVIDIA's open driver, needs no module")
        .holds(Holds::WhereRdmaIsNeeded)
        .even_in_debugging()
        .advisory()
        .example("gpu4:100:200 [1] NCCL INFO NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'"),
    sign("GPU Direct RDMA Disabled for GPU", Hints, GpudirectOff, "NCCL finds this adapter too far from the GPU")
        .then(r" [^(]{1,40}\(distance")
        .fix("NCCL_NET_GDR_LEVEL=SYS", "allows it at any distance, which can be slower; measure both")
        .even_in_debugging()
        .advisory()
        .example("gpu4:100:200 [1] NCCL INFO GPU Direct RDMA Disabled for GPU 4c000 / HCA 0 (distance 7 > 4)"),
    sign("use ring PXN", Suggests, GpudirectOff, "NCCL's rings between nodes do not all use it").then(r" \d GDR 0")
        .even_in_debugging()
        .advisory()
        .example("gpu4:100:200 [1] NCCL INFO Connected all rings, use ring PXN 0 GDR 0"),
    mention("/GDRDMA|PXN 0 GDR 1|PXN 1 GDR 1", Fact::GpuDirect)
        .example("gpu4:100:200 [1] NCCL INFO Channel 00/0 : 1[1] -> 9[1] [send] via NET/IB/1/GDRDMA"),
];

/// Healthy nodes have some channels without it, so a message counts only from a host that has none
/// with it. A job that failed, or that ran over TCP, has a greater trouble.
pub fn meaning(meaning: Meaning, printed: &Printed, log: &Log) -> Option<Meaning> {
    let is_a_greater_trouble = |it: &Printed| {
        it.meaning()
            .is_some_and(|it| it.cause == TcpFallback || !it.advisory)
            || it.symptom().is_some()
    };
    if log.first.is_some() || log.has_fault() || log.messages.iter().any(is_a_greater_trouble) {
        return None;
    }
    if !log.states(Fact::GpuDirect) {
        return Some(meaning);
    }
    let with_it: BTreeSet<&str> = log
        .stating(Fact::GpuDirect)
        .flat_map(Printed::hosts)
        .collect();
    let some_lack_it = !with_it.is_empty() && printed.hosts().any(|host| !with_it.contains(host));
    some_lack_it.then_some(Meaning {
        strength: Hints,
        clause: "some nodes have channels with /GDRDMA, and others show none",
        ..meaning
    })
}

/// The job's own setting is the reason, where it has one.
pub fn gather(log: &Log, evidence: &mut Evidence) {
    let name = "NCCL_NET_GDR_LEVEL";
    let level = log.evidence.process.settings.get(name);
    if level.is_some_and(|it| it == "0" || it.eq_ignore_ascii_case("LOC")) {
        let remedies = &mut evidence.modelled.remedies;
        remedies.retain(|(cause, _)| *cause != GpudirectOff);
        let unset = Remedy::user(
            Action::unset(&[name]),
            "unless it was set to get round a fault",
        );
        remedies.push((GpudirectOff, unset));
    }
}
