//! All that the collector's main thread knows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc::Sender},
    time::Duration,
};

use pintop_core::{
    evidence::{Fabric, Node, NodeLook, PortChange},
    units::{Bytes, Pid},
};
use pintop_frames::unwind::Binaries;
use pintop_node::{Root, cpus::CpuTime};
use pintop_record::Header;

use super::{devices::Reading, oom::OomKills, port_watch::PortWatch};
use crate::{
    lookout::Lookout,
    process::{DeviceNames, Traced},
    protocol::Settings,
    reporter::Message,
    shared::Bell,
    stderr::Stderr,
};

/// Under `pintop run`, a command and its descendants, or a worker of that command and its own. Where
/// the site traces every job, the processes that have one rank's identity at one time.
pub struct Rank {
    pub header: Header,
    /// The process whose ending is the rank's.
    pub command: Pid,
    /// `None` where the site traces every job.
    pub stderr: Option<Arc<Stderr>>,
    /// Its processes that have ended, the earliest first.
    pub ended: Vec<Traced>,
    /// Its descendants that have outlived the command, and may yet use RDMA.
    pub stragglers: Vec<Pid>,
    pub oom_kills: OomKills,
    pub is_unsaved: bool,
    /// Where its processes were when they were last looked at.
    pub look: Option<NodeLook>,
}

impl Rank {
    pub fn is_under_run(&self) -> bool {
        self.header.parent != Pid(0)
    }

    /// Whether its command is that of `pintop run` itself, and not a worker that this has started.
    pub fn is_of_the_command(&self) -> bool {
        self.header.parent == self.command
    }
}

/// A reading of the network, which processes with the same view of it share for a moment.
pub struct SeenFabric {
    /// The namespaces, and the variables that say where libibverbs finds its providers.
    pub view: Vec<Option<String>>,
    pub taken: Duration,
    pub fabric: Fabric,
}

pub struct Collector {
    pub settings: Settings,
    pub bell: Bell,
    pub reporter: Sender<Message>,
    /// Those that may still change, by our own numbers.
    pub ranks: BTreeMap<usize, Rank>,
    pub ranks_so_far: usize,
    pub processes: BTreeMap<Pid, Traced>,
    pub binaries: Binaries,
    pub lookout: Lookout,
    /// With their maxima, if a process was told them.
    pub devices: DeviceNames,
    pub node: Node,
    pub reading: Reading,
    pub fabric: Option<SeenFabric>,
    /// The state of each port by its device and number, when it was last read.
    pub port_states: BTreeMap<(String, u32), String>,
    /// `after` is in seconds since 1970 here.
    pub port_changes: Vec<PortChange>,
    pub port_watch: PortWatch,
    /// The devices that other jobs have had open too, and those that seemed so at the last reading.
    pub shared_devices: BTreeSet<String>,
    pub crowded_devices: BTreeSet<String>,
    pub first_cpu_times: BTreeMap<u32, CpuTime>,
    /// On the monotonic clock.
    pub last_sample: Duration,
    pub sample_cost: Duration,
    pub age_at_sample: Duration,
    /// Seconds since 1970.
    pub started: f64,
    pub last_save: f64,
    /// It has given back memory since it last sent a record.
    pub has_shrunk: bool,
    /// A process that has gone had reached a peer through RDMA.
    pub has_seen_rdma: bool,
}

impl Collector {
    pub fn new(settings: Settings, bell: Bell, reporter: Sender<Message>, now: f64) -> Self {
        Self {
            settings,
            bell,
            reporter,
            ranks: BTreeMap::new(),
            ranks_so_far: 0,
            processes: BTreeMap::new(),
            binaries: Binaries::default(),
            lookout: Lookout::default(),
            devices: DeviceNames::new(),
            node: Root::live().node(),
            reading: Reading::default(),
            fabric: None,
            port_states: BTreeMap::new(),
            port_changes: Vec::new(),
            port_watch: PortWatch::default(),
            shared_devices: BTreeSet::new(),
            crowded_devices: BTreeSet::new(),
            first_cpu_times: Root::live().cpu_times(),
            last_sample: Duration::ZERO,
            age_at_sample: Duration::ZERO,
            sample_cost: Duration::ZERO,
            started: now,
            last_save: 0.0,
            has_shrunk: true,
            has_seen_rdma: false,
        }
    }

    pub fn page(&self) -> Bytes {
        self.node.page_size.unwrap_or(Bytes(4096))
    }

    /// The collector shares the view of the network that a process had which has gone.
    pub fn own_pid(&self) -> Pid {
        Pid(std::process::id())
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.processes.keys().copied().collect()
    }

    /// The live processes of a rank.
    pub fn pids_of(&self, rank: usize) -> Vec<Pid> {
        let of_rank = self.processes.values().filter(|it| it.rank == rank);
        of_rank.map(|process| process.pid).collect()
    }

    /// Brings the other processes' ledgers up to date, as far as that needs nothing else of the
    /// collector. The ledger of `failed` stays as it was at its failed call.
    pub fn catch_up(&mut self, failed: Pid, now: f64) {
        for process in self.processes.values_mut().filter(|it| it.pid != failed) {
            process.drain(&mut self.devices, &mut self.binaries, now);
        }
    }

    pub fn mark_unsaved(&mut self, rank: usize) {
        self.ranks
            .entry(rank)
            .and_modify(|rank| rank.is_unsaved = true);
    }
}
