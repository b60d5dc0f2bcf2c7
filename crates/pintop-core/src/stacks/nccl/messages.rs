//! What NCCL, RCCL and their network plugins print. "Call to VERB failed" is left to the general reader.

use crate::{
    Cause::*,
    evidence::{CallKind, Strength::*},
    stacks::message::*,
};

const EVENT: &str = "Got async event|Got async error event";
const SEGMENT: &str = "Error while creating shared memory segment";

pub static MESSAGES: &[Message] = &[
    fails(
        "NET/OFI Unable to register memory|NET/OFI Could not register memory",
        "fi_mr_reg",
    ),
    fails("NET/OFI Couldn't open CQ", "fi_cq_open"),
    fails("NET/OFI Couldn't allocate endpoint", "fi_endpoint"),
    fails("NET/OFI Couldn't enable endpoint", "fi_enable"),
    fails("NET/OFI Couldn't open a fabric access domain", "fi_domain"),
    fails("failed to extend /dev/shm", "posix_fallocate"),
    fails(SEGMENT, "posix_fallocate"),
    sign(
        "failed to extend /dev/shm",
        Suggests,
        Shm,
        "NCCL could not reserve room for a file in /dev/shm",
    ),
    sign(
        SEGMENT,
        Hints,
        Shm,
        "NCCL needs about 9 MiB of /dev/shm for each connection within a node",
    )
    .holds(Holds::For(&[CallKind::SharedMemory])),
    sign(
        "Call to ibv_reg_",
        Suggests,
        GpuMemory,
        "NCCL's host buffers can always be pinned, so this one is on the GPU",
    )
    .then(r"\w+ failed with error Bad address"),
    sign(
        "Call to ibv_reg_",
        Hints,
        GpuMemory,
        "peer-memory modules refuse a GPU buffer with this errno",
    )
    .then(r"\w+ failed with error Invalid argument"),
    follows(
        "unhandled system error|ncclSystemError",
        "NCCL returned a system error",
    ),
    follows(
        "Failed to execute operation",
        "NCCL's proxy passed the error on",
    ),
    lost_peer(
        "Got completion from peer|NET/IB : Got completion with error|NET/OFI Request completed with error",
        "a send to a peer failed",
    ),
    lost_peer(
        "Connection closed by remote peer|remote process exited or there was",
        "a peer was lost",
    ),
    lost_peer(
        "Watchdog caught collective operation timeout",
        "a collective timed out",
    ),
    dead_firmware(EVENT).then(r"[^\[]{0,30}local catastrophic"),
    fault(
        EVENT,
        "the adapter reported an event, such as a link going down",
    ),
    noise(
        "NET/IB : No device found",
        "NCCL found no adapter, and uses sockets",
    ),
    version("NCCL|RCCL"),
    mention("NCCL WARN", Fact::Gpu("nvidia")),
    mention("RCCL version", Fact::Gpu("amd")),
];
