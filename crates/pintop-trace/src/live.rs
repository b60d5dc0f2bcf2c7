//! Asks the collector about a running process, for `ps`, `top`, `export`, `maps` and `stuck`.
//!
//! Each function gives `None` if the process is not traced, or its collector does not answer. Only
//! the process's owner and root are answered. The socket is that owner's, and anything may be behind
//! it, so each answer has a limit on its whole time and on its size.

use std::{
    collections::BTreeMap,
    io::{BufReader, Read, Write},
    time::{Duration, Instant},
};

use pintop_abi::link::{VARIABLE, client};
use pintop_core::{
    evidence::{Frame, NodeLook, PerObject, Site},
    units::{Address, Bytes, Pid},
};
use pintop_node::Root;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::protocol::{Answer, connect};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Topic {
    Counts,
    Sites,
    Regions,
    Look { time: Duration, asks_nccl: bool },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Query {
    pub pid: Pid,
    pub topic: Topic,
}

/// What a process holds now, and all that it has registered so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// By the device's name.
    pub devices: BTreeMap<String, DeviceCounts>,
    pub registrations: u64,
    pub registration_seconds: f64,
    /// False if events were lost.
    pub complete: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceCounts {
    /// DEVX objects are included, and a DEVX mkey counts as a region.
    pub objects: PerObject<u64>,
    /// Those among them that netlink does not count.
    pub devx: PerObject<u64>,
    pub umems: u64,
    pub doorbell_pages: u64,
    pub pds: u64,
    /// What its regions and umems are charged.
    pub pinned: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub address: Address,
    pub length: Bytes,
    /// 0 for on-demand and dma-buf regions.
    pub charged: Bytes,
    pub is_dmabuf: bool,
    pub device: Option<String>,
    /// An index into [`Table::sites`].
    pub site: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub regions: Vec<Region>,
    pub sites: Vec<Vec<Frame>>,
    /// False if events were lost.
    pub complete: bool,
}

pub fn counts(pid: Pid) -> Option<Counts> {
    ask(
        pid,
        Topic::Counts,
        Duration::from_millis(500),
        Bytes::kib(16),
    )
}

/// The call sites that hold most now.
pub fn sites(pid: Pid) -> Option<Vec<Site>> {
    ask(pid, Topic::Sites, Duration::from_secs(20), Bytes::mib(2))
}

pub fn regions(pid: Pid) -> Option<Table> {
    ask(
        pid,
        Topic::Regions,
        Duration::from_secs(20),
        Bytes::mib(256),
    )
}

/// Has the collector look at that process's launch for so long.
pub fn look(pid: Pid, time: Duration, asks_nccl: bool) -> Option<NodeLook> {
    let longest = time.saturating_add(Duration::from_secs(60));
    ask(
        pid,
        Topic::Look { time, asks_nccl },
        longest,
        Bytes::mib(16),
    )
}

/// The name that the process was given for it.
pub fn collector_of(pid: Pid) -> Option<String> {
    let environment = Root::live().process(pid).environment().ok()?;
    Some(
        environment
            .get(VARIABLE.to_str().ok()?)?
            .split_once(' ')?
            .0
            .into(),
    )
}

fn ask<T: DeserializeOwned>(
    pid: Pid,
    topic: Topic,
    longest: Duration,
    largest: Bytes,
) -> Option<T> {
    let root = Root::live();
    let process = root.process(pid);
    let socket = &connect(&collector_of(pid)?, process.status().ok()?.uid).ok()?;
    let deadline = Instant::now().checked_add(longest)?;
    let query = serde_json::to_vec(&Query { pid, topic }).ok()?;
    let request = [&[client::VIEWER], &query[..], b"\n"].concat();
    (&*socket).write_all(&request).ok()?;
    serde_json::from_reader(BufReader::new(Answer { socket, deadline }.take(largest.0))).ok()
}
