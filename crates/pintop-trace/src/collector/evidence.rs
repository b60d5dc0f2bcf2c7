//! What is known of a process, its device and its neighbours, as evidence.

use std::{cmp::Reverse, time::Duration};

use pintop_core::{
    evidence::{Evidence, Failure, Holder, JobSize, Node, Object, PerObject, PortChange},
    figure::Figure,
    platform::Launcher,
    units::Pid,
};
use pintop_node::{Root, holders, netlink::Netlink};

use super::state::{Collector, SeenFabric};
use crate::{
    clock::{monotonic, wall_clock},
    ledger::Holding,
    process::Traced,
};

const LIVE_SITES: usize = 6;
const MOST_HOLDERS: usize = 8;
const MOST_PORT_CHANGES: usize = 32;
/// A reading of the network serves other processes for this long.
const FABRIC_LIFE: Duration = Duration::from_millis(500);

impl Collector {
    /// `rdev` is the device in question.
    pub fn evidence(
        &self,
        traced: &Traced,
        rdev: Option<u32>,
        mut failure: Option<Failure>,
    ) -> Evidence {
        let rank = self.ranks.get(&traced.rank);
        let identity = rank
            .map(|it| it.header.identity.clone())
            .unwrap_or_default();
        let mut process = traced.process(self.node.max_map_count.map(|limit| limit.value));
        process.stacks = traced.stacks(failure.as_ref().map_or(&[], |failure| &failure.stack));
        if rank.is_some_and(|rank| rank.command == traced.pid) {
            process.rank = process.rank.or(identity.rank);
        }
        // Each launcher that advice can name leaves its variables in a rank's environment.
        process.platform.launcher.get_or_insert(Launcher::None);
        let opened = traced.ledger.holdings.keys().copied();
        process.traffic =
            (!traced.is_unseen).then(|| traced.network.traffic(opened, &self.devices));
        // A rank's first record can be its last, and the scheduler's word of an OOM kill needs the limit.
        if process.memory_cgroup.is_none() {
            process.memory_cgroup = rank.and_then(|it| it.oom_kills.latest_cgroup());
        }
        // The count is since the cgroup was made. Only at a rank's end is a kill known to be its.
        if let Some(cgroup) = &mut process.memory_cgroup {
            cgroup.oom_kills = None;
        }
        if let Some(failure) = &mut failure {
            failure.rank = process.rank;
        }
        let own = rdev
            .and_then(|rdev| self.devices.get(&rdev))
            .filter(|it| !it.name.is_empty());
        let mut device = own.map(|own| self.reading.devices.get(&own.name).unwrap_or(own).clone());
        // The reading may be older than the job's last objects.
        if let Some((device, rdev)) = device.as_mut().zip(rdev) {
            let holdings =
                || (self.processes.values()).filter_map(|it| it.ledger.holdings.get(&rdev));
            for object in Object::ALL {
                let held = holdings().map(|it| it.objects[object]).sum();
                if device.used[object].is_some_and(|all| all.value < held) {
                    device.used[object] = Some(Figure::measured(held).at_least());
                }
            }
        }
        let sharing = Some(self.reading.processes).filter(|count| *count > 0);
        let since_start = |change: &PortChange| {
            let after = change
                .after
                .map(|time| time - traced.started)
                .filter(|it| *it >= 0.0);
            after.map(|after| PortChange {
                after: Some(after),
                ..change.clone()
            })
        };
        Evidence {
            failure,
            process,
            device,
            node: Node {
                ranks: identity.local_ranks.max(sharing),
                ..self.node.clone()
            },
            sites: traced.ledger.sites.live(LIVE_SITES),
            job: JobSize {
                ppn: identity.local_ranks.map(u64::from),
                ranks: identity.ranks.map(u64::from),
                ..JobSize::default()
            },
            fabric: traced.fabric.clone(),
            port_changes: self.port_changes.iter().filter_map(since_start).collect(),
            ..Evidence::default()
        }
    }

