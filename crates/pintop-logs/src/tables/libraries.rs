//! libibverbs, DPDK, DAPL, ARMCI, GASNet, NVSHMEM, Mooncake, NIXL and perftest, where the general
//! reader is not enough.

use pintop_core::{
    Cause::*,
    evidence::{CallKind, ReadFrom, Strength::*},
    stacks::message::*,
};

const NO_DOORBELL: &str = "cannot allocate mlx5dv_devx_uar";

pub static MESSAGES: &[Message] = &[
    // libibverbs
    fact(
        "RLIMIT_MEMLOCK is",
        Fact::Memlock(1, Some(ReadFrom::Rank)),
        r" (?<value>\d+) bytes",
    )
    .example("libibverbs: Warning: RLIMIT_MEMLOCK is 32768 bytes."),
    // libhugetlbfs, which goes on with ordinary pages
    sign(
        "New heap segment map",
        Suggests,
        Hugepages,
        "the heap could not grow in huge pages",
    )
    .then(r" at \S+ failed")
    .advisory()
    .example("libhugetlbfs [cn12:1234]: WARNING: New heap segment map at 0x10000000 failed: Cannot allocate memory"),
    // DPDK and SPDK
    sign(
        "Cannot get hugepage information",
        Suggests,
        Hugepages,
        "DPDK cannot start without free huge pages",
    )
    .example("EAL: FATAL: Cannot get hugepage information."),
    // Intel MPI over DAPL
    sign(
        "RLIMIT_MEMLOCK too small",
        Proves,
        Memlock,
        "Intel MPI read the rank's own limit, and found it too low to start",
    )
    .after(r"(?:startup(?:\(\))?|DAPL\w*): ")
    .example("[5] DAPL startup: RLIMIT_MEMLOCK too small"),
    fails("DAPL ERR reg_mr|dapls_ib_mr_register", "ibv_reg_mr")
        .example("cn4:CMA:1a2b: DAPL ERR reg_mr Cannot allocate memory"),
    fails("DAPL ERR create_qp", "ibv_create_qp")
        .example("cn4:CMA:1a2b: DAPL ERR create_qp Cannot allocate memory"),
    fails("DAPL ERR create_cq", "ibv_create_cq")
        .example("cn4:CMA:1a2b: DAPL ERR create_cq Cannot allocate memory"),
    implies("dat_lmr_create", "ibv_reg_mr").then(r"[^\[]{0,60}(?:fail|INSUFFICIENT)")
        .example("[5] dat_lmr_create returned DAT_INSUFFICIENT_RESOURCES"),
    implies("could not create DAPL endpoint", "ibv_create_qp")
        .example("[5:cn4][dapl_conn_rc.c:500] error(0x30000): could not create DAPL endpoint: DAT_INSUFFICIENT_RESOURCES()"),
    sign(
        "fabric is not available and fallback",
        Hints,
        WrongTransport,
        "the fabric that I_MPI_FABRICS names does not work here",
    )
    .holds(Holds::Alone)
    .example("[5] MPI startup(): ofa fabric is not available and fallback fabric is not enabled"),
    symptom(
        "unexpected DAPL event|unexpected DAPL connection event|unexpected disconnect completion",
        Symptom::PeerSilent,
        "a peer was lost",
    )
    .example("[5:cn4] unexpected DAPL event 0x4003"),
    // ARMCI
    fails("armci_pin_contig_hndl():", "ibv_reg_mr").after(r"DASSERT fail\S* \S*")
        .example("(rank:3 hostname:cn2 pid:900):ARMCI DASSERT fail. src/openib.c:armci_pin_contig_hndl():1100 cond:(memhdl->memhndl!=((void *)0))"),
    // GASNet
    fails(
        "when registering the segment|when registering memory|failed to pin",
        "ibv_reg_mr",
    )
    .after(r"(?:\((?<errno>errno=\d+)\) )?")
    .example("*** FATAL ERROR: Unexpected error Cannot allocate memory (errno=12) when registering the segment"),
    implies("Probe of max pinnable memory", "ibv_reg_mr").then(r" has yielded")
        .example("*** FATAL ERROR: Probe of max pinnable memory has yielded 64 KB"),
    sign(
        "failed in firehose_",
        Suggests,
        BadAddress,
        "GASNet's firehose pins only host memory, so no GPU is involved",
    )
    .then(r"\w+ errno=14\b")
    .example("ibv_reg_mr failed in firehose_move_callback errno=14 (Bad address)"),
    sign(
        "when binding segment",
        Hints,
        GpuMemory,
        "GASNet binds a further segment mostly for a GPU's memory",
    )
    .example("*** FATAL ERROR: Unexpected error Bad address (errno=14) when binding segment [0x7f0000000000, 0x7f0010000000)"),
    // NVSHMEM
    fails(NO_DOORBELL, "mlx5dv_devx_alloc_uar")
        .example("ibgda.cpp:1700: NULL value cannot allocate mlx5dv_devx_uar"),
    sign(
        NO_DOORBELL,
        Hints,
        HwContexts,
        "NVSHMEM takes a doorbell page for each queue pair",
    )
    .or(&[DeviceAccess])
    .example("ibgda.cpp:1700: NULL value cannot allocate mlx5dv_devx_uar"),
    sign(
        "ibgda_alloc_and_map_qp_uar failed",
        Suggests,
        HwContexts,
        "the firmware had given doorbell pages to earlier queue pairs, and then refused",
    )
    .then(r".{0,200} failed on \w+ #[1-9]")
    .block()
    .example("ibgda.cpp:1800: ibgda_alloc_and_map_qp_uar failed\nibgda.cpp:2900: ibgda_create_dci failed on RC #96."),
    sign(
        "neither nv_peer_mem",
        Suggests,
        GpuMemory,
        "NVSHMEM found no peer-memory module, and gave up the adapter",
    )
    .example("WARN: neither nv_peer_mem, or nvidia_peermem detected. Skipping transport."),
    follows(
        "building transport map failed|nvshmem setup connections failed",
        "NVSHMEM could not start",
    )
    .example("init.cu:1000: non-zero status: 7 building transport map failed"),
    mention(
        "nvshmem|cudaMalloc|cuda_copy|--use_cuda|MPI-CUDA|peermem|nv_peer_mem|sglang/|vllm/",
        Fact::Gpu("nvidia"),
    )
    .example("$ ib_write_bw --use_cuda=0"),
    mention("(rocm)|hipMalloc|--use_rocm", Fact::Gpu("amd"))
        .example("$ ib_write_bw --use_rocm=0"),
    // Mooncake
    implies("Mooncake memory registration failed", "ibv_reg_mr")
        .example("RuntimeError: Mooncake memory registration failed."),
    sign(
        "exceeds device max_mr_size",
        Suggests,
        NicPageLimit,
        "the buffer is larger than the device's largest region",
    )
    .task("split-buffer",
        "split the buffer into smaller segments",
        "each below the device's max_mr_size",
    )
    .holds(Holds::For(&[CallKind::Region]))
    .advisory()
    .example("W0101 10:00:00.000001 71 rdma_context.cpp:190] The buffer length exceeds device max_mr_size, shrink it to 2147483648"),
    noise("Disable device mlx", "Mooncake left a device out")
        .example("W0101 10:00:00.000001 71 rdma_transport.cpp:440] Disable device mlx5_4"),
    // NIXL
    implies(
        "registerMem: registration failed|Failed to ucp_mem_map",
        "ibv_reg_mr",
    )
    .example("E0101 10:00:00.000001 71 nixl_agent.cpp:470] registerMem: registration failed for the specified or all potential backends"),
    sign(
        "VRAM memory is detected as host",
        Suggests,
        GpuMemory,
        "this UCX cannot tell GPU memory from host memory",
    )
    .example("E0101 10:00:00.000001 71 ucx_utils.cpp:500] VRAM memory is detected as host by UCX."),
    follows("NIXL_ERR_BACKEND", "NIXL passed the error on")
        .example("nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND"),
    // perftest
    sign(
        "Requested QP size might be too big",
        Hints,
        QueueSize,
        "perftest's guess at any failure to make a queue pair",
    )
    .example("Requested QP size might be too big. Try reducing TX depth and/or inline size."),
    sign(
        "Couldn't allocate MR",
        Suggests,
        GpuMemory,
        "perftest's buffer is on the GPU",
    )
    .after(r"allocated GPU buffer [^$#]*")
    .example("allocated GPU buffer address at 00007f0000000000 pointer=0x7f0000000000\nCouldn't allocate MR with error=14"),
    implies("Couldn't get context for", "ibv_open_device")
        .example("Couldn't get context for the device"),
    follows("Couldn't create IB resources", "perftest gave up")
        .example("Couldn't create IB resources"),
];
