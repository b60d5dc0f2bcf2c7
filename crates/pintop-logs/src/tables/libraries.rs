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
    ),
    // libhugetlbfs, which goes on with ordinary pages
    sign(
        "New heap segment map",
        Suggests,
        Hugepages,
        "the heap could not grow in huge pages",
    )
    .then(r" at \S+ failed")
    .advisory(),
    // DPDK and SPDK
    sign(
        "Cannot get hugepage information",
        Suggests,
        Hugepages,
        "DPDK cannot start without free huge pages",
    ),
    // Intel MPI over DAPL
    sign(
        "RLIMIT_MEMLOCK too small",
        Proves,
        Memlock,
        "Intel MPI read the rank's own limit, and found it too low to start",
    )
    .after(r"(?:startup(?:\(\))?|DAPL\w*): "),
    fails("DAPL ERR reg_mr|dapls_ib_mr_register", "ibv_reg_mr"),
    fails("DAPL ERR create_qp", "ibv_create_qp"),
    fails("DAPL ERR create_cq", "ibv_create_cq"),
    implies("dat_lmr_create", "ibv_reg_mr").then(r"[^\[]{0,60}(?:fail|INSUFFICIENT)"),
    implies("could not create DAPL endpoint", "ibv_create_qp"),
    sign(
        "fabric is not available and fallback",
        Hints,
        WrongTransport,
        "the fabric that I_MPI_FABRICS names does not work here",
    )
    .holds(Holds::Alone),
    symptom(
        "unexpected DAPL event|unexpected DAPL connection event|unexpected disconnect completion",
        Symptom::PeerSilent,
        "a peer was lost",
    ),
    // ARMCI
    fails("armci_pin_contig_hndl():", "ibv_reg_mr").after(r"DASSERT fail\S* \S*"),
    // GASNet
    fails(
        "when registering the segment|when registering memory|failed to pin",
        "ibv_reg_mr",
    )
    .after(r"(?:\((?<errno>errno=\d+)\) )?"),
    implies("Probe of max pinnable memory", "ibv_reg_mr").then(r" has yielded"),
    sign(
        "failed in firehose_",
        Suggests,
        BadAddress,
        "GASNet's firehose pins only host memory, so no GPU is involved",
    )
    .then(r"\w+ errno=14\b"),
    sign(
        "when binding segment",
        Hints,
        GpuMemory,
        "GASNet binds a further segment mostly for a GPU's memory",
    ),
    // NVSHMEM
    fails(NO_DOORBELL, "mlx5dv_devx_alloc_uar"),
    sign(
        NO_DOORBELL,
        Hints,
        HwContexts,
        "NVSHMEM takes a doorbell page for each queue pair",
    )
    .or(&[DeviceAccess]),
    sign(
        "ibgda_alloc_and_map_qp_uar failed",
        Suggests,
        HwContexts,
        "the firmware had given doorbell pages to earlier queue pairs, and then refused",
    )
    .then(r".{0,200} failed on \w+ #[1-9]")
    .block(),
    sign(
        "neither nv_peer_mem",
        Suggests,
        GpuMemory,
        "NVSHMEM found no peer-memory module, and gave up the adapter",
    ),
    follows(
        "building transport map failed|nvshmem setup connections failed",
        "NVSHMEM could not start",
    ),
    mention(
        "nvshmem|cudaMalloc|cuda_copy|--use_cuda|MPI-CUDA|peermem|nv_peer_mem|sglang/|vllm/",
        Fact::Gpu("nvidia"),
    ),
    mention("(rocm)|hipMalloc|--use_rocm", Fact::Gpu("amd")),
    // Mooncake
    implies("Mooncake memory registration failed", "ibv_reg_mr"),
    sign(
        "exceeds device max_mr_size",
        Suggests,
        NicPageLimit,
        "the buffer is larger than the device's largest region",
    )
    .instruction(
        "split the buffer into smaller segments",
        "each below the device's max_mr_size",
    )
    .holds(Holds::For(&[CallKind::Region]))
    .advisory(),
    noise("Disable device mlx", "Mooncake left a device out"),
    // NIXL
    implies(
        "registerMem: registration failed|Failed to ucp_mem_map",
        "ibv_reg_mr",
    ),
    sign(
        "VRAM memory is detected as host",
        Suggests,
        GpuMemory,
        "this UCX cannot tell GPU memory from host memory",
    ),
    follows("NIXL_ERR_BACKEND", "NIXL passed the error on"),
    // perftest
    sign(
        "Requested QP size might be too big",
        Hints,
        QueueSize,
        "perftest's guess at any failure to make a queue pair",
    ),
    sign(
        "Couldn't allocate MR",
        Suggests,
        GpuMemory,
        "perftest's buffer is on the GPU",
    )
    .after(r"allocated GPU buffer [^$#]*"),
    implies("Couldn't get context for", "ibv_open_device"),
    follows("Couldn't create IB resources", "perftest gave up"),
];
