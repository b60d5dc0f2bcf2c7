//! The kernel's log: the OOM killer, mlx5's firmware refusals, mlx4, and the RDMA core.

use pintop_core::{
    Cause::{self, *},
    evidence::{CallKind, Strength::*},
    stacks::message::*,
};

/// Firmware does not say which of its limits it met, so a refusal is never proof.
const fn refusal(commands: &'static str, cause: Cause, makes: &'static [CallKind]) -> Message {
    sign(
        commands,
        Suggests,
        cause,
        "the adapter's firmware refused for want of resources",
    )
    .then(r"0x\w+\) op_mod\(\w+\) failed, status (?:limits exceeded|no resources)")
    .holds(Holds::For(makes))
}

const fn command(commands: &'static str, call: &'static str) -> Message {
    implies(commands, call).then(r"0x\w+\) op_mod\(\w+\) failed")
}

const QP: &str = "CREATE_QP(|CREATE_DCT(";
const SRQ: &str = "CREATE_SRQ(|CREATE_XRC_SRQ(|CREATE_RMP(|CREATE_XRQ(";
const REGION: &[CallKind] = &[CallKind::Region, CallKind::Umem];

pub static MESSAGES: &[Message] = &[
    refusal("CREATE_MKEY(", MaxMr, REGION),
    refusal(QP, MaxQp, &[CallKind::QueuePair]),
    refusal("CREATE_CQ(", MaxCq, &[CallKind::CompletionQueue]),
    refusal(SRQ, MaxSrq, &[CallKind::SharedQueue]),
    refusal(
        "ALLOC_UAR(",
        HwContexts,
        &[
            CallKind::Context,
            CallKind::DoorbellPage,
            CallKind::QueuePair,
            CallKind::CompletionQueue,
        ],
    ),
    command("CREATE_MKEY(", "ibv_reg_mr"),
    command(QP, "ibv_create_qp"),
    command("CREATE_CQ(", "ibv_create_cq"),
    command(SRQ, "ibv_create_srq"),
    command("ALLOC_UAR(", "ibv_open_device"),
    implies(
        "async reg mr failed|umem get failed|failed to get user pages",
        "ibv_reg_mr",
    ),
    sign(
        "failed to get user pages",
        Hints,
        BadAddress,
        "the kernel could not pin the range",
    )
    .holds(Holds::For(REGION)),
    sign(
        "failed to get user pages",
        Hints,
        GpuMemory,
        "the kernel could not pin the range",
    )
    .holds(Holds::For(REGION)),
    sign(
        "nvidia_p2p_get_pages",
        Suggests,
        GpuMemory,
        "the GPU's driver refused to pin the buffer",
    )
    .after(r"error -?\d+ while calling ")
    .holds(Holds::For(REGION)),
    mention("nv_mem_get_pages", Fact::PeerMemory),
    sign(
        "Failed to allocate MTT|Failed to allocate mtts",
        Suggests,
        Mtt,
        "mlx4 found no room in its translation table",
    )
    .holds(Holds::For(&[
        CallKind::Region,
        CallKind::QueuePair,
        CallKind::CompletionQueue,
        CallKind::SharedQueue,
    ])),
    sign(
        "port 0 failed, exceeded",
        Hints,
        MaxMr,
        "a virtual function reached its mlx4 quota",
    )
    .after(r"mlx4.{0,60}"),
    sign(
        "out of memory: Kill|oom-kill:constraint|invoked oom-killer",
        Suggests,
        HostOom,
        "the kernel's OOM killer ended a process; see that its name and time are the job's",
    )
    .holds(Holds::For(&[])),
    sign(
        "page allocation failure",
        Hints,
        HostOom,
        "the kernel found no free memory of the size it needed",
    )
    .holds(Holds::For(&[])),
    fault(
        "swiotlb buffer is full",
        "the kernel's bounce buffers for devices ran out",
    ),
    dead_firmware(
        "Internal error detected|firmware internal error|health compromised|command timed out",
    )
    .after(r"mlx[45].{0,120}"),
    crash("segfault at"),
];
