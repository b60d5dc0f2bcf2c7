//! A rank's record as it stands, for the reporter.

use std::collections::BTreeSet;

use pintop_core::evidence::Ending;
use pintop_record::{Header, ProcessRecord, Record, Tracing};

use super::state::Collector;
use crate::{
    clock::wall_clock,
    process::Traced,
    reporter::{Audience, Message, Reason, Request, Waiter},
};

impl Collector {
    pub fn send(&mut self, number: usize, reason: Reason, waiter: Option<Waiter>) {
        let Some(rank) = self.ranks.get(&number) else {
            return;
        };
        let now = wall_clock();
        let live = self.processes.values().filter(|it| it.rank == number);
        let all: Vec<&Traced> = live.chain(&rank.ended).collect();
        let shown = shown(&all);
        let record_of = |traced: &&Traced| {
            let mut last = self.evidence(traced, traced.main_device(), None);
            if rank.header.ending.is_some_and(Ending::is_bad) {
                rank.oom_kills.add_to(&mut last);
                let traffic = last.process.traffic.iter_mut();
                traffic.for_each(|it| it.mtus_on_the_node = self.mtus());
            }
            self.add_slowness(traced, &mut last);
            if let Some(traffic) = &mut last.process.traffic {
                traffic.has_rdma_neighbour = !traffic.reached_a_peer() && self.has_used_rdma();
            }
            ProcessRecord {
                is_command: rank.command == traced.pid,
                last,
                ..traced.record(now)
            }
        };
        let tracing = match shown.iter().find(|it| it.is_unseen) {
            Some(unseen) if unseen.is_unanswered => Tracing::Unanswered,
            Some(_) => Tracing::SamplesOnly,
            None if all.iter().all(|it| it.is_whole()) => Tracing::Whole,
            None => Tracing::Stopped,
        };
        let record = Record {
            header: Header {
                updated: now,
                tracing,
                is_launcher: rank.header.is_launcher && !all.iter().any(|it| it.takes_part()),
                ..rank.header.clone()
            },
            incidents: all
                .iter()
                .flat_map(|it| it.failures.incidents())
                .cloned()
                .collect(),
            processes: shown.iter().map(record_of).collect(),
            look: rank.look.clone(),
            is_cut_off: false,
        };
        let ring = waiter.as_ref().map(|it| it.ring.clone());
        let ring = ring.or_else(|| all.iter().find_map(|it| it.ring.clone()));
        let request = Request {
            rank: number,
            record,
            files: all.iter().map(|it| (it.pid, it.files())).collect(),
            reason,
            audience: Audience {
                stderr: rank.stderr.clone(),
                ring,
            },
            waiter,
        };
        let _ = self.reporter.send(Message::Request(Box::new(request)));
        self.has_shrunk = false;
        self.ranks
            .entry(number)
            .and_modify(|rank| rank.is_unsaved = false);
    }

    fn has_used_rdma(&self) -> bool {
        self.has_seen_rdma
            || self
                .processes
                .values()
                .any(|it| it.network.reached_a_peer())
    }

    /// Empty if some process used several: its library then agrees on one with each peer.
    fn mtus(&self) -> BTreeSet<u32> {
        let ended = self.ranks.values().flat_map(|rank| &rank.ended);
        let each = (self.processes.values().chain(ended)).map(|it| &it.network.mtus);
        match each.clone().any(|mtus| mtus.len() > 1) {
            true => BTreeSet::new(),
            false => each.flatten().copied().collect(),
        }
    }
}

/// The processes that used RDMA; or else those that looked for a device, or used TCP; or else all.
/// One that a signal killed could not tell what its sockets had carried, so it counts for TCP.
fn shown<'a>(all: &[&'a Traced]) -> Vec<&'a Traced> {
    let tests: [fn(&Traced) -> bool; 3] = [
        Traced::takes_part,
        |it| it.network.has_looked,
        |it| it.network.tcp_bytes.0 > 0 || matches!(it.ending, Some(Ending::Signal(_))),
    ];
    let passing = |test: fn(&Traced) -> bool| -> Vec<_> {
        all.iter().copied().filter(|it| test(it)).collect()
    };
    let first = tests.into_iter().map(passing).find(|some| !some.is_empty());
    first.unwrap_or_else(|| all.to_vec())
}
