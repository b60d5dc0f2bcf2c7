//! What UCX prints. Its lines that name a verb are left to the general reader.

use crate::{
    Cause::*,
    evidence::{CallKind, Errno, ReadFrom, Strength::*},
    stacks::message::*,
};

const POOL: &str = "Failed to allocate memory pool";
const ADAPTER_POOL: &str = r" (?:\(name=(?:rc|ud|dc|srd|ucp_r)[^)]*\) )?chunk";
const SHM_FULL: &str = "Not enough memory to write total of";
const DEVX: &str = "mlx5dv_devx_obj_create(";

pub static MESSAGES: &[Message] = &[
    fails("failed to create DCI|failed to create DCT", "ibv_create_qp"),
    fails(DEVX, "ibv_create_qp").then(r"(?:CREATE_)?(?:QP|DCT|DCI)"),
    fails(DEVX, "ibv_create_cq").then(r"(?:CREATE_)?CQ"),
    fails(DEVX, "ibv_create_srq").then(r"(?:CREATE_)?(?:RMP|XRQ|SRQ)"),
    fails(DEVX, "ibv_reg_mr").then(r"(?:CREATE_)?MKEY"),
    fails("the maximal number of files that could be opened", "open")
        .after(r"(?:(?<call>\w+)(?:\([^)]*\))? ?(?:create )?failed(?: \([^)]*\))?: )?")
        .errno(Errno::EMFILE),
    implies(SHM_FULL, "shm_open"),
    sign(
        SHM_FULL,
        Suggests,
        Shm,
        "UCX could not fill its file in /dev/shm",
    ),
    implies(
        "failed to register address|failed to register user buffer|failed to register region",
        "ibv_reg_mr",
    ),
    implies(POOL, "ibv_reg_mr").then(ADAPTER_POOL),
    implies(POOL, "shmget").then(r" \(name=mm_"),
    implies("Failed to create UCP worker", "ucp_worker_create"),
    implies("ucp_ep_create(proc", "ucp_ep_create")
        .then(r"=\d+\) failed: (?:Input/output|Out of mem)"),
    // From 1.5 (uct_ib_md_print_mem_reg_err_msg) a finite limit is appended to this very line.
    sign(
        "reg_mr(address=",
        Excludes,
        Memlock,
        "UCX 1.5 and later add a rank's limit to this error, unless it has none",
    )
    .then(r"[^)]*\) failed: Cannot allocate memory")
    .holds(Holds::WithoutLimit),
    sign(
        POOL,
        Allows,
        Hugepages,
        "UCX tries huge pages first for its buffer pools",
    )
    .then(ADAPTER_POOL),
    sign(POOL, Excludes, BadAddress, "the buffer is UCX's own").then(ADAPTER_POOL),
    // SHM_HUGETLB is 0x800.
    sign(
        "shmget(size=",
        Suggests,
        Hugepages,
        "the flags ask for huge pages (SHM_HUGETLB), which were refused",
    )
    .then(r"\d+,? flags=0x[89a-f]\w\w\) (?:for \S+ )?failed: (?:Operation not perm|Cannot alloc)")
    .holds(Holds::For(&[CallKind::SharedMemory])),
    sign(
        "would exceed the limit in /proc/sys/kernel/shm",
        Proves,
        Shm,
        "UCX found the System V limit reached",
    ),
    sign(
        "mlx5dv_devx_alloc_uar(",
        Suggests,
        HwContexts,
        "the firmware gave no doorbell page; PF_LOG_BAR_SIZE in mlxconfig sets their number",
    )
    .then(r"[^)]*\)[^:]{0,20} failed: Cannot allocate memory")
    .holds(Holds::For(&[CallKind::Context])),
    sign(
        "= UCT_UD_MIN_INLINE",
        Hints,
        WrongTransport,
        "the card has less inline data than UCX's UD needs",
    ),
    sign(
        "= UCT_UD_MIN_INLINE",
        Allows,
        QueueSize,
        "the card has less inline data than UCX's UD needs",
    ),
    sign(
        "no usable transports/devices",
        Hints,
        WrongTransport,
        "none of the transports that UCX may use works here",
    )
    .holds(Holds::Alone),
    sign(
        "no active messages transport",
        Hints,
        WrongTransport,
        "no transport that UCX may use reaches the peer",
    )
    .holds(Holds::Alone),
    follows(POOL, "a buffer pool could not grow"),
    follows("ucp_ep_create(proc", "a connection could not be made"),
    follows("status == UCS_OK' failed", "UCX gave up on the error"),
    follows(
        "ucx send failed|ucx recv failed|ucx function returned with failed status",
        "MPI got an error from UCX",
    ),
    lost_peer(
        "Transport retry count exceeded",
        "retries to a peer ran out",
    ),
    unready_peer("RNR retry count exceeded"),
    lost_peer(
        "send completion with error|Endpoint timeout|Connection reset by remote peer",
        "a peer was lost",
    ),
    noise(
        "unused environment variable|unused env variable",
        "a UCX_ variable is unknown to this version, and had no effect",
    ),
    noise("was not returned to mpool", "UCX's complaint at exit"),
    fact(
        "Please set max locked memory",
        Fact::Memlock(1024, Some(ReadFrom::Rank)),
        r" \(ulimit -l\) to .unlimited. \(current: (?<value>\d+) kb",
    ),
    mention("Please set max lock", Fact::MemlockIsFinite),
    fact(
        "max open files limit (ulimit -n)",
        Fact::Nofile(Some(ReadFrom::Rank)),
        r" to a greater value \(current: (?<value>\d+)",
    ),
    mention("mlx5dv_devx_", Fact::Driver("mlx5")),
    version("UCX|UCT|UCP"),
    fact(
        "UCX INFO Version|# Library version:",
        Fact::Version,
        r" (?<value>1\.\d+\.\d+)",
    ),
    mention("]=ib/", Fact::VersionUpTo(1, 6)),
];