    pub fn add_holders(&self, evidence: &mut Evidence, rdev: Option<u32>) {
        let Some((device, rdev)) = evidence.device_name().map(str::to_owned).zip(rdev) else {
            return;
        };
        let processes = self.processes.values();
        let mut members: Vec<(&Traced, &Holding)> = processes
            .filter_map(|it| Some((it, it.ledger.holdings.get(&rdev)?)))
            .collect();
        let object = evidence
            .failure
            .as_ref()
            .and_then(|failure| failure.makes.object());
        members.sort_by_key(|(_, held)| Reverse(held.objects[object.unwrap_or_default()]));
        let holder = |(process, held): &(&Traced, &Holding)| Holder {
            pid: Some(process.pid),
            rank: process.rank_number(),
            same_job: true,
            description: None,
            objects: PerObject::from_fn(|object| Some(Figure::measured(held.objects[object]))),
        };
        evidence.holders = members.iter().take(MOST_HOLDERS).map(holder).collect();
        let Some(object) = object else { return };
        let ours: u64 = members.iter().map(|(_, held)| held.objects[object]).sum();
        let all = evidence
            .device
            .as_ref()
            .and_then(|device| device.used[object]);
        let all = all.map_or(0, |all| all.value);
        if all.saturating_sub(ours) > all / 20 + 8
            && let Ok(netlink) = Netlink::open()
        {
            let is_ours = |pid| self.processes.contains_key(&pid);
            (evidence.holders).extend(holders::others(
                &Root::live(),
                &netlink,
                &device,
                object,
                is_ours,
            ));
        }
    }

    /// Reads the network for the process `pid`, through the namespaces and environment of `through`.
    pub fn read_fabric(&mut self, pid: Pid, through: Pid) {
        self.read_ports();
        let root = Root::live();
        let process = root.process(through);
        let environment = process.environment().unwrap_or_default();
        let namespaces = ["ns/mnt", "ns/net"].map(|name| root.link(&process.file(name)));
        let variables = ["LD_LIBRARY_PATH", "RDMAV_DRIVERS", "IBV_DRIVERS"]
            .map(|it| environment.get(it).cloned());
        let view: Vec<Option<String>> = namespaces.into_iter().chain(variables).collect();
        self.fabric
            .take_if(|seen| seen.view != view || monotonic() - seen.taken > FABRIC_LIFE);
        if self.fabric.is_none() {
            let (was_alive, fabric) = (process.has_memory(), process.fabric());
            // A process that is killed meanwhile takes its view along, and every file then seems
            // to be missing.
            if was_alive && !process.has_memory() {
                return self.refresh_ports(pid);
            }
            self.fabric = Some(SeenFabric {
                view,
                fabric,
                taken: monotonic(),
            });
        }
        let Some(seen) = &self.fabric else { return };
        // A process that has opened a device had one, even where sysfs hides them all.
        let is_credible =
            |it: &&mut Traced| it.ledger.holdings.is_empty() || !seen.fabric.devices.is_empty();
        if let Some(process) = self.processes.get_mut(&pid).filter(is_credible) {
            process.fabric = Some(seen.fabric.clone());
        }
    }

    /// Keeps what was read of the process's own view before, with the ports as they are now.
    fn refresh_ports(&mut self, pid: Pid) {
        let Some(process) = self.processes.get_mut(&pid) else {
            return;
        };
        let now = Root::live().process(pid).fabric();
        let known = process.fabric.get_or_insert_with(|| now.clone());
        for device in now.devices {
            if let Some(known) = known.devices.iter_mut().find(|it| it.name == device.name) {
                known.ports = device.ports;
            }
        }
    }

    /// Notes the ports that have changed their state, while the job has a device open.
    pub fn read_ports(&mut self) {
        if self.devices.is_empty() {
            return;
        }
        for now in Root::live().port_states() {
            let before = self
                .port_states
                .insert((now.device.clone(), now.port), now.state.clone());
            if before.is_some_and(|state| state != now.state) {
                if self.port_changes.len() == MOST_PORT_CHANGES {
                    self.port_changes.remove(0);
                }
                self.port_changes.push(PortChange {
                    device: now.device,
                    port: now.port,
                    state: now.state,
                    after: Some(wall_clock()),
                });
                self.fabric = None;
                self.ranks
                    .values_mut()
                    .for_each(|rank| rank.is_unsaved = true);
            }
        }
    }
}
