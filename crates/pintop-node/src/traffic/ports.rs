//! The counters of a device's ports, and the QPs that some processes have on it.

use std::collections::BTreeSet;

use pintop_core::{
    evidence::{Object, PortLook},
    units::Pid,
};

use crate::{
    counters::{RECEIVED, SENT},
    netlink::{Entry, Netlink, SMALL_TABLE, Table},
    process::Proc,
    root::Root,
};

/// Each driver has some of these: mlx5 and mlx4, Soft-RoCE, and EFA.
const RETRIES: &[&str] = &[
    "local_ack_timeout_err",
    "completer_retry_err",
    "send_err",
    "retrans_timeout_events",
];
const NOT_READY: &[&str] = &["rnr_nak_retry_err", "rcvd_rnr_err"];

/// The device behind a descriptor's file, such as `/dev/infiniband/uverbs0`.
pub fn device_of(process: Proc, file: &str) -> Option<String> {
    let name = file
        .strip_prefix("/dev/infiniband/")
        .filter(|it| it.starts_with("uverbs"))?;
    process
        .root
        .line(&format!("/sys/class/infiniband_verbs/{name}/ibdev"))
}

/// With the counters' totals.
pub fn ports(root: &Root, devices: &BTreeSet<String>) -> Vec<PortLook> {
    let mut states = root.port_states();
    states.retain(|it| devices.contains(&it.device));
    let port = |it: crate::devices::PortState| {
        let sum = |files| root.counter_sum(&it.device, it.port, files);
        PortLook {
            sent: sum(SENT),
            received: sum(RECEIVED),
            retries: sum(RETRIES),
            not_ready: sum(NOT_READY),
            device: it.device,
            port: it.port,
            state: it.state,
            is_used: false,
        }
    };
    states.into_iter().map(port).collect()
}

/// Those that these threads have made; `None` if the table is too large to ask for.
pub fn queues(device: &str, threads: &BTreeSet<Pid>) -> Option<Vec<Entry>> {
    let netlink = Netlink::open().ok()?;
    let index = netlink.index_of(device)?;
    netlink
        .totals(index)
        .ok()?
        .get("qp")
        .filter(|it| **it <= SMALL_TABLE)?;
    let mut queues = Vec::new();
    let keep = |entry: Entry| {
        if entry.thread.is_some_and(|it| threads.contains(&it)) {
            queues.push(entry);
        }
    };
    netlink.dump(index, Table::Of(Object::Qp), keep).ok()?;
    Some(queues)
}
