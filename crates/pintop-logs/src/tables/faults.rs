//! Faults that are no limit, as libibverbs, Open MPI, PyTorch, NVSHMEM, Mooncake and perftest word
//! them. UCX, NCCL and libfabric have theirs with their stacks.

use pintop_core::{
    Cause::*,
    evidence::{CallKind, Strength::*},
    stacks::message::*,
};

const EMPTY_LIST: &str = "the list of RDMA devices was empty";
const NO_TCP: &str = "failed to TCP connect to a peer";
const TO_A_PEER: &[CallKind] = &[CallKind::Connection, CallKind::Transfer];

pub static MESSAGES: &[Message] = &[
    // libibverbs and librdmacm. They only warn, and the job may need another device.
    sign("no userspace device-specific driver found", Suggests, Provider, "libibverbs has no provider library for a device").advisory()
        .example("libibverbs: Warning: no userspace device-specific driver found for /sys/class/infiniband_verbs/uverbs0"),
    sign("does not support the kernel ABI", Suggests, Provider, "the provider library does not match the kernel's driver").advisory()
        .example("libibverbs: Warning: Driver bnxt_re does not support the kernel ABI of 6 (supports 1 to 1)"),
    sign("couldn't open config directory", Suggests, Provider, "libibverbs found no list of providers")
        .after(r"libibverbs: Warning: ")
        .advisory()
        .example("libibverbs: Warning: couldn't open config directory '/etc/libibverbs.d'."),
    sign("couldn't load driver", Suggests, Provider, "the provider library of ConnectX or EFA adapters is missing")
        .after(r"libibverbs: Warning: ")
        .then(r" '\S*(?:mlx5|efa)")
        .advisory()
        .example("libibverbs: Warning: couldn't load driver 'libmlx5-rdmav34.so': cannot open shared object file"),
    sign("couldn't load driver", Allows, Provider, "a provider library is missing, which matters only if the adapter needs it")
        .after(r"libibverbs: Warning: ")
        .holds(Holds::WhereRdmaIsNeeded)
        .advisory()
        .example("libibverbs: Warning: couldn't load driver 'libvmw_pvrdma-rdmav34.so': cannot open shared object file"),
    sign("error gathering device information", Suggests, NoDevice, "the host lacks the device file that the container was to get")
        .then(r".{0,40}/dev/infiniband")
        .example(r#"docker: Error response from daemon: error gathering device information while adding custom device "/dev/infiniband/uverbs0""#),
    sign("Insufficient rdma/", Suggests, NoDevice, "no node has the RDMA device that the pod asks for free")
        .command("kubectl describe nodes | grep rdma/", "the pod must use the name that the nodes list; if none does, the device plugin is not running")
        .example("Warning  FailedScheduling  12s  default-scheduler  0/8 nodes are available: 8 Insufficient rdma/hca."),
    sign("IBVERBS_PRIVATE_", Suggests, Provider, "libibverbs and a provider come from two builds of rdma-core")
        .then(r"\d+' not found")
        .advisory()
        .example("/lib64/libibverbs.so.1: version `IBVERBS_PRIVATE_34' not found (required by /lib64/libmlx5.so.1)"),
    sign("libibverbs.so|libmlx5.so|librdmacm.so|libefa.so", Suggests, Provider, "the program needs a library of rdma-core")
        .after(r"(?:error while loading shared libraries|ImportError|OSError): ")
        .then(r"[.\d]*: cannot open shared object")
        .example("ImportError: libibverbs.so.1: cannot open shared object file: No such file or directory"),
    sign(
        "No IB devices found|No IB device found|No RDMA devices found|No RDMA device found|Did not detect devices|no active IB device found|No available RNIC|No InfiniBand devices found",
        Hints,
        NoDevice,
        EMPTY_LIST,
    )
    .or(HIDES_A_DEVICE)
    .example("No IB devices found"),
    fails("Failed to get IB devices list|Failed to get RDMA devices list", "ibv_get_device_list")
        .example("Failed to get IB devices list: Function not implemented"),
    sign("couldn't read ABI version", Hints, NoDevice, "the kernel has no RDMA modules loaded").or(&[DeviceAccess]).advisory()
        .example("libibverbs: Fatal: couldn't read ABI version"),
    sign("/dev/infiniband", Suggests, DeviceAccess, "a device's file may not be opened")
        .then(r"[\w/]*'?:? (?:failed: )?(?:Permission denied|Operation not permitted|is not accessible)")
        .example("open /dev/infiniband/uverbs0: Permission denied"),
    sign("/dev/infiniband", Hints, DeviceAccess, "the devices' files are not there")
        .then(r"[\w/]*'?:? (?:failed: )?No such file")
        .or(&[NoDevice])
        .example("ls: cannot access '/dev/infiniband': No such file or directory"),
    sign("rdma_create_event_channel", Hints, DeviceAccess, "/dev/infiniband/rdma_cm could not be opened")
        .then(r"(?:\(\))?:? (?:failed:? )?(?:No such (?:file|device)|Permission denied|Operation not permitted)")
        .or(&[NoDevice])
        .example("rdma_create_event_channel: No such device"),
    transfer("got completion with error|Completion with error|work item failed|work completion error|work completion failed|completion error:|CQE with error|CQE error")
        .example("transport: work item failed with status 12"),
    transfer("Failed status").then(r"(?:[ -][A-Za-z ]+ \(\d+\)| \d+: wr_id)")
        .example("Failed status 12: wr_id 0 syndrom 0x81"),
    transfer("retry counter exceeded|local protection error|remote access error|local length error|remote operation error|remote invalid request error")
        .example("send to cn9: transport retry counter exceeded"),
    transfer("IBV_WC_RETRY_EXC_ERR|IBV_WC_RNR_RETRY_EXC_ERR|IBV_WC_LOC_PROT_ERR|IBV_WC_REM_ACCESS_ERR").after(r"(?:status|failed|error)[ =:]+")
        .example("poll: status=IBV_WC_RETRY_EXC_ERR"),
    sign("RDMA_CM_EVENT_ADDR_ERROR|RDMA_CM_EVENT_ROUTE_ERROR|RDMA_CM_EVENT_UNREACHABLE", Hints, Addressing, "rdma_cm found no way to the peer")
        .after(r"\b(?:event|got|received|unexpected|failed|error):? ")
        .or(&[LinkDown])
        .example("client: unexpected event RDMA_CM_EVENT_ROUTE_ERROR"),
    // fi_info
    sign("provider: psm3", Hints, WrongTransport, "PSM3 offers itself for a Mellanox card, which `verbs` and `mlx` are made for")
        .then(r" fabric: \S+ domain: mlx")
        .holds(Holds::Beside(&[CallKind::Endpoint, CallKind::QueuePair]))
        .block()
        .example("provider: psm3\n    fabric: IB/OPA-0xfe80000000000000\n    domain: mlx5_0"),
    // Open MPI
    fails(NO_TCP, "connect").block()
        .example("WARNING: Open MPI failed to TCP connect to a peer MPI process."),
    sign(NO_TCP, Suggests, Bootstrap, "Open MPI tried an interface on which the peer cannot be reached").block()
        .example("WARNING: Open MPI failed to TCP connect to a peer MPI process."),
    fails("mca_btl_tcp_endpoint_complete_connect] connect() to|mca_btl_tcp_endpoint_start_connect] connect() to", "connect")
        .example("[btl_tcp_endpoint.c:800:mca_btl_tcp_endpoint_complete_connect] connect() to 192.0.2.9 failed: No route to host (113)"),
    sign("received unexpected process identifier", Suggests, Bootstrap, "two nodes have the same address on some interface, such as docker0")
        .example("[btl_tcp_endpoint.c:620:mca_btl_tcp_endpoint_recv_connect_ack] received unexpected process identifier [[5120,1],4]"),
    sign("lack of common network interfaces|was unable to complete a TCP connection", Hints, Bootstrap, "the launcher could not reach its daemon on a node")
        .example("A process or daemon was unable to complete a TCP connection to another process:"),
    sign("unable to find any relevant network interfaces", Hints, NoDevice, "Open MPI found no RDMA device, and went on without")
        .or(HIDES_A_DEVICE)
        .holds(Holds::WhereRdmaIsNeeded)
        .advisory()
        .block()
        .example("A high-performance Open MPI point-to-point messaging module was unable to find any relevant network interfaces:"),
    sign("MPI processes are unable to reach each other", Hints, WrongTransport, "no transport that Open MPI may use reaches the peer")
        .or(&[NoDevice, LinkDown])
        .holds(Holds::Alone)
        .example("At least one pair of MPI processes are unable to reach each other for MPI communications."),
    symptom("peer process has unexpectedly disconnected", Symptom::PeerLeft, "a peer was lost").block()
        .example("An MPI communication peer process has unexpectedly disconnected."),
    // PyTorch
    symptom("Connection reset by peer|Connection closed by peer", Symptom::PeerLeft, "a TCP connection was reset").of_a_library()
        .example("mca_oob_tcp_msg_recv: readv failed: Connection reset by peer (104)"),
    symptom("Connection was likely closed", Symptom::PeerLeft, "a peer was lost")
        .example("torch.distributed.DistNetworkError: Failed to recv, got 0 bytes. Connection was likely closed."),
    // NVSHMEM
    sign("libibverbs not found on the system", Suggests, Provider, "NVSHMEM could not load libibverbs").advisory()
        .example("ibrc.cpp:1600: libibverbs not found on the system."),
    sign("Unable to initialize any transports", Allows, NoDevice, "NVSHMEM has no transport left")
        .or(&[DeviceAccess, Provider, GpuMemory])
        .holds(Holds::Alone)
        .example("transport.cpp:380: Unable to initialize any transports. returning error."),
    // Mooncake
    sign("No matched device found", Suggests, NoDevice, "there is no device of the name that Mooncake was given")
        .example("E0101 10:00:00.000001 71 rdma_context.cpp:400] No matched device found: mlx5_9"),
    sign("No suitable GID found|GID is NULL, please check", Suggests, Addressing, "the port has no address at that GID index")
        .example("E0101 10:00:00.000001 71 rdma_context.cpp:500] GID is NULL, please check your GID index"),
    sign("port not active|is not active (state", Suggests, LinkDown, "the port is not active").advisory()
        .example("W0101 10:00:00.000001 71 rdma_context.cpp:400] Device mlx5_4 port not active"),
    sign("Received context async event", Suggests, LinkDown, "a port went down").then(r":? port error").advisory()
        .example("W0101 10:00:00.000001 71 worker_pool.cpp:400] Worker: Received context async event port error for context mlx5_4"),
    sign("EtcdStoragePlugin: unable to", Allows, Bootstrap, "Mooncake could not reach its metadata server")
        .example("E0101 10:00:00.000001 71 transfer_metadata_plugin.cpp:300] EtcdStoragePlugin: unable to set mooncake/ram/cn4"),
    sign("Found 0 HCAs", Hints, TcpFallback, "Mooncake found no adapter, and uses TCP").or(&[NoDevice, DeviceAccess]).advisory()
        .example("I0101 10:00:00.000001 71 transfer_engine.cpp:140] Topology discovery complete. Found 0 HCAs."),
    // perftest
    sign("state is Down|state is Init|state is Armed", Suggests, LinkDown, "the port is not active").after(r"Port number \d+ ")
        .example("Port number 1 state is Down"),
    sign("IB device", Suggests, NoDevice, "there is no device of that name").then(r" \S+ not found")
        .example("IB device mlx5_9 not found"),
    follows("Unable to find the Infiniband/RoCE device|Unable to Connect the HCA's through", "perftest gave up")
        .example("Unable to find the Infiniband/RoCE device"),
    fails("Couldn't connect to", "connect").then(r" [\w.-]+:\d+ (?:Unable to open file descriptor|Unable to init the socket)")
        .example("Couldn't connect to cn9:18515\nUnable to open file descriptor for socket connection"),
    sign("Couldn't connect to", Hints, Bootstrap, "perftest's client found no server at that address")
        .then(r" [\w.-]+:\d+ (?:Unable to open file descriptor|Unable to init the socket)")
        .task("start-server-first", "start the same command without an address on the other node first", "and open its TCP port in the firewall")
        .example("Couldn't connect to cn9:18515\nUnable to open file descriptor for socket connection"),
    symptom("Couldn't read remote address", Symptom::PeerLeft, "the other side of perftest ended")
        .example("ethernet_read_keys: Couldn't read remote address"),
    // The kernel. Ports go down at every boot, and the IOMMU has other devices.
    sign(": Link down|Cable unplugged", Allows, LinkDown, "the kernel saw a link go down; compare the times")
        .after(r"mlx[45].{0,80}")
        .holds(Holds::Beside(TO_A_PEER))
        .example("mlx5_core 0000:3b:00.1 eth2: Link down"),
    sign("DMAR: DRHD: handling fault|IO_PAGE_FAULT", Hints, PciIsolation, "the IOMMU refused a device's access to memory")
        .example("DMAR: DRHD: handling fault status reg 2"),
];
