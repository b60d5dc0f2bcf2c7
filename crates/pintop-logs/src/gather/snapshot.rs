//! What a snapshot from `check` adds to a log.

use pintop_core::{
    evidence::{Device, Evidence, RdmaCgroup, ReadFrom, Rlimit},
    figure::Gauge,
    finding::Note,
};

use super::facts::Facts;

impl Facts<'_> {
    /// A snapshot was taken at another time and in another process, so only its limits and sizes
    /// carry over.
    pub fn snapshot(&mut self, snapshots: &[Evidence], evidence: &mut Evidence) {
        let short = |host: &Option<String>| {
            host.as_ref()
                .and_then(|host| host.split('.').next().map(str::to_owned))
        };
        let same_host = |seen: &Evidence| {
            evidence.node.host.is_some() && short(&seen.node.host) == short(&evidence.node.host)
        };
        let driver = |of: &Evidence| of.driver().map(|driver| driver.name);
        let fit = |seen: &&Evidence| {
            (
                same_host(seen),
                seen.device_name() == evidence.device_name(),
                driver(seen) == driver(evidence),
            )
        };
        let Some(seen) = snapshots.iter().rev().max_by_key(fit) else {
            return;
        };
        let (same, suits) = (
            same_host(seen),
            evidence.device.is_none() || driver(seen) == driver(evidence),
        );
        let which = if same {
            ""
        } else {
            ", which may not be the node that failed"
        };
        self.notes
            .push(Note::new("snapshot", format!("of {}{which}", seen.host())));
        if let Some(device) = seen.device.as_ref().filter(|_| suits) {
            let name = evidence.device_name().unwrap_or(&device.name).to_owned();
            evidence.device = Some(Device {
                name,
                used: Default::default(),
                mtt_entries: None,
                registered: None,
                ..device.clone()
            });
        }
        let (node, process) = (&mut evidence.node, &mut evidence.process);
        (node.page_size, node.max_map_count, node.gpus) = (
            seen.node.page_size,
            seen.node.max_map_count,
            seen.node.gpus.clone(),
        );
        (node.memory.cap, node.shm.cap) = (seen.node.memory.cap, seen.node.shm.cap);
        let at_best = if same && seen.process.is_of_a_launcher() {
            ReadFrom::Rank
        } else {
            ReadFrom::Shell
        };
        process.memlock = seen.process.memlock.map(|limit| Rlimit {
            read_from: limit.read_from.max(at_best),
            ..limit
        });
        process.nofile = seen.process.nofile.map(|limit| Rlimit {
            read_from: limit.read_from.max(at_best),
            ..limit
        });
        if process
            .memlock
            .is_some_and(|limit| limit.read_from == ReadFrom::Rank)
        {
            (process.memlock_origin, process.ipc_lock) =
                (seen.process.memlock_origin.clone(), seen.process.ipc_lock);
            let unused = |gauge: Gauge| Gauge {
                used: None,
                ..gauge
            };
            let limits = |cgroup: &RdmaCgroup| RdmaCgroup {
                objects: unused(cgroup.objects),
                handles: unused(cgroup.handles),
                ..cgroup.clone()
            };
            process.rdma_cgroups = seen
                .process
                .rdma_cgroups
                .as_ref()
                .map(|cgroups| cgroups.iter().map(limits).collect());
        }
    }

    pub fn installed_version(&self, snapshots: &[Evidence], evidence: &mut Evidence) {
        if let Some(stack) = evidence.process.stacks.first_mut() {
            let mut installed = snapshots.iter().flat_map(|seen| &seen.process.stacks);
            let installed = installed.find(|installed| installed.id == stack.id);
            stack.version = stack.version.or(installed.and_then(|it| it.version));
        }
    }
}
