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
    .block()
    .example("[cn88][[5120,1],700] error creating qp errno says Cannot allocate memory"),
    fails(SENT, "ibv_create_qp")
        .then(r" \S+ ?\S* / ibv_create_qp failed")
        .counted()
        .example("[cn1:500] 299 more processes have sent help message help-mpi-btl-openib-cpc-base.txt / ibv_create_qp failed"),
    fails("allocate some locked memory", "ibv_reg_mr")
        .errno(Errno::ENOMEM)
        .block()
        .example("The OpenFabrics (openib) BTL failed to initialize while trying to allocate some locked memory."),
    fails(SENT, "ibv_reg_mr")
        .then(r" \S+ ?\S* / init-fail-no-mem")
        .errno(Errno::ENOMEM)
        .counted()
        .example("[cn1:500] 15 more processes have sent help message help-mpi-btl-openib.txt / init-fail-no-mem"),
    fails("create an internal queue", "ibv_create_cq").block()
        .example("The OpenFabrics (openib) BTL failed to initialize while trying to create an internal queue."),
    fails(SENT, "ibv_create_cq")
        .then(r" \S+ ?\S* / init-fail-create-q")
        .counted()
        .example("[cn1:500] 15 more processes have sent help message help-mpi-btl-openib.txt / init-fail-create-q"),
    fails("cannot resize completion queue", "ibv_resize_cq")
        .example("[cn88][[5120,1],700][btl_openib.c:240:adjust_cq] cannot resize completion queue, error: 12"),
    fails("failed to register memory in the driver", "ibv_reg_mr").block()
        .example("The OpenFabrics (openib) BTL failed to register memory in the driver."),
    fails(SENT, "ibv_reg_mr")
        .then(r" \S+ ?\S* / mem-reg-fail")
        .counted()
        .example("[cn1:500] 1 more process has sent help message help-mpi-btl-openib.txt / mem-reg-fail"),
    implies("error in endpoint reply start connect", "ibv_create_qp")
        .example("[cn88][[5120,1],700] error in endpoint reply start connect"),
    sign(
        "registering part of your physical memory",
        Suggests,
        Mtt,
        LOW,
    )
    .advisory()
    .block()
    .example("WARNING: It appears that your OpenFabrics subsystem is configured to only allow registering part of your physical memory."),
    sign(SENT, Suggests, Mtt, LOW)
        .then(r" \S+ ?\S* / reg mem limit low")
        .counted()
        .advisory()
        .example("[cn1:500] 7 more processes have sent help message help-mpi-btl-openib.txt / reg mem limit low"),
    transfer(POLLING)
        .example("from cn3 to: cn9 error polling LP CQ with status RETRY EXCEEDED ERROR status number 12 for wr_id 4100 opcode 0"),
    symptom(
        "retry count between two MPI processes",
        Symptom::PeerSilent,
        "retries to a peer ran out",
    )
    .block()
    .example("The InfiniBand retry count between two MPI processes has been exceeded."),
    sign(
        "there are no active ports detected",
        Hints,
        LinkDown,
        "Open MPI found a device with no active port",
    )
    .advisory()
    .block()
    .example("WARNING: There is at least one OpenFabrics device found but there are no active ports detected."),
    sign(
        "IBV_EVENT_PORT_ERR",
        Hints,
        LinkDown,
        "a port went down, which the job may not use",
    )
    .advisory()
    .example("Event number: 10 (IBV_EVENT_PORT_ERR)"),
    fault(
        "compiled without XRC support",
        "XRC queues were asked for, and this Open MPI has no XRC",
    )
    .block()
    .example(r#"WARNING: The Open MPI build was compiled without XRC support, but XRC ("X") queues were specified."#),
    fault(
        "maximum freelist size",
        "btl_openib_free_list_max is too small for the receive queues",
    )
    .block()
    .example("WARNING: The maximum freelist size that was specified was too small for the requested receive queue sizes."),
    noise(
        "No OpenFabrics connection schemes|error initializing an OpenFabrics device",
        "the openib BTL switched itself off",
    )
    .block()
    .example("WARNING: There was an error initializing an OpenFabrics device."),
    noise(
        "infiniband ports on a device",
        "Open MPI 4 leaves InfiniBand to UCX",
    )
    .block()
    .example("By default, for Open MPI 4.0 and later, infiniband ports on a device are not used by default."),
    noise(
        "No preset parameters were found",
        "the openib BTL does not know this card",
    )
    .block()
    .example("WARNING: No preset parameters were found for the device that Open MPI detected:"),
    fact(
        "Memlock limit:",
        Fact::Memlock(1, Some(ReadFrom::Rank)),
        r" (?<value>\d+|unlimited)",
    )
    .example("Memlock limit: 65536"),
    fact(
        "Registerable memory:",
        Fact::Ram(1 << 20),
        r" \d+ MiB Total memory: (?<value>\d+) MiB",
    )
    .example("Registerable memory: 32768 MiB\nTotal memory: 262144 MiB"),
    mention("error creating qp errno says", Fact::VersionUpTo(1, 6))
        .example("[cn88][[5120,1],700] error creating qp errno says Cannot allocate memory"),
    mention(
        "btl_openib_connect_oob.c|btl_openib_connect_xoob.c",
        Fact::VersionUpTo(1, 7),
    )
    .example("[cn88][[5120,1],700][connect/btl_openib_connect_oob.c:809:rml_recv_cb] connecting"),
    version("Open MPI|OpenMPI|Open RTE|OpenRTE")
        .example("mpirun (Open MPI) 4.1.6"),
];
