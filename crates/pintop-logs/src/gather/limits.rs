//! The limits of the process and the node, as a log states them.

use std::cmp::Reverse;

use pintop_core::{
    evidence::{Evidence, Gpus, RdmaCgroup, ReadFrom, Rlimit},
    figure::{Cap, Figure, Gauge},
    log::{Printed, Speaker},
    stacks::message::Fact,
    units::{Bytes, Quantity},
};

use super::facts::{Facts, amount};

/// `unlimited`, `infinity` and -1 all mean no limit, and so does a number near 2^63.
fn cap<T: Quantity>(text: &str, unit: u64, wrap: fn(u64) -> T) -> Cap<T> {
    let finite = amount(text)
        .and_then(|amount| amount.checked_mul(unit))
        .filter(|amount| *amount < 1 << 62);
    finite.map_or(Cap::Unlimited, |amount| {
        Cap::Limit(Figure::quoted(wrap(amount)))
    })
}

/// How near the process that a limit was stated for is to the one that failed, the nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    SameProcess,
    SameHost,
    /// The statement names no process, or the log has no failed one.
    Unknown,
    Other,
}

fn distance(stated: &Printed, evidence: &Evidence) -> Distance {
    let (host, process) = (&evidence.node.host, &evidence.process);
    let of = |speaker: &Speaker| {
        let is_same_rank = speaker.rank.zip(process.rank).map(|(a, b)| a == b);
        let is_same_host = speaker
            .host
            .as_ref()
            .zip(host.as_ref())
            .map(|(a, b)| a == b);
        let is_same_pid = speaker.pid.zip(process.pid).is_some_and(|(a, b)| a == b.0);
        match (is_same_rank, is_same_host) {
            (Some(true), _) => Distance::SameProcess,
            (_, Some(true)) if is_same_pid => Distance::SameProcess,
            (_, Some(true)) => Distance::SameHost,
            (Some(false), _) | (_, Some(false)) => Distance::Other,
            (None, None) => Distance::Unknown,
        }
    };
    let nearest = stated.speakers.iter().map(of).min();
    nearest
        .filter(|_| evidence.failure.is_some())
        .unwrap_or(Distance::Unknown)
}

struct Stated<'a, T> {
    limit: Rlimit<T>,
    distance: Distance,
    printed: &'a Printed,
}

