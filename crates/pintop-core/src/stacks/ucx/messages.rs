//! What UCX prints. Its lines that name a verb are left to the general reader.

use crate::{
    Cause::*,
    evidence::{CallKind, Errno, ReadFrom, Strength::*},
    stacks::message::*,
};

const POOL: &str = "Failed to allocate memory pool";
const ADAPTER_POOL: &str = r" (?:\(name=(?:rc|ud|dc|srd|ucp_r)[^)]*\) )?chunk";
const SHM_FULL: &str = "Not enough memory to write total of";
const NO_DEVICE: &str = "network device";
const SAW_NONE: &str = "UCX saw no RDMA device at all";
const NO_TRANSPORT: &str = "none of the transports that UCX may use works here";
const NO_PATH: &str = "no transport that UCX may use reaches the peer";
const EVENT: &str = "IB Async event on";
const NOT_A_NEIGHBOUR: &str = "UCX may not open another rank's shared memory, as between containers; set UCX_POSIX_USE_PROC_LINK=n";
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
    sign(SHM_FULL, Suggests, Shm, "UCX could not fill its file in /dev/shm"),
    implies(
        "failed to register address|failed to register user buffer|failed to register region",
        "ibv_reg_mr",
    ),
    implies(POOL, "ibv_reg_mr").then(ADAPTER_POOL),
    implies(POOL, "shmget").then(r" \(name=mm_"),
    implies("Failed to create UCP worker", "ucp_worker_create"),
    implies("ucp_ep_create(proc", "ucp_ep_create").then(r"=\d+\) failed: (?:Input/output|Out of mem)"),
    // From 1.5 (uct_ib_md_print_mem_reg_err_msg) a finite limit is appended to this very line.
    sign(
        "reg_mr(address=",
        Excludes,
        Memlock,
        "UCX 1.5 and later add a rank's limit to this error, unless it has none",
    )
    .then(r"[^)]*\) failed: Cannot allocate memory")
    .holds(Holds::WithoutLimit),
    sign(POOL, Allows, Hugepages, "UCX tries huge pages first for its buffer pools").then(ADAPTER_POOL),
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
    sign("mlx5dv_devx_alloc_uar(", Suggests, HwContexts, "the firmware gave no doorbell page")
        .then(r"[^)]*\)[^:]{0,20} failed: Cannot allocate memory")
        .holds(Holds::For(&[CallKind::DoorbellPage])),
    sign("= UCT_UD_MIN_INLINE", Hints, WrongTransport, "the card has less inline data than UCX's UD needs"),
    sign("= UCT_UD_MIN_INLINE", Allows, QueueSize, "the card has less inline data than UCX's UD needs"),
    sign(NO_DEVICE, Suggests, NoDevice, "UCX has RDMA devices, but no active port of that name")
        .then(r"s? '[^ ]*' (?:is|are) not available, please use one or more of: (?:'[^ ]*'\(\w+\), )*'[^ ]*'\(ib\)")
        .or(&[LinkDown])
        .advisory(),
    sign(NO_DEVICE, Hints, NoDevice, SAW_NONE)
        .then(r"s? '[^ ]*' (?:is|are) not available, please use one or more of: (?:'[^ ]*'\(tcp\), )*'[^ ]*'\(tcp\)(?:$|[^,])")
        .or(HIDES_A_DEVICE)
        .advisory(),
    sign("not available, please use one", Hints, NoDevice, "UCX found no active port for that transport")
        .after(r"transports? '(?:\w+','|\w+', ')*(?:rc|ud|dc|ib|srd)\w*'[^ ]* (?:is|are) ")
        .or(&[DeviceAccess, Provider, LinkDown, Addressing, WrongTransport])
        .advisory(),
    sign("no usable transports/devices", Hints, NoDevice, NO_TRANSPORT)
        .or(&[WrongTransport, DeviceAccess, Provider, LinkDown])
        .holds(Holds::Alone),
    sign("no active messages transport|no remote registered memory access transport", Hints, WrongTransport, NO_PATH)
        .or(&[Addressing, NoDevice, LinkDown, DeviceAccess, Provider])
        .holds(Holds::Alone),
    sign("invalid gid[", Suggests, Addressing, "the port has no address at the GID index that UCX was given"),
    sign("unable to find specified pkey|there is no valid pkey", Suggests, Addressing, "the port is not in that partition"),
    sign("ibv_exp_query_device(", Hints, Provider, "this UCX was built for Mellanox OFED's old verbs, which rdma-core lacks")
        .then(r"\w+\) (?:returned 38|failed: Function not)")
        .instruction("use a UCX that was built for rdma-core", "or have OFED's legacy verbs installed"),
    sign(EVENT, Suggests, LinkDown, "a port went down").then(r" \S+ port error").advisory(),
    dead_firmware(EVENT).then(r" \S+ (?:local catastrophic|device fatal)"),
    implies("using md posix for|using md sysv for", "shm_open"),
    sign("using md posix for", Hints, Shm, "UCX could not make its file in /dev/shm"),
    sign("Failed to write", Suggests, Shm, "UCX could not fill its file in /dev/shm")
        .after(r"mm_posix\.c:\d+ UCX ERROR ")
        .then(r" \d+ bytes\. No space left"),
    fault("open(file_name=/proc/", NOT_A_NEIGHBOUR).then(r"[^)]*\) failed: (?:Permission denied|No such file)"),
    follows("mm ep failed to connect", "ranks of one node could not share memory"),
    follows(POOL, "a buffer pool could not grow"),
    follows("ucp_ep_create(proc", "a connection could not be made"),
    follows("status == UCS_OK' failed", "UCX gave up on the error"),
    follows(
        "ucx send failed|ucx recv failed|ucx function returned with failed status",
        "MPI got an error from UCX",
    ),
    transfer("Transport retry count exceeded|RNR retry count exceeded|send completion with error"),
    transfer("Local protection on|Local length on|Local QP operation on|Remote access on|Remote OP on|Remote invalid request on|Work Request Flushed on"),
    transfer("receive completion[").then(r"\d+\] with error"),
    symptom("Endpoint timeout", Symptom::PeerSilent, "a peer did not answer"),
    symptom("Connection reset by remote peer", Symptom::PeerLeft, "a peer was lost"),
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
    fact("please use one or more of:", Fact::UsablePorts, r" (?<value>(?:'[^ ]*'\(\w+\)(?:, )?)+)"),
    mention("Please set max lock", Fact::MemlockIsFinite),
    fact(
        "max open files limit (ulimit -n)",
        Fact::Nofile(Some(ReadFrom::Rank)),
        r" to a greater value \(current: (?<value>\d+)",
    ),
    mention("mlx5dv_devx_", Fact::Driver("mlx5")),
    mention("UCX ERROR|UCX WARN", Fact::Warnings),
    version("UCX|UCT|UCP"),
    fact("UCX INFO Version|# Library version:", Fact::Version, r" (?<value>1\.\d+\.\d+)"),
    mention("]=ib/", Fact::VersionUpTo(1, 6)),
];
