//! The general reader: a call's name, or plain words for one, in any program's wording.

use pintop_core::{
    Cause::*,
    evidence::{CallKind, Errno, Strength::*},
    stacks::message::*,
};

const CREATE: &str = "failed to create|fail to create|unable to create|couldn't create|could not create|\
    cannot create|can't create|error creating|failed creating|failed to alloc|unable to alloc|couldn't alloc|\
    could not alloc";
const REGISTER: &str = "failed to reg|fail to reg|unable to reg|couldn't reg|could not reg|cannot reg|\
    can't reg|error reg|failed reg";
const NO_DESCRIPTOR: &str = "Too many open files";
const NO_WATCHER: &str =
    "no file watcher could be made; see `sysctl fs.inotify.max_user_instances`";
const NO_SPACE: &str = "No space left on device";
const SHM_FULL: &str = "a file in /dev/shm could not grow";
const OPEN: &str =
    "failed to open|unable to open|couldn't open|could not open|cannot open|error opening";

pub static MESSAGES: &[Message] = &[
    names("ibv_alloc_|ibv_cmd_|ibv_create_|ibv_de|ibv_exp_|ibv_fork_|ibv_get_|ibv_modify_|ibv_open_|ibv_po|ibv_query_|ibv_re|\
        mlx5dv_|efadv_|rdma_create_|rdma_reg_|rdma_resolve_|rdma_connect|rdma_accept|rdma_bind_")
        .example("Fatal: ibv_create_cq_ex() returned NULL, errno=12"),
    names("fi_mr_reg|fi_endpoint|fi_enable|fi_cq_open|fi_domain|fi_av_insert|fi_scalable_ep|fi_getinfo")
        .example("fi_mr_regattr() failed: Cannot allocate memory"),
    names("mmap(|mmap |mmap:|mmap,|mmap'|mmap_|mmap2|mmap64|mremap|madvise|mlock|shmget|shmat|shm_open|posix_fallocate")
        .example("mremap(0x7f0000001000, 8192, 16384, MAYMOVE) failed: Cannot allocate memory"),
    fails(CREATE, "ibv_create_qp").then(r"(?:ate)? (?:[a-z]+ ){0,2}?(?:qps?|qpair|queue ?pairs?)\b")
        .example("Unable to create UD QP on mlx5_1: Invalid argument"),
    fails(CREATE, "ibv_create_cq").then(r"(?:ate)? (?:[a-z]+ ){0,2}?(?:[sr]?cqs?|completion queues?)\b")
        .example("rdma_iba_hca_init(1100): cannot create cq"),
    fails(CREATE, "ibv_create_srq").then(r"(?:ate)? (?:[a-z]+ ){0,2}?(?:srqs?|shared receive queues?)\b")
        .example("Couldn't create SRQ"),
    fails(CREATE, "ibv_reg_mr").then(r"(?:ate)? (?:[a-z]+ ){0,2}?(?:mrs?|mkey|memory regions?)\b")
        .example("Couldn't allocate MR"),
    fails(CREATE, "ibv_alloc_pd").then(r"(?:ate)? (?:[a-z]+ ){0,2}?(?:pd|protection domain)\b")
        .example("Couldn't allocate PD"),
    fails(CREATE, "ibv_create_ah").then(r"(?:ate)? (?:[a-z]+ ){0,2}?(?:ah|address handler?)\b")
        .example("Failed to create AH for the peer"),
    fails(CREATE, "ibv_create_comp_channel").then(r"(?:ate)? (?:[a-z]+ ){0,2}?completion channel")
        .example("Couldn't create completion channel"),
    fails(CREATE, "shm_open").then(r"(?:ate)? (?:[a-z]+ ){0,2}?shared memory")
        .example("worker: unable to create shared memory: No space left on device"),
    fails(CREATE, "mlx5dv_devx_alloc_uar").then(r"(?:ate)? (?:[a-z]+ ){0,2}?uars?\b")
        .example("store: failed to allocate UAR: Cannot allocate memory"),
    fails(REGISTER, "ibv_reg_mr").then(r"(?:_mr|(?:ister(?:ing)?)? (?:[a-z]+ ){0,2}?(?:mrs?|mem|memory|buffers?))\b")
        .example("Failed to register memory 0x7f1200000000: Resource temporarily unavailable [11]"),
    fails("error pinning|could not pin|couldn't pin|unable to pin|cannot pin", "ibv_reg_mr")
        .then(r" (?:[a-z-]+ ){0,2}?(?:memory|regions?|buffers?|pages)\b")
        .example("solver: Could not pin pre-pinned rdma region 0"),
    fails(OPEN, "ibv_open_device")
        .then(r" (?:(?:ib|rdma|verbs|infiniband) device|hca|(?:device )?(?:mlx|hfi|qib|rxe))")
        .example("store: failed to open RDMA device mlx5_1"),
    fails("qp creation failed|create qp failed|create_qp failed", "ibv_create_qp")
        .example("store: QP creation failed: Cannot allocate memory"),
    fails("cq creation failed|create cq failed|create_cq failed", "ibv_create_cq")
        .example("store: CQ creation failed: Cannot allocate memory"),
    fails("srq creation failed|create srq failed|create_srq failed", "ibv_create_srq")
        .example("store: SRQ creation failed: Cannot allocate memory"),
    fails(
        "reg_mr failed|reg mr failed|register memory failed",
        "ibv_reg_mr",
    )
    .example("store: reg_mr failed: Cannot allocate memory"),
    fails("failed to modify|unable to modify|couldn't modify|could not modify|failed to change|failed to move", "ibv_modify_qp")
        .then(r" (?:[a-z]+ ){0,2}?(?:qps?|queue ?pairs?)\b")
        .example("Failed to modify QP 310 to RTR"),
    fails("registration failed|registration error", "ibv_reg_mr").after(r"\b(?:mem|memory|mr|region|rdma buffer) ")
        .example("store: the MR registration failed: cannot allocate memory"),
    fails("modify qp failed|modify_qp failed", "ibv_modify_qp")
        .example("store: modify QP failed: Connection timed out"),
    // Of the messages with one text, the first that matches counts.
    noise(NO_DESCRIPTOR, "advice about an error that has not happened")
        .after(r"\b(?:(?:can|may|might|could) (?:cause|lead to|result in)|to (?:avoid|prevent)) (?:[^.\[]|\[Errno){0,60}")
        .example("The limit on descriptors is 1024, which may cause errors like\n`OSError: [Errno 24] Too many open files`."),
    // EMFILE is also inotify's errno for a user who has all the instances allowed.
    fault(NO_DESCRIPTOR, NO_WATCHER).after(r"(?:inotify|fsnotify|directory watch|file watcher)[^\[]{0,30}")
        .example("failed to create fsnotify watcher: too many open files"),
    fault("inotify instance limit", NO_WATCHER)
        .example("OSError: [Errno 24] inotify instance limit reached"),
    fails(NO_DESCRIPTOR, "open")
        .after(r"(?:\b(?<call>socket|accept|pipe|eventfd|epoll_create|fopen|opendir|dup)[a-z0-9_]{0,4}\b[^\[]{0,40})?")
        .then(r"(?:(?: in)? ?$|[^ ]| [^i]| i[^n]| in[^ ]| in [^s])")
        .errno(Errno::EMFILE)
        .example("OSError: [Errno 24] Too many open files: 'shard-0412'"),
    sign("Too many open files in system", Suggests, Nofile, "the node's file table (fs.file-max) is full")
        .example("OSError: [Errno 23] Too many open files in system"),
    sign("RuntimeError: received 0 items of ancdata", Suggests, Nofile, "Python had no room for a descriptor that it was sent")
        .example("RuntimeError: received 0 items of ancdata"),
    sign("mlock", Suggests, Memlock, "the kernel refused to lock memory")
        .then(r"(?:all)?(?:\([^)]*\))?:? (?:failed:? )?(?:Cannot allocate memory|Operation not permitted)")
        .example("mlockall failed: Cannot allocate memory"),
    sign(
        "vm/max_map_count|increase vm.max_map_count|increasing vm.max_map_count",
        Hints,
        MaxMapCount,
        "the program suspects this limit, without measuring it",
    )
    .after(r"(?:fail|insufficient|unable|cannot)[^$#]*")
    .example("mmap failed; increase vm.max_map_count"),
    sign(
        "std::bad_alloc|insufficient virtual memory",
        Hints,
        HostOom,
        "an ordinary allocation failed",
    )
    .holds(Holds::Alone)
    .example("what():  std::bad_alloc"),
    sign("MemoryError", Hints, HostOom, "an ordinary allocation failed").after(r"(?:^|[ .]|_Array)").then(r"(?::| |$)").holds(Holds::Alone)
        .example("MemoryError: the array of 80 GiB does not fit"),
    sign(
        "failed to allocate huge|unable to allocate huge|failed to allocate hugetlb|cannot allocate huge|couldn't allocate huge|failed to map huge|huge page allocation failed|hugepage allocation failed",
        Hints,
        Hugepages,
        "huge pages were asked for and refused",
    )
    .advisory()
    .example("pool: failed to allocate huge pages"),
    sign(NO_SPACE, Suggests, Shm, SHM_FULL).after(r"(?:/dev/shm|</torch_)[^\[]{0,80}").holds(Holds::Alone)
        .example("RuntimeError: unable to write to file </torch_71_9_0>: No space left on device (28)"),
    sign(NO_SPACE, Suggests, Shm, "Python keeps its semaphores and shared memory in /dev/shm")
        .after(r"(?:SemLock\(|shm_open\(|shared_memory\.py).*")
        .holds(Holds::Alone)
        .block()
        .example("sl = self._semlock = _multiprocessing.SemLock(\nOSError: [Errno 28] No space left on device"),
    sign(NO_SPACE, Suggests, Shm, SHM_FULL).then(r"[^\[]{0,12}/dev/shm").holds(Holds::Alone)
        .example("OSError: [Errno 28] No space left on device: '/dev/shm/cache'"),
    sign("exceeds", Suggests, QueueSize, "the program found its queue larger than the device takes")
        .then(r" (?:[a-z']+ ){0,3}?max_(?:cqe|qp_wr|srq_wr|sge|srq_sge)\b")
        .holds(Holds::For(CallKind::QUEUES))
        .example("target: a depth of 70000 exceeds the device's max_qp_wr"),
    fault(
        "CUDA out of memory|HIP out of memory|Cuda failure 'out of memory'|Cuda failure 2 'out of memory'|CUDA error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation",
        "the GPU's own memory is full, which has nothing to do with registration",
    )
    .outside_rdma()
    .example("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB."),
    fault("an illegal memory access was", "a GPU kernel made an illegal access").outside_rdma()
        .example("RuntimeError: CUDA error: an illegal memory access was encountered"),
    // Python's resource tracker raises `KeyError: '/psm_...'` after any crash.
    fault("KeyError:|IndexError:|NameError:|ModuleNotFoundError:", "the program raised an exception of its own")
        .then(r" (?:[^']|'[^/])")
        .outside_rdma()
        .example("IndexError: list index out of range"),
    fault("Disk quota exceeded", "a disk quota is used up").outside_rdma()
        .example("OSError: [Errno 122] Disk quota exceeded"),
    crash("Caught signal 11")
        .example("[cn3:40121:0:40121] Caught signal 11"),
    crash("Segmentation fault|SIGSEGV|Floating point exception|Illegal instruction").signal()
        .example("srun: error: cn3: task 17: Segmentation fault (core dumped)"),
    message("failed:|failed(|failed,|failed.|failed!|failure:|failure(|failure,|failure.|failure!", Role::Unknown)
        .example("transport: RDMA handshake failed: no reply"),
    message("failed |failure ", Role::Unknown).then(r"$|(?:to|with|on|for|in|while|due|because|at)\b|[(\[]|(?-i:[A-Z])")
        .example("transport: RDMA handshake failed with code 3"),
    message("unable to |cannot |could not |couldn't |fatal: |error: |error -", Role::Unknown)
        .example("transport: could not arm the RDMA doorbell ring"),
];
