//! What may have slowed a process down, and only the node as a whole shows.

use std::collections::BTreeSet;

use pintop_core::{
    evidence::{Cpus, Evidence, PortUse, Scheduling},
    units::Pid,
};
use pintop_node::{Root, process::Proc};

use super::state::Collector;
use crate::process::Traced;

/// A processor that was idle for this share of the job could have taken a rank. The node's daemons
/// run on those that the job leaves free.
const MOSTLY_IDLE: f64 = 0.5;

/// How many of this node's processors Slurm and PBS have given the job.
const GRANTS: [&str; 2] = ["SLURM_CPUS_ON_NODE", "PBS_NUM_PPN"];

impl Collector {
    /// Begins to count on the ports through which a process has reached a peer, and counts again when
    /// it begins to close its connections.
    pub fn watch_ports_of(&mut self, pid: Pid) {
        if self
            .processes
            .get_mut(&pid)
            .is_some_and(Traced::begins_to_disconnect)
        {
            self.port_watch.read_soon();
        }
        for (rdev, number) in self
            .processes
            .get(&pid)
            .into_iter()
            .flat_map(|it| it.network.ports())
        {
            let Some(device) = self.devices.get(&rdev) else {
                continue;
            };
            let port = device.ports.iter().find(|it| it.number == number);
            port.into_iter()
                .for_each(|it| self.port_watch.watch(&device.name, it));
        }
    }

    /// Call it right after a reading of the devices. One context too many may be one whose event has yet
    /// to come, so it takes two readings in a row.
    pub fn note_shared_devices(&mut self) {
        let ours = |name: &str| -> u64 {
            let holdings = self.processes.values().flat_map(|it| &it.ledger.holdings);
            let on_it = holdings
                .filter(|(rdev, _)| self.devices.get(rdev).is_some_and(|it| it.name == name));
            on_it.map(|(_, held)| held.objects.context).sum()
        };
        let readings = self.reading.devices.iter();
        let crowded =
            readings.filter(|(name, it)| it.used.context.is_some_and(|all| all.value > ours(name)));
        let crowded: BTreeSet<String> = crowded.map(|(name, _)| name.clone()).collect();
        self.shared_devices
            .extend(crowded.intersection(&self.crowded_devices).cloned());
        self.crowded_devices = crowded;
    }

    pub fn add_slowness(&self, traced: &Traced, evidence: &mut Evidence) {
        let activity = |used: &PortUse| {
            let mut activity = self.port_watch.latest(&used.device, used.port)?;
            activity.is_shared = self.shared_devices.contains(&used.device);
            Some(activity)
        };
        let used = evidence.process.traffic.iter().flat_map(|it| &it.connected);
        evidence.port_activity = used.filter_map(activity).collect();
        if let Some(scheduling) = evidence
            .process
            .scheduling
            .as_mut()
            .filter(|it| it.has_waited_much())
        {
            self.add_neighbours(traced, scheduling);
        }
    }

    fn add_neighbours(&self, traced: &Traced, scheduling: &mut Scheduling) {
        let ended = self.ranks.values().flat_map(|rank| &rank.ended);
        let others = (self.processes.values().chain(ended)).filter(|it| it.pid != traced.pid);
        let mut bound: BTreeSet<u32> = scheduling.allowed.0.clone();
        for (other, its) in others.filter_map(|it| Some((it, it.scheduling()?))) {
            bound.extend(&its.allowed.0);
            if its.allowed.0.is_subset(&scheduling.allowed.0) {
                let rank = other
                    .rank_number()
                    .filter(|_| other.rank_number() != traced.rank_number());
                scheduling.sharers.extend(rank);
            }
        }
        let root = Root::live();
        // The collector is in the job's cgroup too.
        let process = Some(root.process(traced.pid)).filter(Proc::has_memory);
        let process = process.unwrap_or(root.process(self.own_pid()));
        let (cpuset, mut idle) = (process.cpuset(), root.cpu_times());
        // Without a cpuset, a scheduler's count is all that says how many processors are the job's.
        let granted = GRANTS
            .iter()
            .find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
        let is_scheduled =
            (self.ranks.get(&traced.rank)).is_some_and(|it| it.header.identity.scheduler.is_some());
        let has_spare = match granted {
            Some(granted) => granted > bound.len(),
            None => !is_scheduled || cpuset.as_ref().is_some_and(|it| it.0.len() < idle.len()),
        };
        if !has_spare || process.was_throttled() {
            return;
        }
        idle.retain(|number, now| {
            let before = self.first_cpu_times.get(number).copied().unwrap_or(*now);
            let (idle, all) = (
                now.idle.saturating_sub(before.idle),
                now.all.saturating_sub(before.all),
            );
            idle as f64 > all as f64 * MOSTLY_IDLE
                && !scheduling.allowed.0.contains(number)
                && cpuset.as_ref().is_none_or(|it| it.0.contains(number))
        });
        scheduling.idle_elsewhere = Cpus(idle.into_keys().collect());
    }
}
