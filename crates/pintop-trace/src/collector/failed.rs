//! Reads the node while a failed call waits.

use std::time::Duration;

use pintop_abi::event::{Awaits, Call, Event, MAX_WAIT};
use pintop_core::{
    evidence::{CallKind, Evidence, Failure, PerObject, Process},
    figure::Figure,
    units::Pid,
};
use pintop_node::Root;

use super::state::Collector;
use crate::{
    clock::{monotonic, wall_clock},
    process::failures,
    reporter::{Reason, Waiter},
};

impl Collector {
    /// The process, if it waits for an answer to that event, which is the last one taken.
    pub fn waiter(&self, pid: Pid, event: &Event) -> Option<Waiter> {
        let ring = self.processes.get(&pid)?.ring.clone()?;
        (event.awaits != Awaits::Nothing).then(|| Waiter {
            position: ring.position(),
            ring,
            since: Duration::from_nanos(event.time).min(monotonic()),
        })
    }

    pub fn failed(&mut self, pid: Pid, event: &Event) -> Option<()> {
        let (action, now, waiter) = (&event.action, wall_clock(), self.waiter(pid, event));
        let since = waiter.as_ref().map_or(monotonic(), |it| it.since);
        let process = self.processes.get_mut(&pid)?;
        let rank = process.rank;
        let mut failure = Failure {
            host: self.node.host.clone(),
            pid: Some(pid),
            time: Some(now),
            after: Some(now - process.started),
            ..failures::failure(action)
        };
        process.is_active = true;
        process.network.has_looked |= action.call != Call::Open;
        failure.request.memory =
            process.sample(failure.request.address.zip(failure.request.length), now);
        failure.stack = process.stack_of(event, &mut self.binaries, now);
        let rdev = match event.device {
            0 if action.call == Call::OpenDevice => None,
            0 if failure.makes == CallKind::Connection => None,
            0 => process.main_device(),
            rdev => Some(rdev),
        };
        if failure.makes == CallKind::Connection {
            let device = rdev.and_then(|rdev| self.devices.get(&rdev));
            failure.request.path = Some(process.network.path(action, device.map(|it| &*it.name)));
        }
        if matches!(failure.makes, CallKind::Connection | CallKind::Context) {
            self.read_fabric(pid, pid);
        }

        // Ranks that fail together share one reading, which has all that the others hold by now.
        if self.reading.taken < since {
            self.catch_up(pid, now);
            self.node = Root::live().node();
            self.reading
                .renew(&self.devices, self.processes.values(), &self.node, true);
        }
        let mut evidence = self.evidence(self.processes.get(&pid)?, rdev, Some(failure));
        if action.call == Call::OpenDevice && rdev.is_none() {
            let file = format!(
                "/sys/class/infiniband_verbs/uverbs{}/ibdev",
                action.handle.wrapping_sub(1)
            );
            evidence.device = Root::live()
                .line(&file)
                .map(|name| Root::live().device(&name));
        }
        if waiter.is_none() || monotonic() - since >= Duration::from_nanos(MAX_WAIT) {
            lower_to_bounds(&mut evidence);
        }
        self.add_holders(&mut evidence, rdev);
        let failures = &mut self.processes.get_mut(&pid)?.failures;
        failures.add(action, evidence, now);
        let reason = Reason::Failure {
            pid,
            failing_for: failures.failing_for(),
            may_fall_back: failures.may_fall_back(),
        };
        self.send(rank, reason, waiter);
        Some(())
    }
}

/// Readings that were not taken while the failed call waited can confirm a cause, and rule none
/// out.
fn lower_to_bounds(evidence: &mut Evidence) {
    if let Some(device) = &mut evidence.device {
        device.used = PerObject::from_fn(|object| device.used[object].map(Figure::at_least));
        device.mtt_entries = device.mtt_entries.map(Figure::at_least);
    }
    evidence.node.memory.used = evidence.node.memory.used.map(Figure::at_least);
    lower_own_to_bounds(&mut evidence.process);
}

/// A process that has gone on may have released what it held. Its traced regions are as they were
/// at the call.
fn lower_own_to_bounds(process: &mut Process) {
    let pinned = [process.pinned, process.traced]
        .into_iter()
        .flatten()
        .max_by_key(|pinned| pinned.value);
    process.pinned = pinned.map(Figure::at_least);
    let cgroups = process.rdma_cgroups.iter_mut().flatten();
    let counts = cgroups.flat_map(|cgroup| [&mut cgroup.objects.used, &mut cgroup.handles.used]);
    for used in counts.chain([&mut process.mappings, &mut process.descriptors]) {
        *used = used.map(Figure::at_least);
    }
    if let Some(cgroup) = &mut process.memory_cgroup {
        cgroup.memory.used = cgroup.memory.used.map(Figure::at_least);
    }
}
