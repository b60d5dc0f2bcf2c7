//! What is known of a process, its device and its neighbours, as evidence.

use std::sync::atomic::Ordering;

use pintop_core::evidence::{Evidence, Failure, Node};
use pintop_node::{Root, holders, netlink::Netlink};

use super::Watcher;
use crate::{
    neighbours::{self, Member, Reading},
    traced::Traced,
};

const LIVE_SITES: usize = 6;

impl Watcher {
    pub(super) fn publish(&mut self) {
        let holding = self
            .processes
            .values()
            .filter(|process| !process.ledger.holdings.is_empty());
        let members: Vec<Member> = holding
            .map(|process| process.member(&self.devices))
            .collect();
        if members != self.published {
            self.table.publish(&members);
            self.published = members;
        }
    }

    /// False if another parent is just reading them.
    pub(super) fn read_devices(
        &mut self,
        is_fresh: impl Fn(&Reading) -> bool,
        after_failure: bool,
    ) -> bool {
        let read = |old| {
            neighbours::read_devices(
                old,
                &self.devices,
                &self.table.members(&self.published),
                &self.node,
                after_failure,
            )
        };
        let reading = if self.devices.is_empty() {
            Some(Reading::default())
        } else {
            self.table.reading(&self.reading, is_fresh, read)
        };
        reading.map(|reading| self.reading = reading).is_some()
    }

    pub(crate) fn is_whole(&self) -> bool {
        !self.lost_events && self.ring.stopped.load(Ordering::Relaxed) == 0
    }

    pub(super) fn evidence(
        &self,
        traced: &Traced,
        rdev: Option<u32>,
        mut failure: Option<Failure>,
    ) -> Evidence {
        let mut process = traced.process(
            self.is_whole(),
            self.node.max_map_count.map(|limit| limit.value),
        );
        process.stacks = traced.stacks(failure.as_ref().map_or(&[], |failure| &failure.stack));
        if traced.pid == self.child {
            process.rank = process.rank.or(self.header.identity.rank);
        }
        // The count is since the cgroup was made; only `finish` knows whether a kill was this
        // job's.
        process
            .memory_cgroup
            .iter_mut()
            .for_each(|cgroup| cgroup.oom_kills = None);
        failure
            .iter_mut()
            .for_each(|failure| failure.rank = process.rank);
        let own = rdev
            .and_then(|rdev| self.devices.get(&rdev))
            .filter(|device| !device.name.is_empty());
        let device = own.map(|own| self.reading.devices.get(&own.name).unwrap_or(own).clone());
        let ranks = self
            .node
            .ranks
            .max(Some(self.reading.processes).filter(|count| *count > 0));
        let node = Node {
            ranks,
            ..self.node.clone()
        };
        Evidence {
            failure,
            process,
            device,
            node,
            sites: traced.ledger.sites.live(LIVE_SITES),
            ..Evidence::default()
        }
    }

    pub(super) fn add_holders(&self, evidence: &mut Evidence) {
        let Some(device) = evidence.device_name().map(str::to_owned) else {
            return;
        };
        let members = self.table.members(&self.published);
        let object = evidence
            .failure
            .as_ref()
            .and_then(|failure| failure.makes.object());
        evidence.holders = members
            .iter()
            .filter_map(|member| member.holder(&device))
            .collect();
        evidence.holders.sort_by_key(|holder| {
            std::cmp::Reverse(holder.objects[object.unwrap_or_default()].map(|held| held.value))
        });
        evidence.holders.truncate(8);
        let Some(object) = object else { return };
        let ours: u64 = members
            .iter()
            .filter_map(|member| Some(member.holdings.get(&device)?.objects[object]))
            .sum();
        let all = evidence
            .device
            .as_ref()
            .and_then(|device| device.used[object])
            .map_or(0, |all| all.value);
        if let Some(netlink) = (all.saturating_sub(ours) > all / 20 + 8)
            .then(|| Netlink::open().ok())
            .flatten()
        {
            let is_ours = |pid| members.iter().any(|member| member.pid == pid);
            evidence.holders.extend(holders::others(
                &Root::live(),
                &netlink,
                &device,
                object,
                is_ours,
            ));
        }
    }
}
