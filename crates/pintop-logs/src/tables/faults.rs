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
    sign("no userspace device-specific driver found", Suggests, Provider, "libibverbs has no provider library for a device").advisory(),
    sign("does not support the kernel ABI", Suggests, Provider, "the provider library does not match the kernel's driver").advisory(),
    sign("couldn't open config directory", Suggests, Provider, "libibverbs found no list of providers")
        .after(r"libibverbs: Warning: ")
        .advisory(),
    sign("couldn't load driver", Suggests, Provider, "the provider library of ConnectX or EFA adapters is missing")
        .after(r"libibverbs: Warning: ")
        .then(r" '\S*(?:mlx5|efa)")
        .advisory(),
    sign("couldn't load driver", Allows, Provider, "a provider library is missing, which matters only if the adapter needs it")
        .after(r"libibverbs: Warning: ")
        .holds(Holds::WhereRdmaIsNeeded)
        .advisory(),
    sign("error gathering device information", Suggests, NoDevice, "the host lacks the device file that the container was to get")
        .then(r".{0,40}/dev/infiniband"),
    sign("Insufficient rdma/", Suggests, NoDevice, "no node has the RDMA device that the pod asks for free")
        .instruction("kubectl describe nodes | grep rdma/", "the pod must use the name that the nodes list; if none does, the device plugin is not running"),
    sign("IBVERBS_PRIVATE_", Suggests, Provider, "libibverbs and a provider come from two builds of rdma-core")
        .then(r"\d+' not found")
        .advisory(),
    sign("libibverbs.so|libmlx5.so|librdmacm.so|libefa.so", Suggests, Provider, "the program needs a library of rdma-core")
        .after(r"(?:error while loading shared libraries|ImportError|OSError): ")
        .then(r"[.\d]*: cannot open shared object"),
    sign(
        "No IB devices found|No IB device found|No RDMA devices found|No RDMA device found|Did not detect devices|no active IB device found|No available RNIC|No InfiniBand devices found",
        Hints,
        NoDevice,
        EMPTY_LIST,
    )
    .or(HIDES_A_DEVICE),
    fails("Failed to get IB devices list|Failed to get RDMA devices list", "ibv_get_device_list"),
    sign("couldn't read ABI version", Hints, NoDevice, "the kernel has no RDMA modules loaded").or(&[DeviceAccess]).advisory(),
    sign("/dev/infiniband", Suggests, DeviceAccess, "a device's file may not be opened")
        .then(r"[\w/]*'?:? (?:failed: )?(?:Permission denied|Operation not permitted|is not accessible)"),
    sign("/dev/infiniband", Hints, DeviceAccess, "the devices' files are not there")
        .then(r"[\w/]*'?:? (?:failed: )?No such file")
        .or(&[NoDevice]),
    sign("rdma_create_event_channel", Hints, DeviceAccess, "/dev/infiniband/rdma_cm could not be opened")
        .then(r"(?:\(\))?:? (?:failed:? )?(?:No such (?:file|device)|Permission denied|Operation not permitted)")
        .or(&[NoDevice]),
    transfer("got completion with error|Completion with error|work item failed|work completion error|work completion failed|completion error:|CQE with error|CQE error"),
    transfer("Failed status").then(r"(?:[ -][A-Za-z ]+ \(\d+\)| \d+: wr_id)"),
    transfer("retry counter exceeded|local protection error|remote access error|local length error|remote operation error|remote invalid request error"),
    transfer("IBV_WC_RETRY_EXC_ERR|IBV_WC_RNR_RETRY_EXC_ERR|IBV_WC_LOC_PROT_ERR|IBV_WC_REM_ACCESS_ERR").after(r"(?:status|failed|error)[ =:]+"),
    sign("RDMA_CM_EVENT_ADDR_ERROR|RDMA_CM_EVENT_ROUTE_ERROR|RDMA_CM_EVENT_UNREACHABLE", Hints, Addressing, "rdma_cm found no way to the peer")
        .after(r"\b(?:event|got|received|unexpected|failed|error):? ")
        .or(&[LinkDown]),
    // fi_info
    sign("provider: psm3", Hints, WrongTransport, "PSM3 offers itself for a Mellanox card, which `verbs` and `mlx` are made for")
        .then(r" fabric: \S+ domain: mlx")
        .holds(Holds::Beside(&[CallKind::Endpoint, CallKind::QueuePair]))
        .block(),
    // Open MPI
    fails(NO_TCP, "connect").block(),
    sign(NO_TCP, Suggests, Bootstrap, "Open MPI tried an interface on which the peer cannot be reached").block(),
    fails("mca_btl_tcp_endpoint_complete_connect] connect() to|mca_btl_tcp_endpoint_start_connect] connect() to", "connect"),
    sign("received unexpected process identifier", Suggests, Bootstrap, "two nodes have the same address on some interface, such as docker0"),
    sign("lack of common network interfaces|was unable to complete a TCP connection", Hints, Bootstrap, "the launcher could not reach its daemon on a node"),
    sign("unable to find any relevant network interfaces", Hints, NoDevice, "Open MPI found no RDMA device, and went on without")
        .or(HIDES_A_DEVICE)
        .holds(Holds::WhereRdmaIsNeeded)
        .advisory()
        .block(),
    sign("MPI processes are unable to reach each other", Hints, WrongTransport, "no transport that Open MPI may use reaches the peer")
        .or(&[NoDevice, LinkDown])
        .holds(Holds::Alone),
    symptom("peer process has unexpectedly disconnected", Symptom::PeerLeft, "a peer was lost").block(),
    // PyTorch
    sign("The client socket has timed out|connectFullMesh failed", Hints, Bootstrap, "PyTorch could not connect to another rank")
        .or(&[PeerDied])
        .holds(Holds::Alone),
    symptom("Connection reset by peer|Connection closed by peer", Symptom::PeerLeft, "a TCP connection was reset"),
    // NVSHMEM
    sign("libibverbs not found on the system", Suggests, Provider, "NVSHMEM could not load libibverbs").advisory(),
    sign("Unable to initialize any transports", Allows, NoDevice, "NVSHMEM has no transport left")
        .or(&[DeviceAccess, Provider, GpuMemory])
        .holds(Holds::Alone),
    // Mooncake
    sign("No matched device found", Suggests, NoDevice, "there is no device of the name that Mooncake was given"),
    sign("No suitable GID found|GID is NULL, please check", Suggests, Addressing, "the port has no address at that GID index"),
    sign("port not active|is not active (state", Suggests, LinkDown, "the port is not active").advisory(),
    sign("Received context async event", Suggests, LinkDown, "a port went down").then(r":? port error").advisory(),
    sign("EtcdStoragePlugin: unable to", Allows, Bootstrap, "Mooncake could not reach its metadata server"),
    sign("Found 0 HCAs", Hints, TcpFallback, "Mooncake found no adapter, and uses TCP").or(&[NoDevice, DeviceAccess]).advisory(),
    // perftest
    sign("state is Down|state is Init|state is Armed", Suggests, LinkDown, "the port is not active").after(r"Port number \d+ "),
    sign("IB device", Suggests, NoDevice, "there is no device of that name").then(r" \S+ not found"),
    follows("Unable to find the Infiniband/RoCE device|Unable to Connect the HCA's through", "perftest gave up"),
    fails("Couldn't connect to", "connect").then(r" [\w.-]+:\d+ (?:Unable to open file descriptor|Unable to init the socket)"),
    sign("Couldn't connect to", Hints, Bootstrap, "perftest's client found no server at that address")
        .then(r" [\w.-]+:\d+ (?:Unable to open file descriptor|Unable to init the socket)")
        .instruction("start the same command without an address on the other node first", "and open its TCP port in the firewall"),
    symptom("Couldn't read remote address", Symptom::PeerLeft, "the other side of perftest ended"),
    // The kernel. Ports go down at every boot, and the IOMMU has other devices.
    sign(": Link down|Cable unplugged", Allows, LinkDown, "the kernel saw a link go down; compare the times")
        .after(r"mlx[45].{0,80}")
        .holds(Holds::Beside(TO_A_PEER)),
    sign("DMAR: DRHD: handling fault|IO_PAGE_FAULT", Hints, PciIsolation, "the IOMMU refused a device's access to memory"),
];
