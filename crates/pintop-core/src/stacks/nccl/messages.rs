//! What NCCL, RCCL and their network plugins print. "Call to VERB failed" is left to the general reader.

use crate::{
    Cause::*,
    evidence::{CallKind, Strength::*},
    stacks::message::*,
};

const EVENT: &str =
    "Got async event|Got async error event|Got non-fatal async event|async fatal event";
const NO_OPEN: &str = "NET/IB : Unable to open device";
const WARN: &str = r"[NR]CCL WARN (?:\w+ ?: )?";
const SYSTEM_ERROR: &str = "unhandled system error|ncclSystemError";
const SEGMENT: &str = "Error while creating shared memory segment";

pub static MESSAGES: &[Message] = &[
    fails("NET/OFI Unable to register memory|NET/OFI Could not register memory", "fi_mr_reg"),
    fails("NET/OFI Couldn't open CQ", "fi_cq_open"),
    fails("NET/OFI Couldn't allocate endpoint", "fi_endpoint"),
    fails("NET/OFI Couldn't enable endpoint", "fi_enable"),
    fails("NET/OFI Couldn't open a fabric access domain", "fi_domain"),
    fails("failed to extend /dev/shm", "posix_fallocate"),
    fails(SEGMENT, "posix_fallocate"),
    sign("failed to extend /dev/shm", Suggests, Shm, "NCCL could not reserve room for a file in /dev/shm"),
    sign(SEGMENT, Hints, Shm, "NCCL needs about 9 MiB of /dev/shm for each connection within a node")
        .holds(Holds::For(&[CallKind::SharedMemory])),
    sign(
        "Call to ibv_reg_",
        Suggests,
        GpuMemory,
        "NCCL's host buffers can always be pinned, so this one is on the GPU",
    )
    .then(r"\w+ failed with error Bad address"),
    sign("Call to ibv_reg_", Hints, GpuMemory, "peer-memory modules refuse a GPU buffer with this errno")
        .then(r"\w+ failed with error Invalid argument"),
    fails("Connect to", "connect").after(WARN).then(r" \S+<\d+>"),
    fails("Call to connect", "connect").after(WARN),
    fails("socketStartConnect: exceeded", "connect"),
    sign("socketStartConnect: exceeded|exceeded error retry count", Hints, Bootstrap, "NCCL gave up connecting to the peer's socket"),
    sign(
        "Bootstrap : no socket interface found|NET/Socket : no interface found|No usable listening interface found",
        Suggests,
        Bootstrap,
        "NCCL found no IP interface, or none that NCCL_SOCKET_IFNAME names",
    ),
    sign("is neither AF_INET(", Suggests, Bootstrap, "NCCL has no address to use, as when the interface that it was given is missing"),
    sign(
        "Bootstrap : Using docker|Bootstrap: Using docker|Bootstrap : Using virbr|Bootstrap: Using virbr|Bootstrap : Using br-|Bootstrap: Using br-",
        Suggests,
        Bootstrap,
        "NCCL picked a bridge, which other nodes cannot reach",
    )
    .even_in_debugging()
    .holds(Holds::Beside(&[CallKind::Socket])),
    fails(NO_OPEN, "ibv_open_device"),
    sign(NO_OPEN, Suggests, DeviceAccess, "the kernel lists the device, and NCCL could not open it").holds(Holds::WithErrno(REFUSALS)),
    sign("Failed to open libibverbs.so", Suggests, Provider, "NCCL could not load libibverbs")
        .even_in_debugging()
        .advisory()
        .holds(Holds::WhereRdmaIsNeeded),
    sign("NET/IB : No device found", Allows, NoDevice, "NCCL found no active RDMA port")
        .or(HIDES_A_DEVICE)
        .even_in_debugging()
        .advisory()
        .holds(Holds::WhereRdmaIsNeeded),
    sign("Failed to initialize any NET plugin|Error: network IB not found|Error: network AWS Libfabric not found", Hints, NoDevice, "NCCL has no network left that it may use")
        .or(HIDES_A_DEVICE),
    sign("Using network Socket|via NET/Socket/|NET/OFI Selected Provider is tcp", Suggests, TcpFallback, "NCCL sends over TCP sockets")
        .even_in_debugging()
        .advisory()
        .holds(Holds::WhereRdmaIsNeeded),
    sign("Attempted to connect incompatible devices|is incompatible with the local", Suggests, Addressing, "one end is InfiniBand and the other RoCE"),
    sign("NET/IB : Using", Hints, Addressing, "NCCL uses both InfiniBand and RoCE ports, which cannot reach each other")
        .then(r"(?: \[\d+\]\S+)*(?:/IB(?: \[\d+\]\S+)*/RoCE|/RoCE(?: \[\d+\]\S+)*/IB)")
        .even_in_debugging()
        .holds(Holds::Beside(&[CallKind::Connection, CallKind::Transfer])),
    sign(EVENT, Suggests, LinkDown, "a port went down").then(r" ?: port error"),
    mention(EVENT, Fact::PortCameUp).then(r" ?: port active"),
    noise(EVENT, "a port came up, or its addresses changed").then(r" ?: (?:port active|client rereg|GID table|P_?Key|LID change|SM change)"),
    dead_firmware(EVENT).then(r"[^\[]{0,30}(?:local catastrophic|device fatal)"),
    fault(EVENT, "the adapter reported a fault of a queue or of the device").then(r"(?:$|[^ :]| ?:? ?(?:[^p: ]|p[^o]))"),
    sign(SYSTEM_ERROR, Hints, Shm, "NCCL gives this for any system call that fails")
        .or(&[Memlock, Bootstrap])
        .holds(Holds::Alone),
    follows(SYSTEM_ERROR, "NCCL returned a system error"),
    follows("Failed to execute operation|Socket recv failed while polling", "NCCL's proxy passed the error on"),
    transfer("Got completion from peer"),
    symptom("NET/OFI Request completed with error", Symptom::PeerSilent, "a send to a peer failed"),
    symptom("Connection closed by remote peer|remote process exited or there was", Symptom::PeerLeft, "a peer was lost"),
    symptom("Call to recv from|Call to send to", Symptom::PeerLeft, "a peer was lost").then(r" \S+ failed ?: (?:Broken pipe|Connection reset)"),
    symptom("Watchdog caught collective operation timeout", Symptom::PeerSilent, "a collective timed out"),
    mention("Using network IB|via NET/IB|Using network AWS Libfabric|Using network Libfabric", Fact::UsesRdma),
    mention("via NET/Socket/|NET/OFI|NCCL RDMA Plugin|NCCL_IB_HCA|NCCL_IB_GID_INDEX", Fact::NeedsRdma),
    mention("NET/Socket : Using|Bootstrap : Using|Bootstrap: Using", Fact::NeedsRdma).then(r"(?: \[\d+\]\S+)* (?:\[\d+\])?ib[ps]?\d"),
    fact("nNodes", Fact::Nodes, r" (?<value>\d+)").after(r"nRanks \d+ "),
    mention("NCCL WARN|NCCL INFO", Fact::Warnings),
    version("NCCL|RCCL"),
    mention("NCCL WARN", Fact::Gpu("nvidia")),
    mention("RCCL version", Fact::Gpu("amd")),
];
