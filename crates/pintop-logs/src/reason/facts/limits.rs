//! The limits of the process and the node, as a log states them.

use std::cmp::Reverse;

use pintop_core::{
    evidence::{Evidence, Gpus, RdmaCgroup, ReadFrom, Rlimit},
    figure::{Cap, Figure, Gauge},
    stacks::message::Fact,
    units::{Bytes, Quantity},
};

use super::{Gatherer, amount};

/// `unlimited`, `infinity` and -1 all mean no limit, and so does a number near 2^63.
fn cap<T: Quantity>(text: &str, unit: u64, wrap: fn(u64) -> T) -> Cap<T> {
    let finite = amount(text)
        .and_then(|amount| amount.checked_mul(unit))
        .filter(|amount| *amount < 1 << 62);
    finite.map_or(Cap::Unlimited, |amount| {
        Cap::Limit(Figure::quoted(wrap(amount)))
    })
}

impl Gatherer<'_> {
    /// The statement nearest to a rank counts. Among ranks and daemons the lowest does, since one
    /// node is enough to end a job; among shells and files the last, since people show what
    /// they changed.
    fn limit<T: Quantity>(
        &mut self,
        label: &str,
        unit: fn(Fact) -> Option<u64>,
        wrap: fn(u64) -> T,
        known: Option<Rlimit<T>>,
    ) -> Option<Rlimit<T>> {
        let stated = self.each().filter_map(|(fact, group)| {
            let (unit, seen) = (unit(fact)?, &group.first);
            let hard = seen.hard.as_ref().map(|hard| cap(hard, unit, wrap));
            Some((
                Rlimit {
                    soft: cap(&seen.value, unit, wrap),
                    hard,
                    read_from: seen.read_from,
                },
                group,
            ))
        });
        let size = |limit: &Rlimit<T>| {
            limit
                .soft
                .finite()
                .filter(|_| limit.read_from <= ReadFrom::Daemon)
                .map_or(u64::MAX, T::raw)
        };
        let best =
            stated.min_by_key(|(limit, group)| (limit.read_from, size(limit), Reverse(group.last)));
        let Some((limit, group)) =
            best.filter(|(limit, _)| known.is_none_or(|known| limit.read_from <= known.read_from))
        else {
            return known;
        };
        let whose = [
            "in a rank",
            "in a daemon that starts ranks",
            "in a shell; ranks may get another",
            "in a setting, which may not reach the ranks",
        ];
        self.note(
            label,
            format!("{} {}", limit.soft, whose[limit.read_from as usize]),
            group,
        );
        Some(limit)
    }

    pub(super) fn limits(&mut self, evidence: &mut Evidence) {
        let process = &mut evidence.process;
        let memlock = self.limit(
            "memlock",
            |fact| {
                if let Fact::Memlock(unit, _) = fact {
                    Some(unit)
                } else {
                    None
                }
            },
            Bytes,
            process.memlock,
        );
        if memlock.map(|limit| limit.soft.finite())
            != process.memlock.map(|limit| limit.soft.finite())
        {
            (process.memlock_origin, process.ipc_lock) = (None, None);
        }
        process.memlock = memlock;
        process.nofile = self.limit(
            "nofile",
            |fact| matches!(fact, Fact::Nofile(_)).then_some(1),
            |n| n,
            process.nofile,
        );
        for (fact, group) in self.each() {
            let value = amount(&group.first.value);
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
        if let Some(group) = cgroups
            .into_iter()
            .max_by_key(|group| amount(&group.first.value).unwrap_or(u64::MAX))
        {
            let objects = Gauge {
                used: None,
                cap: Some(cap(&group.first.value, 1, |n| n)),
            };
            let device = evidence
                .device_name()
                .map(str::to_owned)
                .or(group.first.device.clone())
                .unwrap_or_default();
            evidence.process.rdma_cgroups = Some(vec![RdmaCgroup {
                device,
                path: "CGROUP".into(),
                objects,
                handles: Gauge::default(),
            }]);
            self.note(
                "rdma.max",
                format!("hca_object={}", group.first.value),
                group,
            );
        }
    }
}
