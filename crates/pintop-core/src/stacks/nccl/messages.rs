//! What NCCL, RCCL and their network plugins print. "Call to VERB failed" is left to the general reader.

use crate::{
    Cause::*,
    evidence::{CallKind, Strength::*},
    stacks::message::*,
};

const EVENT: &str =
    "Got async event|Got async error event|Got non-fatal async event|async fatal event";
const NO_OPEN: &str = "NET/IB : Unable to open device";
const WARN: &str = r"(?:[NR]CCL WARN|Last error:) (?:\w+ ?: )?";
const SYSTEM_ERROR: &str = "unhandled system error|ncclSystemError";
const SEGMENT: &str = "Error while creating shared memory segment";

pub static MESSAGES: &[Message] = &[
    fails("NET/OFI Unable to register memory|NET/OFI Could not register memory", "fi_mr_reg")
        .example("NCCL WARN NET/OFI Unable to register memory (type = 1) for device 0. RC: -12, Error: Cannot allocate memory"),
    fails("NET/OFI Couldn't open CQ", "fi_cq_open")
        .example("NCCL WARN NET/OFI Couldn't open CQ. RC: -12, ERROR: Cannot allocate memory"),
    fails("NET/OFI Couldn't allocate endpoint", "fi_endpoint")
        .example("NCCL WARN NET/OFI Couldn't allocate endpoint. RC: -12, ERROR: Cannot allocate memory"),
    fails("NET/OFI Couldn't enable endpoint", "fi_enable")
        .example("NCCL WARN NET/OFI Couldn't enable endpoint. RC: -12, ERROR: Cannot allocate memory"),
    fails("NET/OFI Couldn't open a fabric access domain", "fi_domain")
        .example("NCCL WARN NET/OFI Couldn't open a fabric access domain. RC: -12, ERROR: Cannot allocate memory"),
    fails("failed to extend /dev/shm", "posix_fallocate")
        .example("NCCL WARN Error: failed to extend /dev/shm/nccl-Ab12Cd to 9637892 bytes"),
    fails(SEGMENT, "posix_fallocate")
        .example("NCCL WARN Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 9637888)"),
    sign("failed to extend /dev/shm", Suggests, Shm, "NCCL could not reserve room for a file in /dev/shm")
        .example("NCCL WARN Error: failed to extend /dev/shm/nccl-Ab12Cd to 9637892 bytes"),
    sign(SEGMENT, Hints, Shm, "NCCL needs about 9 MiB of /dev/shm for each connection within a node")
        .holds(Holds::For(&[CallKind::SharedMemory]))
        .example("NCCL WARN Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 9637888)"),
    sign(
        "Call to ibv_reg_",
        Suggests,
        GpuMemory,
        "NCCL's host buffers can always be pinned, so this one is on the GPU",
    )
    .then(r"\w+ failed with error Bad address")
    .example("NCCL WARN Call to ibv_reg_mr_iova2 failed with error Bad address"),
    sign("Call to ibv_reg_", Hints, GpuMemory, "peer-memory modules refuse a GPU buffer with this errno")
        .then(r"\w+ failed with error Invalid argument")
        .example("NCCL WARN Call to ibv_reg_mr failed with error Invalid argument"),
    fails("Connect to", "connect").after(WARN).then(r" \S+<\d+>")
        .example("NCCL WARN socketPollConnect: Connect to 192.0.2.9<40000> returned 113(No route to host)"),
    fails("Call to connect", "connect").after(WARN)
        .example("NCCL WARN Call to connect failed : Connection refused"),
    fails("socketStartConnect: exceeded|socketPollConnect: exceeded", "connect")
        .example("NCCL WARN socketStartConnect: exceeded retries (20000)"),
    sign("socketStartConnect: exceeded|socketPollConnect: exceeded|exceeded error retry count", Hints, Bootstrap, "NCCL gave up connecting to the peer's socket")
        .example("NCCL WARN socketStartConnect: exceeded timeouts (3)"),
    sign(
        "Bootstrap : no socket interface found|NET/Socket : no interface found|No usable listening interface found",
        Suggests,
        Bootstrap,
        "NCCL found no IP interface, or none that NCCL_SOCKET_IFNAME names",
    )
    .example("NCCL WARN Bootstrap : no socket interface found"),
    sign("is neither AF_INET(", Suggests, Bootstrap, "NCCL has no address to use, as when the interface that it was given is missing")
        .example("NCCL WARN ncclSocketInit: connecting to address with family 0 is neither AF_INET(2) nor AF_INET6(10)"),
    sign(
        "Bootstrap : Using docker|Bootstrap: Using docker|Bootstrap : Using virbr|Bootstrap: Using virbr|Bootstrap : Using br-|Bootstrap: Using br-",
        Suggests,
        Bootstrap,
        "NCCL picked a bridge, which other nodes cannot reach",
    )
    .even_in_debugging()
    .holds(Holds::Beside(&[CallKind::Socket]))
    .example("gpu4:100:200 [0] NCCL INFO Bootstrap : Using docker0:172.17.0.1<0>"),
    fails(NO_OPEN, "ibv_open_device")
        .example("NCCL WARN NET/IB : Unable to open device mlx5_1"),
    sign(NO_OPEN, Suggests, DeviceAccess, "the kernel lists the device, and NCCL could not open it").holds(Holds::WithErrno(REFUSALS))
        .example("NCCL WARN NET/IB : Unable to open device mlx5_1"),
    sign("Failed to open libibverbs.so", Suggests, Provider, "NCCL could not load libibverbs")
        .even_in_debugging()
        .advisory()
        .holds(Holds::WhereRdmaIsNeeded)
        .example("gpu4:100:200 [1] NCCL INFO Failed to open libibverbs.so[.1]"),
    sign("NET/IB : No device found", Allows, NoDevice, "NCCL found no active RDMA port")
        .or(HIDES_A_DEVICE)
        .even_in_debugging()
        .advisory()
        .holds(Holds::WhereRdmaIsNeeded)
        .example("gpu4:100:200 [1] NCCL INFO NET/IB : No device found."),
    sign("Failed to initialize any NET plugin|Error: network IB not found|Error: network AWS Libfabric not found", Hints, NoDevice, "NCCL has no network left that it may use")
        .or(HIDES_A_DEVICE)
        .example("NCCL WARN Error: network IB not found."),
    sign("Using network Socket|via NET/Socket/|NET/OFI Selected Provider is tcp", Suggests, TcpFallback, "NCCL sends over TCP sockets")
        .even_in_debugging()
        .advisory()
        .holds(Holds::WhereRdmaIsNeeded)
        .example("gpu4:100:200 [1] NCCL INFO Using network Socket"),
    sign("Attempted to connect incompatible devices|Attempted to merge incompatible devices|is incompatible with the local", Suggests, Addressing, "one end is InfiniBand and the other RoCE")
        .example("NCCL WARN NET/IB : Attempted to connect incompatible devices: [0]mlx5_0:1/IB and [2]mlx5_2:1/RoCE."),
    sign("NET/IB : Using", Hints, Addressing, "NCCL uses both InfiniBand and RoCE ports, which cannot reach each other")
        .then(r"(?: \[\d+\]\S+)*(?:/IB(?: \[\d+\]\S+)*/RoCE|/RoCE(?: \[\d+\]\S+)*/IB)")
        .even_in_debugging()
        .holds(Holds::Beside(&[CallKind::Connection, CallKind::Transfer]))
        .example("gpu4:100:200 [1] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_2:1/RoCE"),
    sign("socketFinalizeAccept: wrong type", Hints, NoDevice, "the two ranks use different networks, as when one node found no RDMA device")
        .or(HIDES_A_DEVICE)
        .fix("NCCL_NET=IB", "the node without RDMA then fails, and says why; NCCL_IB_DISABLE=1 runs all over TCP")
        .example("NCCL WARN socketFinalizeAccept: wrong type 3 != 4"),
    sign("Detected mixed local Net device counts", Hints, NoDevice, "some nodes have fewer working adapters than others")
        .then(r"[^.]*\. Set")
        .or(&[LinkDown, DeviceAccess])
        .example("NCCL WARN Detected mixed local Net device counts across ranks (min 7, max 8). Set NCCL_IGNORE_NET_MISMATCH=1 to continue."),
    noise("Could not find real path of", "NCCL cannot tell where the adapter is, and goes on")
        .example("NCCL WARN Could not find real path of rxe0 (/sys/class/infiniband/rxe0/device)"),
    noise("GID table changed", "a port came up, or its addresses changed")
        .example("NCCL WARN NET/IB : mlx5_3:1 GID table changed"),
    noise(
        "NET/OFI Only EFA provider is supported|NET/OFI aws-ofi-nccl initialization failed|NET/OFI Failed to initialize|NET/OFI Unable to find a protocol that worked",
        "a network plugin found no use on this node, and NCCL tries the next",
    )
    .example("NCCL WARN NET/OFI aws-ofi-nccl initialization failed"),
    noise("Missing \"iommu=pt\"|NUMA auto balancing enabled|Missing \"amd_iommu=on\"", "RCCL's advice on the node's settings")
        .example("NCCL WARN NUMA auto balancing enabled which can lead to variability in the RCCL performance!"),
    sign(EVENT, Suggests, LinkDown, "a port went down").then(r" ?: port error")
        .example("NCCL WARN NET/IB : mlx5_3:1 Got async event : port error"),
    mention(EVENT, Fact::PortCameUp).then(r" ?: port active")
        .example("NCCL WARN NET/IB : mlx5_3:1 Got async event : port active"),
    noise(EVENT, "a port came up, or its addresses changed").then(r" ?: (?:port active|client rereg|GID table|P_?Key|LID change|SM change)")
        .example("NCCL WARN NET/IB : mlx5_3:1 Got async event : GID table change"),
    dead_firmware(EVENT).then(r"[^\[]{0,30}(?:local catastrophic|device fatal)")
        .example("NCCL WARN NET/IB : mlx5_3:1 Got async event : local catastrophic error"),
    fault(EVENT, "the adapter reported a fault of a queue or of the device").then(r"(?:$|[^ :]| ?:? ?(?:[^p: ]|p[^o]))")
        .example("NCCL WARN NET/IB : mlx5_3:1 Got async event : invalid request local work queue error"),
    sign(SYSTEM_ERROR, Hints, Shm, "NCCL gives this for any system call that fails")
        .or(&[Memlock, Bootstrap])
        .holds(Holds::Alone)
        .example("RuntimeError: NCCL error: unhandled system error"),
    follows(SYSTEM_ERROR, "NCCL returned a system error")
        .example("RuntimeError: NCCL error: unhandled system error"),
    follows("Failed to execute operation|Socket recv failed while polling", "NCCL's proxy passed the error on")
        .example("NCCL WARN [Proxy Service 3] Failed to execute operation Connect from rank 3, retcode 2"),
    transfer("Got completion from peer")
        .example("NCCL WARN NET/IB : Got completion from peer 192.0.2.9<40000> with error 12, opcode 0, len 0, vendor err 129"),
    symptom("NET/OFI Request", Symptom::PeerSilent, "a send to a peer failed").then(r"(?: 0x\w+)? completed with error")
        .example("NCCL WARN NET/OFI Request completed with error. RC: 5. Completed length: 0"),
    symptom("Connection closed by remote peer|remote process exited or there was", Symptom::PeerLeft, "a peer was lost")
        .example("gpu4:100:200 [1] misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer gpu5<40000>"),
    symptom("Call to recv from|Call to send to", Symptom::PeerLeft, "a peer was lost").then(r" \S+ failed ?: (?:Broken pipe|Connection reset)")
        .example("NCCL WARN Net : Call to recv from 192.0.2.9<40000> failed : Broken pipe"),
    mention("Using network IB|via NET/IB|Using network AWS Libfabric|Using network Libfabric", Fact::UsesRdma)
        .example("gpu4:100:200 [1] NCCL INFO Using network IB"),
    mention("via NET/Socket/|NET/OFI|NCCL RDMA Plugin|NCCL_IB_HCA|NCCL_IB_GID_INDEX", Fact::NeedsRdma)
        .example("gpu4:100:200 [1] NCCL INFO NCCL_IB_HCA set to mlx5"),
    mention("NET/Socket : Using|Bootstrap : Using|Bootstrap: Using", Fact::NeedsRdma).then(r"(?: \[\d+\]\S+)* (?:\[\d+\])?ib[ps]?\d")
        .example("gpu4:100:200 [1] NCCL INFO NET/Socket : Using [0]ib0:192.0.2.4<0>"),
    fact("nNodes", Fact::Nodes, r" (?<value>\d+)").after(r"nRanks \d+ ")
        .example("gpu4:100:200 [1] NCCL INFO comm 0x55d0 rank 1 nRanks 16 nNodes 2 localRanks 8"),
    mention("NCCL WARN|NCCL INFO", Fact::Warnings)
        .example("gpu4:100:200 [1] NCCL INFO Connected all rings"),
    version("NCCL version|RCCL version|NCCL|RCCL")
        .example("NCCL version 2.21.5+cuda12.4"),
    mention("NCCL WARN", Fact::Gpu("nvidia"))
        .example("gpu4:100:200 [1] init.cc:90 NCCL WARN Missing an optional setting"),
    mention("RCCL version", Fact::Gpu("amd"))
        .example("RCCL version 2.20.5+hip6.2"),
];
