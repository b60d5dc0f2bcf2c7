//! One reading of all ways that ranks talk through, and what changed between two.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    time::Instant,
};

use pintop_core::{
    drivers,
    evidence::{NetworkLook, PortLook, QueueLook},
    units::Pid,
};

use super::{ports, shared::Checksums, sockets};
use crate::{netlink::Entry, process::Proc, thread::transferred};

/// Keepalives, heartbeats and a quiet node's other users stay below these rates, for each second.
const FEW_PACKETS_OF_A_QP: f64 = 0.5;
const FEW_PACKETS_OF_A_PORT: f64 = 20.0;
const FEW_TCP_SEGMENTS: f64 = 200.0;
const FEW_BYTES: f64 = 1024.0;
/// Devices whose traffic shows nowhere.
const OPAQUE_DEVICES: [&str; 4] = ["/dev/cxi", "/dev/kgni", "/dev/hfi1", "/dev/ipath"];
/// `IB_QPS_ERR`
const QP_ERROR: u8 = 6;
const PSN_MASK: u32 = (1 << 24) - 1;
const MOST_QUEUES: usize = 512;

/// A rank to be read.
pub struct Subject<'a> {
    pub process: Proc<'a>,
    /// It is inside a communication library.
    pub waits: bool,
    pub memory: Option<&'a File>,
}

pub struct Reading {
    taken: Instant,
    ports: Vec<PortLook>,
    /// By device and number.
    queues: BTreeMap<(String, u32), Entry>,
    /// The devices on which the ranks may have QPs that are not among those.
    hiding: BTreeSet<String>,
    shared: Checksums,
    transferred: BTreeMap<Pid, u64>,
    /// Of the whole node, if a waiting rank has TCP connections beside that to its launcher.
    segments: Option<u64>,
    unanswered: Vec<String>,
    is_incomplete: bool,
}

impl Proc<'_> {
    /// What its descriptors lead to.
    pub(crate) fn open_files(self) -> Vec<String> {
        let names = self.root.names(&self.file("fd")).into_iter();
        names
            .filter_map(|fd| self.root.link(&self.file(&format!("fd/{fd}"))))
            .collect()
    }
}

impl Reading {
    /// `None` without any rank.
    pub fn take(ranks: &[Subject]) -> Option<Self> {
        let first = ranks.first()?.process;
        let mut reading = Self {
            taken: Instant::now(),
            ports: Vec::new(),
            queues: BTreeMap::new(),
            hiding: BTreeSet::new(),
            shared: Checksums::default(),
            transferred: BTreeMap::new(),
            segments: None,
            unanswered: Vec::new(),
            is_incomplete: false,
        };
        let (mut devices, mut threads, tcp) =
            (BTreeSet::new(), BTreeSet::new(), sockets::all(first));
        for rank in ranks {
            let files = rank.process.open_files();
            devices.extend(
                files
                    .iter()
                    .filter_map(|it| ports::device_of(rank.process, it)),
            );
            threads.extend(rank.process.threads());
            if rank.waits {
                reading.add_waiting(rank, &files, &tcp);
            }
        }
        reading.ports = ports::ports(first.root, &devices);
        for device in devices {
            let queues = ports::queues(&device, &threads);
            let driver = first.root.device(&device).driver;
            let hides =
                (driver.as_deref().and_then(drivers::find)).is_none_or(|it| it.hides_objects);
            if hides || queues.is_none() {
                reading.hiding.insert(device.clone());
            }
            let keyed = |it: Entry| Some(((device.clone(), it.number?), it));
            reading
                .queues
                .extend(queues.into_iter().flatten().filter_map(keyed));
        }
        Some(reading)
    }

    fn add_waiting(&mut self, rank: &Subject, files: &[String], tcp: &[sockets::Socket]) {
        let process = rank.process;
        let is_opaque = |file: &String| OPAQUE_DEVICES.iter().any(|it| file.starts_with(it));
        let shared = rank.memory.and_then(|it| self.shared.add(process, it));
        self.is_incomplete |= shared.is_none() || files.iter().any(is_opaque);
        let bytes = process.text("io").ok().and_then(|it| transferred(&it));
        self.transferred.extend(bytes.map(|it| (process.pid, it)));
        let inodes: BTreeSet<u64> = files
            .iter()
            .filter_map(|it| sockets::inode_of(it))
            .collect();
        let own = || {
            tcp.iter()
                .filter(|it| !it.is_listening && inodes.contains(&it.inode))
        };
        if own().count() > 1 && self.segments.is_none() {
            self.segments = sockets::segments(process);
        }
        let unanswered = own().filter(|it| it.is_unanswered);
        self.unanswered
            .extend(unanswered.map(|it| it.peer.ip().to_string()));
    }

