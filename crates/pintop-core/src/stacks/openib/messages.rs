//! What Open MPI's openib BTL prints: `help-mpi-btl-openib*.txt` and `BTL_ERROR` lines.

use crate::{
    Cause::*,
    evidence::{Errno, ReadFrom, Strength::*},
    stacks::message::*,
};

const SENT: &str = "sent help message";
const POLLING: &str = "error polling LP CQ|error polling HP CQ";
const LOW: &str = "Open MPI found that the driver can register only part of the node's RAM";

pub static MESSAGES: &[Message] = &[
    fails(
        "error creating qp|Error creating XRC|A process failed to create a queue pair",
        "ibv_create_qp",
    )
    .block(),
    fails(SENT, "ibv_create_qp")
        .then(r" \S+ ?\S* / ibv_create_qp failed")
        .counted(),
    fails("allocate some locked memory", "ibv_reg_mr")
        .errno(Errno::ENOMEM)
        .block(),
    fails(SENT, "ibv_reg_mr")
        .then(r" \S+ ?\S* / init-fail-no-mem")
        .errno(Errno::ENOMEM)
        .counted(),
    fails("create an internal queue", "ibv_create_cq").block(),
    fails(SENT, "ibv_create_cq")
        .then(r" \S+ ?\S* / init-fail-create-q")
        .counted(),
    fails("cannot resize completion queue", "ibv_resize_cq"),
    fails("failed to register memory in the driver", "ibv_reg_mr").block(),
    fails(SENT, "ibv_reg_mr")
        .then(r" \S+ ?\S* / mem-reg-fail")
        .counted(),
    implies("error in endpoint reply start connect", "ibv_create_qp"),
    sign(
        "registering part of your physical memory",
        Suggests,
        Mtt,
        LOW,
    )
    .advisory()
    .block(),
    sign(SENT, Suggests, Mtt, LOW)
        .then(r" \S+ ?\S* / reg mem limit low")
        .counted()
        .advisory(),
    transfer(POLLING),
    symptom(
        "retry count between two MPI processes",
        Symptom::PeerSilent,
        "retries to a peer ran out",
    )
    .block(),
    sign(
        "active ports detected",
        Hints,
        LinkDown,
        "Open MPI found a device with no active port",
    )
    .after("there are no ")
    .advisory()
    .block(),
    sign(
        "IBV_EVENT_PORT_ERR",
        Hints,
        LinkDown,
        "a port went down, which the job may not use",
    )
    .advisory(),
    fault(
        "compiled without XRC support",
        "XRC queues were asked for, and this Open MPI has no XRC",
    )
    .block(),
    fault(
        "maximum freelist size",
        "btl_openib_free_list_max is too small for the receive queues",
    )
    .block(),
    noise(
        "No OpenFabrics connection schemes|error initializing an OpenFabrics device",
        "the openib BTL switched itself off",
    )
    .block(),
    noise(
        "infiniband ports on a device",
        "Open MPI 4 leaves InfiniBand to UCX",
    )
    .block(),
    noise(
        "No preset parameters were found",
        "the openib BTL does not know this card",
    )
    .block(),
    fact(
        "Memlock limit:",
        Fact::Memlock(1, Some(ReadFrom::Rank)),
        r" (?<value>\d+|unlimited)",
    ),
    fact(
        "Registerable memory:",
        Fact::Ram(1 << 20),
        r" \d+ MiB Total memory: (?<value>\d+) MiB",
    ),
    mention("error creating qp errno says", Fact::VersionUpTo(1, 6)),
    mention(
        "btl_openib_connect_oob.c|btl_openib_connect_xoob.c",
        Fact::VersionUpTo(1, 7),
    ),
    version("Open MPI|OpenMPI|Open RTE|OpenRTE"),
];
