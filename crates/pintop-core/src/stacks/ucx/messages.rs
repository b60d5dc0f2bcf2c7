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
    fails("failed to create DCI|failed to create DCT", "ibv_create_qp")
        .example("UCX  ERROR iface=0x55d0: failed to create DCI: Cannot allocate memory"),
    fails(DEVX, "ibv_create_qp").then(r"(?:CREATE_)?(?:QP|DCT|DCI)")
        .example("UCX  ERROR mlx5dv_devx_obj_create(QP) failed on mlx5_1, syndrome 0x1c: Remote I/O error"),
    fails(DEVX, "ibv_create_cq").then(r"(?:CREATE_)?CQ")
        .example("UCX  ERROR mlx5dv_devx_obj_create(CQ) failed on mlx5_1, syndrome 0x1c: Remote I/O error"),
    fails(DEVX, "ibv_create_srq").then(r"(?:CREATE_)?(?:RMP|XRQ|SRQ)")
        .example("UCX  ERROR mlx5dv_devx_obj_create(RMP) failed on mlx5_1, syndrome 0x1c: Remote I/O error"),
    fails(DEVX, "ibv_reg_mr").then(r"(?:CREATE_)?MKEY")
        .example("UCX  ERROR mlx5dv_devx_obj_create(CREATE_MKEY, mode=KSM) failed, syndrome 0x1c: Remote I/O error"),
    fails("the maximal number of files that could be opened", "open")
        .after(r"(?:(?<call>\w+)(?:\([^)]*\))? ?(?:create )?failed(?: \([^)]*\))?: )?")
        .errno(Errno::EMFILE)
        .example("UCX  ERROR the maximal number of files that could be opened simultaneously was reached"),
    implies(SHM_FULL, "shm_open")
        .example("UCX  ERROR Not enough memory to write total of 8447 bytes. Please check that /dev/shm has more."),
    sign(SHM_FULL, Suggests, Shm, "UCX could not fill its file in /dev/shm")
        .example("UCX  ERROR Not enough memory to write total of 8447 bytes. Please check that /dev/shm has more."),
    implies(
        "failed to register address|failed to register user buffer|failed to register region",
        "ibv_reg_mr",
    )
    .example("UCX  ERROR failed to register address 0x2aab00001000 length 65536 on md[2]=mlx5_1: Input/output error"),
    implies(POOL, "ibv_reg_mr").then(ADAPTER_POOL)
        .example("UCX  ERROR Failed to allocate memory pool (name=rc_recv_desc) chunk: Input/output error"),
    implies(POOL, "shmget").then(r" \(name=mm_")
        .example("UCX  ERROR Failed to allocate memory pool (name=mm_recv_desc) chunk: Out of memory"),
    implies("Failed to create UCP worker", "ucp_worker_create")
        .example("[cn3:40121] pml_ucx.c:300 Error: Failed to create UCP worker"),
    implies("ucp_ep_create(proc", "ucp_ep_create").then(r"=\d+\) failed: (?:Input/output|Out of mem)")
        .example("[cn3:40121] pml_ucx.c:420 Error: ucp_ep_create(proc=12) failed: Input/output error"),
    // From 1.5 (uct_ib_md_print_mem_reg_err_msg) a finite limit is appended to this very line.
    sign(
        "reg_mr(address=",
        Excludes,
        Memlock,
        "UCX 1.5 and later add a rank's limit to this error, unless it has none",
    )
    .then(r"[^)]*\) failed: Cannot allocate memory")
    .holds(Holds::WithoutLimit)
    .example("UCX  ERROR ibv_reg_mr(address=0x2aab00001000, length=65536, access=0xf) failed: Cannot allocate memory"),
    sign("reg_mr(address=", Allows, BadAddress, "under fork protection, a range that is not mapped gives this errno too")
        .then(r"[^)]*\) failed: Cannot allocate memory")
        .holds(Holds::WithoutLimit)
        .example("UCX  ERROR ibv_reg_mr(address=0x2aab00001000, length=65536, access=0xf) failed: Cannot allocate memory"),
    sign(POOL, Allows, Hugepages, "UCX tries huge pages first for its buffer pools").then(ADAPTER_POOL)
        .example("UCX  ERROR Failed to allocate memory pool (name=rc_recv_desc) chunk: Input/output error"),
    sign(POOL, Excludes, BadAddress, "the buffer is UCX's own").then(ADAPTER_POOL)
        .example("UCX  ERROR Failed to allocate memory pool (name=ud_tx_skb) chunk: Input/output error"),
    // SHM_HUGETLB is 0x800.
    sign(
        "shmget(size=",
        Suggests,
        Hugepages,
        "the flags ask for huge pages (SHM_HUGETLB), which were refused",
    )
    .then(r"\d+,? flags=0x[89a-f]\w\w\) (?:for \S+ )?failed: (?:Operation not perm|Cannot alloc)")
    .holds(Holds::For(&[CallKind::SharedMemory]))
    .example("UCX  ERROR shmget(size=39845888 flags=0xfb0) for ucp_am_bufs failed: Operation not permitted"),
    sign(
        "would exceed the limit in /proc/sys/kernel/shm",
        Proves,
        Shm,
        "UCX found the System V limit reached",
    )
    .example("UCX  ERROR allocating 8448 bytes would exceed the limit in /proc/sys/kernel/shmall (=2097152)"),
    sign("mlx5dv_devx_alloc_uar(", Suggests, HwContexts, "the firmware gave no doorbell page")
        .then(r"[^)]*\)[^:]{0,20} failed: Cannot allocate memory")
        .holds(Holds::For(&[CallKind::DoorbellPage]))
        .example("UCX  ERROR mlx5dv_devx_alloc_uar(device=mlx5_1, flags=0x1) type=NC failed: Cannot allocate memory"),
    sign("= UCT_UD_MIN_INLINE", Hints, WrongTransport, "the card has less inline data than UCX's UD needs")
        .example("Assertion `qp_init_attr.cap.max_inline_data >= UCT_UD_MIN_INLINE' failed"),
    sign("= UCT_UD_MIN_INLINE", Allows, QueueSize, "the card has less inline data than UCX's UD needs")
        .example("Assertion `qp_init_attr.cap.max_inline_data >= UCT_UD_MIN_INLINE' failed"),
    sign(NO_DEVICE, Suggests, NoDevice, "UCX has RDMA devices, but no active port of that name")
        .then(r"s? '[^ ]*' (?:is|are) not available, please use one or more of: (?:'[^ ]*'\(\w+\), )*'[^ ]*'\(ib\)")
        .or(&[LinkDown])
        .advisory()
        .example("UCX  WARN  network device 'mlx5_4:1' is not available, please use one or more of: 'eth0'(tcp), 'mlx5_0:1'(ib)"),
    sign(NO_DEVICE, Hints, NoDevice, SAW_NONE)
        .then(r"s? '[^ ]*' (?:is|are) not available, please use one or more of: (?:'[^ ]*'\(tcp\), )*'[^ ]*'\(tcp\)(?:$|[^,])")
        .or(HIDES_A_DEVICE)
        .advisory()
        .example("UCX  WARN  network device 'mlx5_0:1' is not available, please use one or more of: 'eth0'(tcp), 'lo'(tcp)"),
    sign("not available, please use one", Hints, NoDevice, "UCX found no active port for that transport")
        .after(r"transports? '(?:\w+','|\w+', ')*(?:rc|ud|dc|ib|srd)\w*'[^ ]* (?:is|are) ")
        .or(&[DeviceAccess, Provider, LinkDown, Addressing, WrongTransport])
        .advisory()
        .example("UCX  WARN  transport 'rc' is not available, please use one or more of: cma, mm, posix, self, tcp"),
    sign("no usable transports/devices", Hints, NoDevice, NO_TRANSPORT)
        .or(&[WrongTransport, DeviceAccess, Provider, LinkDown])
        .holds(Holds::Alone)
        .example("UCX  ERROR no usable transports/devices (asked rc on all devices)"),
    sign("no active messages transport|no remote registered memory access transport", Hints, WrongTransport, NO_PATH)
        .or(&[Addressing, NoDevice, LinkDown, DeviceAccess, Provider])
        .holds(Holds::Alone)
        .example("UCX  ERROR no active messages transport to cn9:4100: self/memory0 - Destination is unreachable"),
    sign("invalid gid[", Suggests, Addressing, "the port has no address at the GID index that UCX was given")
        .example("UCX  ERROR Invalid gid[3] on mlx5_0:1"),
    sign("unable to find specified pkey|there is no valid pkey", Suggests, Addressing, "the port is not in that partition")
        .example("UCX  ERROR Unable to find specified pkey 0x8012 on mlx5_0:1"),
    sign("ibv_exp_query_device(", Hints, Provider, "this UCX was built for Mellanox OFED's old verbs, which rdma-core lacks")
        .then(r"\w+\) (?:returned 38|failed: Function not)")
        .task("use-ucx-for-rdma-core", "use a UCX that was built for rdma-core", "or have OFED's legacy verbs installed")
        .example("UCX  ERROR ibv_exp_query_device(mlx5_0) returned 38: No space left on device"),
    sign(EVENT, Suggests, LinkDown, "a port went down").then(r" \S+ port error").advisory()
        .example("UCX  WARN  IB Async event on mlx5_0: port error on port 1"),
    dead_firmware(EVENT).then(r" \S+ (?:local catastrophic|device fatal)")
        .example("UCX  WARN  IB Async event on mlx5_0: local catastrophic error"),
    implies("using md posix for|using md sysv for", "shm_open")
        .example("UCX  ERROR failed to allocate 8447 bytes using md posix for mm_recv_fifo: Out of memory"),
    sign("using md posix for", Hints, Shm, "UCX could not make its file in /dev/shm")
        .example("UCX  ERROR failed to allocate 8447 bytes using md posix for mm_recv_fifo: Out of memory"),
    sign("Failed to write", Suggests, Shm, "UCX could not fill its file in /dev/shm")
        .after(r"mm_posix\.c:\d+ UCX ERROR ")
        .then(r" \d+ bytes\. No space left")
        .example("mm_posix.c:200  UCX  ERROR Failed to write 8447 bytes. No space left on device"),
    fault("open(file_name=/proc/", NOT_A_NEIGHBOUR).then(r"[^)]*\) failed: (?:Permission denied|No such file)")
        .example("UCX  ERROR open(file_name=/proc/4100/fd/21 flags=0x0) failed: Permission denied"),
    follows("mm ep failed to connect", "ranks of one node could not share memory")
        .example("UCX  ERROR mm ep failed to connect to remote FIFO id 0xc000000540001004: Shared memory error"),
    follows(POOL, "a buffer pool could not grow")
        .example("UCX  ERROR Failed to allocate memory pool (name=devx dbrec) chunk: Out of memory"),
    follows("ucp_ep_create(proc", "a connection could not be made")
        .example("[cn3:40121] pml_ucx.c:420 Error: ucp_ep_create(proc=12) failed: Destination is unreachable"),
    follows("status == UCS_OK' failed", "UCX gave up on the error")
        .example("[cn3:40121:0:40121] rndv.c:400 Assertion `status == UCS_OK' failed"),
    follows(
        "ucx send failed|ucx recv failed|ucx function returned with failed status",
        "MPI got an error from UCX",
    )
    .example("[cn3:40121] pml_ucx.c:800 Error: ucx send failed: Input/output error"),
    transfer("Transport retry count exceeded|RNR retry count exceeded|send completion with error")
        .example("[cn3:88000:0:88000] ib_mlx5_log.c:170 Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)"),
    transfer("Local protection on|Local length on|Local QP operation on|Remote access on|Remote OP on|Remote invalid request on|Work Request Flushed on")
        .example("[cn3:88000:0:88000] ib_mlx5_log.c:170 Local protection on mlx5_0:1/IB (synd 0x4 vend 0x51 hw_synd 0/2)"),
    transfer("receive completion[").then(r"\d+\] with error")
        .example("[cn3:88000:0:88000] ud_verbs.c:400 Fatal: receive completion[0] with error on mlx5_0/0x55d0: local length error"),
    symptom("Endpoint timeout", Symptom::PeerSilent, "a peer did not answer")
        .example("UCX  ERROR ep 0x7f00: error during flush: Endpoint timeout"),
    symptom("Connection reset by remote peer", Symptom::PeerLeft, "a peer was lost")
        .example("UCX  ERROR ep 0x7f00: error during flush: Connection reset by remote peer"),
    noise(
        "unused environment variable|unused env variable",
        "a UCX_ variable is unknown to this version, and had no effect",
    )
    .example("UCX  WARN  unused environment variable: UCX_TSL"),
    noise("was not returned to mpool", "UCX's complaint at exit")
        .example("UCX  WARN  object 0x55d0c0 was not returned to mpool ucp_requests"),
    fact(
        "Please set max locked memory",
        Fact::Memlock(1024, Some(ReadFrom::Rank)),
        r" \(ulimit -l\) to .unlimited. \(current: (?<value>\d+) kb",
    )
    .example("Please set max locked memory (ulimit -l) to 'unlimited' (current: 8192 kbytes)"),
    fact("please use one or more of:", Fact::UsablePorts, r" (?<value>(?:'[^ ]*'\(\w+\)(?:, )?)+)")
        .example("UCX  WARN  network device 'mlx5_4:1' is not available, please use one or more of: 'mlx5_0:1'(ib)"),
    mention("Please set max lock", Fact::MemlockIsFinite)
        .example("Please set max locked memory (ulimit -l) to"),
    fact(
        "max open files limit (ulimit -n)",
        Fact::Nofile(Some(ReadFrom::Rank)),
        r" to a greater value \(current: (?<value>\d+)",
    )
    .example("try to increase the max open files limit (ulimit -n) to a greater value (current: 1024)"),
    mention("mlx5dv_devx_", Fact::Driver("mlx5"))
        .example("UCX  DEBUG mlx5dv_devx_general_cmd(QUERY_HCA_CAP) is supported"),
    mention("UCX ERROR|UCX WARN", Fact::Warnings)
        .example("UCX  WARN  unused environment variable: UCX_TSL"),
    version("UCX version|UCT version|UCP version|UCX|UCT|UCP")
        .example("UCT version=1.14.1 revision 04897a0"),
    fact("UCX INFO Version|# Library version:", Fact::Version, r" (?<value>1\.\d+\.\d+)")
        .example("# Library version: 1.18.0"),
    mention("]=ib/", Fact::VersionUpTo(1, 6))
        .example("UCX  DEBUG registered address 0x2aab00001000 length 65536 on md[2]=ib/mlx4_1"),
];