    pub fn since(&self, earlier: &Self) -> NetworkLook {
        let seconds = (self.taken - earlier.taken).as_secs_f64();
        let exceeds = |count: u64, rate: f64| count as f64 > rate * seconds + 2.0;
        let ports: Vec<PortLook> = self
            .ports
            .iter()
            .map(|it| self.port_since(it, earlier))
            .collect();
        let both =
            || (self.queues.iter()).filter_map(|(key, now)| Some((earlier.queues.get(key)?, now)));
        let advance = |then: Option<u32>, now: Option<u32>| {
            (then.zip(now)).map_or(0, |(then, now)| {
                u64::from(now.wrapping_sub(then) & PSN_MASK)
            })
        };
        // What a QP sends need not arrive, but one without a connection counts nothing else.
        let receives = ports.iter().any(|it| it.received != Some(0));
        let packets = |(then, now): (&Entry, &Entry)| match now.peer {
            Some(_) => advance(then.expects, now.expects),
            None => advance(then.sends, now.sends) * u64::from(receives),
        };
        let bytes =
            |(pid, now): (&Pid, &u64)| Some(now.saturating_sub(*earlier.transferred.get(pid)?));
        let is_busy = |it: &PortLook| {
            self.hiding.contains(&it.device)
                && it.state == "ACTIVE"
                && it
                    .received
                    .is_none_or(|it| exceeds(it, FEW_PACKETS_OF_A_PORT))
        };
        let segments = difference(self.segments, earlier.segments);
        // A peer on another node may have been read before a later packet was sent.
        let unchanged = both().filter(|(then, now)| then.expects == now.expects);
        let as_it_was = |(then, now): (&Entry, &Entry)| {
            connected(&Entry {
                state: now.state,
                ..then.clone()
            })
        };
        let mut queues: Vec<QueueLook> = unchanged.filter_map(as_it_was).collect();
        queues.sort_by_key(|it| !it.has_failed);
        queues.truncate(MOST_QUEUES);
        NetworkLook {
            seconds,
            has_moved: both().any(|it| exceeds(packets(it), FEW_PACKETS_OF_A_QP))
                || self.shared.differ_from(&earlier.shared)
                || self
                    .transferred
                    .iter()
                    .filter_map(bytes)
                    .any(|it| exceeds(it, FEW_BYTES)),
            may_have_moved: self.is_incomplete
                || ports.iter().any(is_busy)
                || segments.is_some_and(|it| exceeds(it, FEW_TCP_SEGMENTS)),
            ports,
            queues,
            unanswered: Vec::from_iter(BTreeSet::from_iter(self.unanswered.clone())),
        }
    }

    fn port_since(&self, now: &PortLook, earlier: &Self) -> PortLook {
        let mut then = earlier.ports.iter();
        let then = then.find(|it| (&it.device, it.port) == (&now.device, now.port));
        let then = then.cloned().unwrap_or_default();
        let mut queues = self.queues.iter();
        PortLook {
            is_used: queues
                .any(|((device, _), it)| *device == now.device && it.port == Some(now.port)),
            sent: difference(now.sent, then.sent),
            received: difference(now.received, then.received),
            retries: difference(now.retries, then.retries),
            not_ready: difference(now.not_ready, then.not_ready),
            ..now.clone()
        }
    }
}

/// `None` also if somebody has cleared the counter.
fn difference(now: Option<u64>, then: Option<u64>) -> Option<u64> {
    now?.checked_sub(then?)
}

fn connected(queue: &Entry) -> Option<QueueLook> {
    Some(QueueLook {
        number: queue.number?,
        peer: queue.peer.filter(|it| *it != 0)?,
        sends: queue.sends? & PSN_MASK,
        expects: queue.expects? & PSN_MASK,
        has_failed: queue.state == Some(QP_ERROR),
    })
}
