//! What PSM and PSM2 print, and Open MPI's help about them.

use crate::{Cause::*, evidence::Strength::*, stacks::message::*};

const NONE_FREE: &str = "every hardware context of the card is taken";

pub static MESSAGES: &[Message] = &[
    fails("assign_context command failed", "assign_context"),
    implies(
        "PSM2 can't open hfi unit|PSM2 can't open unit|can't open /dev/ipath",
        "psm_ep_open",
    ),
    implies(
        "PSM was unable to open an endpoint|PSM2 was unable to open an endpoint",
        "psm_ep_open",
    )
    .block(),
    sign(
        "No free contexts|No free InfiniPath contexts",
        Proves,
        HwContexts,
        NONE_FREE,
    ),
    sign(
        "assign_context command failed",
        Suggests,
        HwContexts,
        NONE_FREE,
    )
    .then(": Device or resource busy"),
    // These are mapped with MAP_LOCKED, for which EAGAIN means RLIMIT_MEMLOCK (mmap(2)).
    sign(
        "userinit: mmap of",
        Suggests,
        Memlock,
        "PSM maps the card's queues as locked memory, and the kernel refused",
    )
    .then(r" [^:]*failed: Resource temporarily unavailable"),
    sign(
        "Unable to allocate shared memory for intra-node",
        Suggests,
        Shm,
        "PSM could not fill its file in /dev/shm",
    ),
    sign(
        "Failed to update TID|Failed to update rcv array",
        Hints,
        Memlock,
        "PSM could not pin a receive buffer",
    ),
    sign(
        "device failed to appear after",
        Suggests,
        NoDevice,
        "PSM's device is missing: no such card, or its driver is not loaded",
    )
    .or(&[DeviceAccess]),
    sign(
        "no hfi units are active|no ipath units are active|no nic units are active",
        Suggests,
        LinkDown,
        "no card has an active port",
    ),
    sign(
        "no hfi units are available|No hfi units found",
        Suggests,
        NoDevice,
        "PSM2 found no card",
    ),
    mention("hfi_userinit|hfi unit", Fact::Driver("hfi1")),
    mention(
        "ipath_userinit|/dev/ipath|InfiniPath contexts",
        Fact::Driver("qib"),
    ),
];
