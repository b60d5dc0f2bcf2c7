//! The kernel's log: the OOM killer, mlx5's firmware refusals, mlx4, and the RDMA core.

use pintop_core::{
    Cause::{self, *},
    evidence::{CallKind, Strength::*},
    stacks::message::*,
};

/// Firmware does not say which of its limits it met, so a refusal is never proof.
const fn refusal(
    commands: &'static str,
    cause: Cause,
    makes: &'static [CallKind],
) -> UnfinishedMessage {
    sign(
        commands,
        Suggests,
        cause,
        "the adapter's firmware refused for want of resources",
    )
    .then(r"0x\w+\) op_mod\(\w+\) failed, status (?:limits exceeded|no resources)")
    .holds(Holds::For(makes))
}

const fn command(commands: &'static str, call: &'static str) -> UnfinishedMessage {
    implies(commands, call).then(r"0x\w+\) op_mod\(\w+\) failed")
}

const QP: &str = "CREATE_QP(|CREATE_DCT(";
const SRQ: &str = "CREATE_SRQ(|CREATE_XRC_SRQ(|CREATE_RMP(|CREATE_XRQ(";
const REGION: &[CallKind] = &[CallKind::Region, CallKind::Umem];

pub static MESSAGES: &[Message] = &[
    refusal("CREATE_MKEY(", MaxMr, REGION)
        .example("mlx5_core 0000:c1:00.0: CREATE_MKEY(0x200) op_mod(0x0) failed, status limits exceeded(0x8)"),
    refusal(QP, MaxQp, &[CallKind::QueuePair])
        .example("mlx5_core 0000:c1:00.0: CREATE_QP(0x500) op_mod(0x0) failed, status no resources(0xf)"),
    refusal("CREATE_CQ(", MaxCq, &[CallKind::CompletionQueue])
        .example("mlx5_core 0000:c1:00.0: CREATE_CQ(0x400) op_mod(0x0) failed, status limits exceeded(0x8)"),
    refusal(SRQ, MaxSrq, &[CallKind::SharedQueue])
        .example("mlx5_core 0000:c1:00.0: CREATE_RMP(0x90c) op_mod(0x0) failed, status limits exceeded(0x8)"),
    refusal(
        "ALLOC_UAR(",
        HwContexts,
        &[
            CallKind::Context,
            CallKind::DoorbellPage,
            CallKind::QueuePair,
            CallKind::CompletionQueue,
        ],
    )
    .example("mlx5_core 0000:c1:00.0: ALLOC_UAR(0x802) op_mod(0x0) failed, status limits exceeded(0x8)"),
    command("CREATE_MKEY(", "ibv_reg_mr")
        .example("mlx5_core 0000:c1:00.0: CREATE_MKEY(0x200) op_mod(0x0) failed, status bad parameter(0x3)"),
    command(QP, "ibv_create_qp")
        .example("mlx5_core 0000:c1:00.0: CREATE_QP(0x500) op_mod(0x0) failed, status bad parameter(0x3)"),
    command("CREATE_CQ(", "ibv_create_cq")
        .example("mlx5_core 0000:c1:00.0: CREATE_CQ(0x400) op_mod(0x0) failed, status bad parameter(0x3)"),
    command(SRQ, "ibv_create_srq")
        .example("mlx5_core 0000:c1:00.0: CREATE_SRQ(0x700) op_mod(0x0) failed, status bad parameter(0x3)"),
    command("ALLOC_UAR(", "ibv_open_device")
        .example("mlx5_core 0000:c1:00.0: ALLOC_UAR(0x802) op_mod(0x0) failed, status bad parameter(0x3)"),
    implies(
        "async reg mr failed|umem get failed|failed to get user pages",
        "ibv_reg_mr",
    )
    .example("infiniband mlx5_0: create_mkey_callback:140:(pid 0): async reg mr failed. status -12"),
    sign(
        "failed to get user pages",
        Hints,
        BadAddress,
        "the kernel could not pin the range",
    )
    .holds(Holds::For(REGION))
    .example("ib_umem_get: failed to get user pages, nr_pages=512, flags=1"),
    sign(
        "failed to get user pages",
        Hints,
        GpuMemory,
        "the kernel could not pin the range",
    )
    .holds(Holds::For(REGION))
    .example("ib_umem_get: failed to get user pages, nr_pages=512, flags=1"),
    sign(
        "nvidia_p2p_get_pages",
        Suggests,
        GpuMemory,
        "the GPU's driver refused to pin the buffer",
    )
    .after(r"error -?\d+ while calling ")
    .holds(Holds::For(REGION))
    .example("nvidia-peermem nv_mem_get_pages:230 ERROR error -12 while calling nvidia_p2p_get_pages()"),
    mention("nv_mem_get_pages", Fact::PeerMemory)
        .example("nvidia-peermem nv_mem_get_pages:230 pinning 512 pages"),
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
    ]))
        .example("mlx4_core 0000:05:00.0: Failed to allocate mtts for 4096 pages(order 12)"),
    sign(
        "port 0 failed, exceeded",
        Hints,
        MaxMr,
        "a virtual function reached its mlx4 quota",
    )
    .after(r"mlx4.{0,60}")
    .example("mlx4_core 0000:05:00.0: VF 2 port 0 res RES_MPT: port 0 failed, exceeded its quota"),
    sign(
        "out of memory: Kill|oom-kill:constraint|invoked oom-killer",
        Suggests,
        HostOom,
        "the kernel's OOM killer ended a process; see that its name and time are the job's",
    )
    .holds(Holds::For(&[]))
    .example("Memory cgroup out of memory: Killed process 4100 (solver) total-vm:900kB, anon-rss:800kB"),
    sign(
        "page allocation failure",
        Hints,
        HostOom,
        "the kernel found no free memory of the size it needed",
    )
    .holds(Holds::For(&[]))
    .example("solver: page allocation failure: order:6, mode:0x40dc0"),
    fault(
        "swiotlb buffer is full",
        "the kernel's bounce buffers for devices ran out",
    )
    .example("mlx5_core 0000:c1:00.0: swiotlb buffer is full (sz: 262144 bytes)"),
    dead_firmware(
        "Internal error detected|firmware internal error|health compromised|command timed out",
    )
    .after(r"mlx[45].{0,120}")
    .example("mlx5_core 0000:c1:00.0: print_health_info:400:(pid 0): synd 0x1: firmware internal error"),
    crash("segfault at")
        .example("solver[4100]: segfault at 18 ip 000055d0c0de1000 sp 00007ffc00001000 error 4 in solver"),
];