impl<'a> Facts<'a> {
    /// `unit` gives the unit of the facts that state this limit.
    fn statements<T: Quantity>(
        &self,
        unit: fn(Fact) -> Option<u64>,
        wrap: fn(u64) -> T,
        evidence: &Evidence,
    ) -> Vec<Stated<'a, T>> {
        let each = self.each().filter_map(|(fact, printed)| {
            let (unit, seen) = (unit(fact)?, &printed.first);
            let limit = Rlimit {
                soft: cap(&seen.value, unit, wrap),
                hard: seen.hard.as_ref().map(|hard| cap(hard, unit, wrap)),
                read_from: seen.read_from,
            };
            let distance = distance(printed, evidence);
            Some(Stated {
                limit,
                distance,
                printed,
            })
        });
        let mut all: Vec<Stated<T>> = each.collect();
        let of_ranks = all.iter().filter(|it| it.limit.read_from == ReadFrom::Rank);
        let values: Vec<Option<u64>> = of_ranks
            .map(|it| it.limit.soft.finite().map(T::raw))
            .collect();
        // Where ranks differ, a limit that cannot be tied to the failed one may be another's.
        let do_ranks_differ =
            evidence.failure.is_some() && values.windows(2).any(|it| it[0] != it[1]);
        for stated in &mut all {
            let is_anothers = stated.distance == Distance::Other
                || stated.distance > Distance::SameProcess
                    && do_ranks_differ
                    && !stated.printed.speakers.is_empty();
            if is_anothers && stated.limit.read_from == ReadFrom::Rank {
                stated.limit.read_from = ReadFrom::OtherRank;
            }
        }
        all
    }

    /// The statement nearest to the failed rank counts. Among ranks and daemons the lowest does,
    /// since one node is enough to end a job; among shells and files the last, since people show
    /// what they changed.
    fn limit<T: Quantity>(
        &mut self,
        label: &str,
        stated: Vec<Stated<T>>,
        known: Option<Rlimit<T>>,
    ) -> Option<Rlimit<T>> {
        let best = stated.into_iter().min_by_key(|it| {
            let size = it
                .limit
                .soft
                .finite()
                .filter(|_| it.limit.read_from < ReadFrom::Shell);
            (
                it.limit.read_from,
                it.distance,
                size.map_or(u64::MAX, T::raw),
                Reverse(it.printed.last),
            )
        });
        let Some(best) =
            best.filter(|it| known.is_none_or(|known| it.limit.read_from <= known.read_from))
        else {
            return known;
        };
        let whose = match best.limit.read_from {
            ReadFrom::Rank => "in a rank",
            ReadFrom::Daemon => "in a daemon that starts ranks",
            ReadFrom::OtherRank => "in a rank that may not be the one that failed",
            ReadFrom::Shell => "in a shell; ranks may get another",
            ReadFrom::Configuration => "in a setting, which may not reach the ranks",
        };
        self.note(label, format!("{} {whose}", best.limit.soft), best.printed);
        Some(best.limit)
    }

    pub fn limits(&mut self, evidence: &mut Evidence) {
        let memlock_unit = |fact| match fact {
            Fact::Memlock(unit, _) => Some(unit),
            _ => None,
        };
        let nofile_unit = |fact| matches!(fact, Fact::Nofile(_)).then_some(1);
        let memlocks = self.statements(memlock_unit, Bytes, evidence);
        let nofiles = self.statements(nofile_unit, |count| count, evidence);
        let process = &mut evidence.process;
        let memlock = self.limit("memlock", memlocks, process.memlock);
        if memlock.map(|limit| limit.soft.finite())
            != process.memlock.map(|limit| limit.soft.finite())
        {
            (process.memlock_origin, process.ipc_lock) = (None, None);
        }
        process.memlock = memlock;
        process.nofile = self.limit("nofile", nofiles, process.nofile);
        for (fact, printed) in self.each() {
            let value = amount(&printed.first.value);
            match (fact, value) {
                (Fact::MaxMapCount, Some(most)) => {
                    evidence.node.max_map_count = Some(Figure::quoted(most))
                }
                // It was counted at some other moment than the failure's.
                (Fact::Mappings, Some(lines))
                    if evidence
                        .process
                        .mappings
                        .is_none_or(|known| known.value < lines) =>
                {
                    evidence.process.mappings = Some(Figure::quoted(lines).at_least());
                }
                (Fact::Ram(unit), Some(size)) => {
                    evidence.node.memory.cap =
                        Some(Cap::Limit(Figure::quoted(Bytes(size).times(unit))))
                }
                (Fact::Gpu(vendor), _) if evidence.node.gpus.is_none() || vendor == "amd" => {
                    evidence.node.gpus.get_or_insert_with(Gpus::default).vendor =
                        Some(vendor.into());
                }
                (Fact::PeerMemory, _) => {
                    let gpus = evidence.node.gpus.get_or_insert_with(Gpus::default);
                    gpus.vendor.get_or_insert("nvidia".into());
                    gpus.peer_memory = Some(true);
                }
                _ => {}
            }
        }
        // rdma.current has the same form as rdma.max, and never a higher figure.
        let cgroups = self.all(Fact::RdmaCgroup);
        if let Some(printed) = cgroups
            .into_iter()
            .max_by_key(|printed| amount(&printed.first.value).unwrap_or(u64::MAX))
        {
            let objects = Gauge {
                used: None,
                cap: Some(cap(&printed.first.value, 1, |n| n)),
            };
            let device = evidence
                .device_name()
                .map(str::to_owned)
                .or(printed.first.device.clone())
                .unwrap_or_default();
            evidence.process.rdma_cgroups = Some(vec![RdmaCgroup {
                device,
                path: "CGROUP".into(),
                objects,
                handles: Gauge::default(),
            }]);
            self.note(
                "rdma.max",
                format!("hca_object={}", printed.first.value),
                printed,
            );
        }
    }
}
