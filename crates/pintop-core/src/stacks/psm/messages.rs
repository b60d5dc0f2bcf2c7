//! What PSM and PSM2 print, and Open MPI's help about them.

use crate::{Cause::*, evidence::Strength::*, stacks::message::*};

const NONE_FREE: &str = "every hardware context of the card is taken";

pub static MESSAGES: &[Message] = &[
    fails("assign_context command failed", "assign_context")
        .example("ipath_userinit: assign_context command failed: Network is down"),
    implies(
        "PSM2 can't open hfi unit|PSM2 can't open unit|can't open /dev/ipath",
        "psm_ep_open",
    )
    .example("cn4.900 PSM2 can't open hfi unit: -1 (err=23)"),
    implies(
        "PSM was unable to open an endpoint|PSM2 was unable to open an endpoint",
        "psm_ep_open",
    )
    .block()
    .example("PSM2 was unable to open an endpoint. Please check the link."),
    sign(
        "No free contexts|No free InfiniPath contexts",
        Proves,
        HwContexts,
        NONE_FREE,
    )
    .example("Error: No free contexts could be obtained"),
    sign(
        "assign_context command failed",
        Suggests,
        HwContexts,
        NONE_FREE,
    )
    .then(": Device or resource busy")
    .example("hfi_userinit: assign_context command failed: Device or resource busy"),
    // These are mapped with MAP_LOCKED, for which EAGAIN means RLIMIT_MEMLOCK (mmap(2)).
    sign(
        "userinit: mmap of",
        Suggests,
        Memlock,
        "PSM maps the card's queues as locked memory, and the kernel refused",
    )
    .then(r" [^:]*failed: Resource temporarily unavailable")
    .example("cn4.900hfi_userinit: mmap of rcvhdrq at dabbad00040b0000 failed: Resource temporarily unavailable"),
    sign(
        "Unable to allocate shared memory for intra-node",
        Suggests,
        Shm,
        "PSM could not fill its file in /dev/shm",
    )
    .example("cn4.900 Unable to allocate shared memory for intra-node messaging."),
    sign(
        "Failed to update TID|Failed to update rcv array",
        Hints,
        Memlock,
        "PSM could not pin a receive buffer",
    )
    .example("cn4.900 Failed to update TID entries (err=23)"),
    sign(
        "device failed to appear after",
        Suggests,
        NoDevice,
        "PSM's device is missing: no such card, or its driver is not loaded",
    )
    .or(&[DeviceAccess])
    .example("hfi_wait_for_device: The /dev/hfi1_0 device failed to appear after 15.0 seconds: Connection timed out"),
    sign(
        "no hfi units are active|no ipath units are active|no nic units are active",
        Suggests,
        LinkDown,
        "no card has an active port",
    )
    .example("cn4.900 PSM2 no hfi units are active (err=23)"),
    sign(
        "no hfi units are available|No hfi units found",
        Suggests,
        NoDevice,
        "PSM2 found no card",
    )
    .example("cn4.900 PSM2 no hfi units are available (err=23)"),
    mention("hfi_userinit|hfi unit", Fact::Driver("hfi1"))
        .example("cn4.900 hfi_userinit: opening context 3"),
    mention(
        "ipath_userinit|/dev/ipath|InfiniPath contexts",
        Fact::Driver("qib"),
    )
    .example("cn4.900 ipath_userinit: opening context 3"),
];
