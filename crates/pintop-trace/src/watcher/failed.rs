//! Reads the node while a failed call waits.

use std::time::Duration;

use pintop_abi::event::{Event, PATIENCE};
use pintop_core::{
    evidence::{Evidence, Failure, Node, PerObject, Process},
    figure::Figure,
    units::Pid,
};
use pintop_node::Root;

use super::Watcher;
use crate::{failures, scribe::Errand, shared::monotonic, wall_clock};

/// How long a failed call waits for another parent's reading of the devices before it does without.
const OTHERS_READING: Duration = Duration::from_millis(400);

impl Watcher {
    pub(super) fn failed(&mut self, event: &Event) {
        let (pid, action, now, taken) = (Pid(event.pid), &event.action, wall_clock(), monotonic());
        let since = event.awaits.map_or(taken, |_| {
            Duration::from_nanos(action.failed_at()).min(taken)
        });
        self.is_unsaved = true;
        self.track(pid, now);
        let Some(process) = self.processes.get_mut(&pid) else {
            return;
        };
        if event.awaits.is_none() && process.failures.repeat(action, now) {
            self.ring.release(event.stack);
            if now - self.last_save > 1.0 {
                self.send(Errand::Save, None);
            }
            return;
        }
        let mut failure = failures::failure(action);
        process.is_active = true;
        failure.request.memory = process.sample(
            self.ring,
            failure.request.address.zip(failure.request.length),
            now,
        );
        failure.stack = process.stack_of(event, self.ring, &mut self.binaries, now);
        let (rdev, after) = (
            Some(event.device)
                .filter(|rdev| *rdev != 0)
                .or(process.main_device()),
            now - process.started,
        );
        let failure = Failure {
            host: self.node.host.clone(),
            pid: Some(pid),
            time: Some(now),
            after: Some(after),
            ..failure
        };

        rdev.map(|rdev| self.device(rdev));
        self.node = Node {
            ranks: self.node.ranks,
            ..Root::live().node()
        };
        self.publish();
        while !self.read_devices(|reading| reading.taken >= since, true)
            && monotonic() - taken < OTHERS_READING
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut evidence = self.evidence(&self.processes[&pid], rdev, Some(failure));
        evidence.signs.extend(failures::firmware_sign(action));
        let has_waited =
            event.awaits.is_some() && monotonic() - since < Duration::from_nanos(PATIENCE);
        if !has_waited {
            lower_own_to_bounds(&mut evidence.process);
        }
        if !has_waited || self.reading.taken < since {
            lower_shared_to_bounds(&mut evidence);
        }
        self.add_holders(&mut evidence);
        self.note(pid);
        self.processes
            .entry(pid)
            .and_modify(|process| process.failures.add(action, evidence, now));
        self.send(
            Errand::Failure {
                pid,
                position: self.ring.position(),
                since,
            },
            None,
        );
    }
}

/// Readings that were not taken while the failed call waited can confirm a cause, and rule none
/// out.
fn lower_shared_to_bounds(evidence: &mut Evidence) {
    let used = evidence.device.iter_mut().map(|device| &mut device.used);
    used.for_each(|used| {
        *used = PerObject::from_fn(|object| used[object].map(|figure| figure.at_least()))
    });
    evidence
        .device
        .iter_mut()
        .for_each(|device| device.mtt_entries = device.mtt_entries.map(|figure| figure.at_least()));
    evidence.node.memory.used = evidence.node.memory.used.map(|figure| figure.at_least());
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
