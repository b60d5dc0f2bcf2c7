//! What a log says of the TCP side channel, and whose setting chooses its interface.

use crate::{
    cause::Cause::{Bootstrap, PeerDied},
    evidence::{CallKind, Evidence, Strength::*},
    log::{Log, Printed},
    mark::Reporter,
    remedy::{Action, Remedy},
    stacks::message::*,
};

const SOCKET: Holds = Holds::Beside(&[CallKind::Socket]);
const TO_AN_ADDRESS: &str = "connect to |connect() to |connect [|dest_addr=|remote=[";

pub static MESSAGES: &[Message] = &[
    fails("connect(fd=", "connect").then(r"[^)]*\) failed")
        .example("[cn2:900:0] sock.c:300 UCX ERROR connect(fd=40, dest_addr=192.0.2.9:40000) failed: No route to host"),
    fails("connect [", "connect").after(r"gloo/transport/[^\]]*\] ").then(r"[^\]]*\]:\d+")
        .example("RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:800] connect [192.0.2.9]:4000: No route to host"),
    fails("SO_ERROR", "connect").after(r"(?:connecting: |willRetry=0.*error=|gloo/transport/[^\]]*\] )")
        .example("[gloo/transport/tcp/pair.h:300] timed out connecting: SO_ERROR: No route to host, remote=[192.0.2.9]:4000"),
    sign(TO_AN_ADDRESS, Suggests, Bootstrap, "that is the address of Docker's or libvirt's bridge, which each node has for itself")
        .then(r"(?:172\.17\.0|192\.168\.122)\.1\b")
        .holds(SOCKET)
        .example("[cn2:900:0] sock.c:300 UCX ERROR connect(fd=40, dest_addr=172.17.0.1:40000) failed: Connection refused"),
    sign(TO_AN_ADDRESS, Suggests, Bootstrap, "the peer gave its loopback address, which /etc/hosts has for its name")
        .then(r"127\.0\.1\.1\b")
        .holds(SOCKET)
        .example("RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:800] connect [127.0.1.1]:4000: Connection refused"),
    sign(TO_AN_ADDRESS, Hints, Bootstrap, "the peer gave its loopback address, which is right only on one node")
        .then(r"127\.0\.0\.1\b")
        .holds(SOCKET)
        .example("RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:800] connect [127.0.0.1]:4000: Connection refused"),
    sign("Unable to find address for|Unable to find interface for", Suggests, Bootstrap, "Gloo found no address for the node's name, or for the interface that it was given")
        .example("RuntimeError: [enforce fail at gloo/transport/tcp/device.cc:80] ifa != nullptr. Unable to find address for: eth7"),
    sign("The server socket has failed to listen|The server socket has failed to bind", Suggests, Bootstrap, "rank 0 could not open PyTorch's port")
        .then(r".{0,200}already in use")
        .task("use-other-port", "give the job another MASTER_PORT", "or end the earlier run that still holds it")
        .example("RuntimeError: The server socket has failed to listen on any local network address. port: 29500, message: address already in use"),
    sign("The client socket has timed out|connectFullMesh failed|Timed out initializing process group|RendezvousTimeoutError|RendezvousConnectionError|seconds waiting for clients", Hints, Bootstrap, "PyTorch's ranks did not all reach each other")
        .or(&[PeerDied])
        .holds(Holds::Alone)
        .example("[c10d] The client socket has timed out after 900s while trying to connect to (cn1, 29500)."),
];

/// Each library has its own setting, and reads no other's.
pub fn gather(log: &Log, evidence: &mut Evidence) {
    let is_a_sign = |it: &&Printed| it.meaning().is_some_and(|it| it.cause == Bootstrap);
    let failure = log
        .first_failure()
        .filter(|it| it.first.makes == CallKind::Socket);
    let printed = failure.or_else(|| log.messages.iter().find(is_a_sign));
    let interface = |variable| {
        let cost =
            "an interface through which all nodes reach each other; `ip -br address` lists them";
        Remedy::user(Action::set_one(variable, "INTERFACE"), cost)
    };
    let remedy = match log.reporter(printed) {
        Some(Reporter::Gloo) => interface("GLOO_SOCKET_IFNAME"),
        Some(Reporter::Nvshmem) => interface("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME"),
        Some(Reporter::Ucx) => Remedy::user(
            Action::set_one("UCX_NET_DEVICES", "DEVICES"),
            "the RDMA ports, such as mlx5_0:1, or an interface through which all nodes reach each other",
        ),
        Some(Reporter::Libfabric) => interface("FI_TCP_IFACE"),
        Some(Reporter::Pytorch) => Remedy::user(
            Action::task(
                "check-master-address",
                "give every rank a MASTER_ADDR and MASTER_PORT at which it reaches rank 0",
            ),
            "and see that all ranks start, and that no firewall closes the port",
        ),
        _ => return,
    };
    let remedies = &mut evidence.modelled.remedies;
    if remedies.iter().all(|(cause, _)| *cause != Bootstrap) {
        remedies.push((Bootstrap, remedy));
    }
}
