//! Limits, sizes, versions and settings, each weighed by where it came from.

use std::cmp::Reverse;

use pintop_core::{
    drivers,
    evidence::{Device, Evidence, Gpus, Object, RdmaCgroup, Rlimit, Vantage},
    figure::{Cap, Figure, Gauge},
    finding::Note,
    launch,
    stacks::{
        Stack, StackId, Version,
        message::{Fact, Role},
    },
    text::abridged,
    units::{Bytes, Quantity, count},
};

use super::{Given, Quote, failure};
use crate::tally::Group;

struct Gatherer<'a> {
    groups: &'a [&'a Group],
    files: &'a [String],
    notes: Vec<Note>,
}

/// Fills the evidence, and gives a line for each thing that was learnt.
pub fn gather(
    groups: &[&Group],
    first: Option<&Group>,
    files: &[String],
    given: &Given,
    evidence: &mut Evidence,
) -> Vec<Note> {
    let mut facts = Gatherer { groups, files, notes: Vec::new() };
    let named = given.device.clone().or_else(|| facts.device_name(first));
    evidence.device = named.map(|name| match drivers::find(&name).filter(|driver| driver.name == name) {
        Some(driver) => Device { driver: Some(driver.name.into()), ..Device::default() },
        None => Device { name, ..Device::default() },
    });
    facts.snapshot(&given.snapshots, evidence);
    facts.limits(evidence);
    facts.sizes(evidence);
    facts.stacks(first, given.stack, evidence);
    if let Some(stack) = evidence.process.stacks.first_mut().filter(|stack| stack.version.is_none()) {
        let mut installed = given.snapshots.iter().flat_map(|seen| &seen.process.stacks);
        stack.version =
            installed.find(|installed| installed.id == stack.id).and_then(|installed| installed.version);
    }
    facts.notes
}

fn amount(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(
        || text.parse::<Bytes>().ok().map(|bytes| bytes.0),
        |hex| u64::from_str_radix(hex, 16).ok(),
    )
}

/// `unlimited`, `infinity` and -1 all mean no limit, and so does a number near 2^63.
fn cap<T: Quantity>(text: &str, unit: u64, wrap: fn(u64) -> T) -> Cap<T> {
    let finite = amount(text).and_then(|amount| amount.checked_mul(unit)).filter(|amount| *amount < 1 << 62);
    finite.map_or(Cap::Unlimited, |amount| Cap::Limit(Figure::quoted(wrap(amount))))
}

impl<'a> Gatherer<'a> {
    fn each(&self) -> impl DoubleEndedIterator<Item = (Fact, &'a Group)> + use<'a> {
        self.groups
            .iter()
            .filter_map(|group| if let Role::Fact(fact) = group.role() { Some((fact, *group)) } else { None })
    }

    /// The groups of one fact, so that a later statement overrides an earlier one.
    fn all(&self, wanted: Fact) -> Vec<&'a Group> {
        let mut groups: Vec<&Group> =
            self.each().filter(|(fact, _)| *fact == wanted).map(|(_, group)| group).collect();
        groups.sort_by_key(|group| group.last);
        groups
    }

    fn note(&mut self, label: &str, text: String, from: &Group) {
        self.notes.push(Note::new(label, format!("{text} ({})", Quote::of(from, self.files).place())));
    }

    /// The one that the failure names, or else the job's settings, or else any line.
    fn device_name(&self, first: Option<&'a Group>) -> Option<String> {
        let own = first.and_then(|first| {
            failure::companions(first, self.groups).find_map(|group| group.first.device.clone())
        });
        let mentioned =
            || self.each().find(|(fact, _)| *fact == Fact::Device).map(|(_, group)| group.first.name.clone());
        let driver = self.each().find_map(|(fact, group)| match fact {
            Fact::Driver(name) => Some(name),
            Fact::Parameter if group.first.name.starts_with("log_") => Some("mlx4"),
            _ => None,
        });
        let in_error = || {
            self.groups
                .iter()
                .filter(|group| !matches!(group.role(), Role::Fact(_)))
                .find_map(|group| group.first.device.clone())
        };
        match (own.or_else(in_error).or_else(mentioned), driver) {
            (Some(name), _) if !name.starts_with("rdmap") => Some(name),
            (Some(_), _) => Some("efa".into()),
            (None, driver) => driver.map(str::to_owned),
        }
    }

    /// A snapshot was taken at another time and in another process, so only its limits and sizes carry over.
    fn snapshot(&mut self, snapshots: &[Evidence], evidence: &mut Evidence) {
        let short =
            |host: &Option<String>| host.as_ref().and_then(|host| host.split('.').next().map(str::to_owned));
        let same_host = |seen: &Evidence| {
            evidence.node.host.is_some() && short(&seen.node.host) == short(&evidence.node.host)
        };
        let driver = |of: &Evidence| of.driver().map(|driver| driver.name);
        let fit = |seen: &&Evidence| {
            (same_host(seen), seen.device_name() == evidence.device_name(), driver(seen) == driver(evidence))
        };
        let Some(seen) = snapshots.iter().rev().max_by_key(fit) else { return };
        let (same, suits) = (same_host(seen), evidence.device.is_none() || driver(seen) == driver(evidence));
        let which = if same { "" } else { ", which may not be the node that failed" };
        self.notes.push(Note::new("snapshot", format!("of {}{which}", seen.host())));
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
        (node.page_size, node.max_map_count, node.gpus) =
            (seen.node.page_size, seen.node.max_map_count, seen.node.gpus.clone());
        (node.memory.cap, node.shm.cap) = (seen.node.memory.cap, seen.node.shm.cap);
        // A check that no launcher started has a shell's limits.
        let launched = seen.process.rank.is_some()
            || seen.process.memlock.is_some_and(|limit| limit.vantage == Vantage::Daemon);
        let at_best = if same && launched { Vantage::Rank } else { Vantage::Shell };
        process.memlock =
            seen.process.memlock.map(|limit| Rlimit { vantage: limit.vantage.max(at_best), ..limit });
        process.nofile =
            seen.process.nofile.map(|limit| Rlimit { vantage: limit.vantage.max(at_best), ..limit });
        if process.memlock.is_some_and(|limit| limit.vantage == Vantage::Rank) {
            (process.memlock_origin, process.ipc_lock) =
                (seen.process.memlock_origin.clone(), seen.process.ipc_lock);
            let unused = |gauge: Gauge| Gauge { used: None, ..gauge };
            let limits = |cgroup: &RdmaCgroup| RdmaCgroup {
                objects: unused(cgroup.objects),
                handles: unused(cgroup.handles),
                ..cgroup.clone()
            };
            process.rdma_cgroups =
                seen.process.rdma_cgroups.as_ref().map(|cgroups| cgroups.iter().map(limits).collect());
        }
    }

    /// The statement nearest to a rank counts. Among ranks and daemons the lowest does, since one node is enough to
    /// end a job; among shells and files the last, since people show what they changed.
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
            Some((Rlimit { soft: cap(&seen.value, unit, wrap), hard, vantage: seen.vantage }, group))
        });
        let size = |limit: &Rlimit<T>| {
            limit.soft.finite().filter(|_| limit.vantage <= Vantage::Daemon).map_or(u64::MAX, T::raw)
        };
        let best = stated.min_by_key(|(limit, group)| (limit.vantage, size(limit), Reverse(group.last)));
        let Some((limit, group)) =
            best.filter(|(limit, _)| known.is_none_or(|known| limit.vantage <= known.vantage))
        else {
            return known;
        };
        let whose = [
            "in a rank",
            "in a daemon that starts ranks",
            "in a shell; ranks may get another",
            "in a setting, which may not reach the ranks",
        ];
        self.note(label, format!("{} {}", limit.soft, whose[limit.vantage as usize]), group);
        Some(limit)
    }

    fn limits(&mut self, evidence: &mut Evidence) {
        let process = &mut evidence.process;
        let memlock = self.limit(
            "memlock",
            |fact| if let Fact::Memlock(unit, _) = fact { Some(unit) } else { None },
            Bytes,
            process.memlock,
        );
        if memlock.map(|limit| limit.soft.finite()) != process.memlock.map(|limit| limit.soft.finite()) {
            (process.memlock_origin, process.ipc_lock) = (None, None);
        }
        process.memlock = memlock;
        process.nofile =
            self.limit("nofile", |fact| matches!(fact, Fact::Nofile(_)).then_some(1), |n| n, process.nofile);
        for (fact, group) in self.each() {
            let value = amount(&group.first.value);
            match (fact, value) {
                (Fact::MaxMapCount, Some(most)) => evidence.node.max_map_count = Some(Figure::quoted(most)),
                // It was counted at some other moment than the failure's.
                (Fact::Mappings, Some(lines))
                    if evidence.process.mappings.is_none_or(|known| known.value < lines) =>
                {
                    evidence.process.mappings = Some(Figure::quoted(lines).at_least());
                }
                (Fact::Ram(unit), Some(size)) => {
                    evidence.node.memory.cap = Some(Cap::Limit(Figure::quoted(Bytes(size).times(unit))))
                }
                (Fact::Gpu(vendor), _) if evidence.node.gpus.is_none() || vendor == "amd" => {
                    evidence.node.gpus.get_or_insert_with(Gpus::default).vendor = Some(vendor.into());
                }
                _ => {}
            }
        }
        // rdma.current has the same form as rdma.max, and never a higher figure.
        let cgroups = self.all(Fact::RdmaCgroup);
        if let Some(group) =
            cgroups.into_iter().max_by_key(|group| amount(&group.first.value).unwrap_or(u64::MAX))
        {
            let objects = Gauge { used: None, cap: Some(cap(&group.first.value, 1, |n| n)) };
            let device =
                evidence.device_name().map(str::to_owned).or(group.first.device.clone()).unwrap_or_default();
            evidence.process.rdma_cgroups =
                Some(vec![RdmaCgroup { device, path: "CGROUP".into(), objects, handles: Gauge::default() }]);
            self.note("rdma.max", format!("hca_object={}", group.first.value), group);
        }
    }

    /// What the driver's parameters, `ibv_devinfo -v` and `rdma resource` say of the device.
    fn sizes(&mut self, evidence: &mut Evidence) {
        let name = evidence.device_name().map(str::to_owned);
        let about_it = |fact| {
            let of_it =
                |group: &&Group| name.is_none() || group.first.device.is_none() || group.first.device == name;
            self.all(fact).into_iter().filter(of_it).map(|group| &group.first).collect::<Vec<_>>()
        };
        let (parameters, capabilities, resources) =
            (about_it(Fact::Parameter), about_it(Fact::Capability), about_it(Fact::Resources));
        if evidence.device.is_none() && capabilities.is_empty() {
            return;
        }
        let device = evidence.device.get_or_insert_default();
        device.parameters.extend(parameters.iter().map(|seen| (seen.name.clone(), seen.value.clone())));
        let mut said: Vec<String> =
            parameters.iter().map(|seen| format!("{}={}", seen.name, seen.value)).collect();
        for seen in capabilities {
            let (value, caps) = (amount(&seen.value), &mut device.caps);
            match &*seen.name {
                "max_qp_wr" => caps.max_qp_wr = value,
                "max_sge" => caps.max_sge = value,
                "max_cqe" => caps.max_cqe = value,
                "max_srq_wr" => caps.max_srq_wr = value,
                "max_srq_sge" => caps.max_srq_sge = value,
                "max_mr_size" => caps.max_mr_size = value.map(Bytes),
                name if let Some(object) = name.strip_prefix("max_").and_then(object) => {
                    device.max[object] = value.map(Figure::quoted);
                    said.extend(value.map(|value| format!("{name} {}", count(value))));
                }
                _ => {}
            }
        }
        for seen in resources {
            let words: Vec<&str> = seen.value.split(' ').skip(1).collect();
            for (object, used) in
                words.chunks_exact(2).filter_map(|pair| Some((object(pair[0])?, amount(pair[1])?)))
            {
                // It was read at some other moment than the failure's.
                let most = device.used[object].map_or(0, |known| known.value).max(used);
                device.used[object] = Some(Figure::quoted(most).at_least());
            }
        }
        let title = Some(device.name.clone()).filter(|name| !name.is_empty()).or(device.driver.clone());
        said.splice(..0, title);
        self.notes.push(Note::new("device", abridged(said, 6, ", ")));
    }

    /// The library that printed the first error comes first.
    fn stacks(&mut self, first: Option<&'a Group>, given: Option<Stack>, evidence: &mut Evidence) {
        let mut variables = launch::Environment::new();
        variables.extend(
            self.all(Fact::Mca)
                .iter()
                .map(|group| (format!("OMPI_MCA_{}", group.first.name), group.first.value.clone())),
        );
        variables.extend(
            self.all(Fact::Variable)
                .iter()
                .map(|group| (group.first.name.clone(), group.first.value.clone())),
        );
        let settings = launch::settings(&variables);
        let errors = self
            .groups
            .iter()
            .copied()
            .filter(|group| !matches!(group.role(), Role::Fact(_) | Role::Noise(_)));
        let by_errors = first.into_iter().chain(errors).filter_map(|group| group.first.stack);
        let is_set = |id: &StackId| id.library().settings.iter().any(|name| settings.contains_key(*name));
        // Open MPI's version says nothing of whether openib is in use.
        let by_version = self
            .all(Fact::Version)
            .into_iter()
            .filter_map(|group| group.first.stack)
            .filter(|id| *id != StackId::Openib);
        let mut ids = given
            .map(|stack| stack.id)
            .into_iter()
            .chain(by_errors)
            .chain(StackId::ALL.iter().copied().filter(is_set))
            .chain(by_version);
        if let Some(id) = ids.next() {
            let stated =
                self.each().filter(|(_, group)| group.first.stack == Some(id)).filter_map(|(fact, group)| {
                    match fact {
                        Fact::Version => Some((false, group.first.value.parse::<Version>().ok()?, group)),
                        Fact::VersionUpTo(major, minor) => Some((true, Version::new(major, minor), group)),
                        _ => None,
                    }
                });
            let chosen = given.and_then(|stack| stack.version);
            let stated = stated
                .min_by_key(|(inferred, version, _)| inferred.then_some(*version))
                .filter(|_| chosen.is_none());
            let stack = Stack { id, version: chosen.or(stated.map(|(_, version, _)| version)) };
            match stated {
                Some((true, _, group)) => {
                    self.note("stack", format!("{stack} or older, by its wording"), group)
                }
                Some((false, _, group)) => self.note("stack", stack.to_string(), group),
                None => self.notes.push(Note::new("stack", stack.to_string())),
            }
            evidence.process.stacks.push(stack);
        }
        if !settings.is_empty() {
            self.notes.push(Note::new(
                "settings",
                abridged(settings.iter().map(|(name, value)| format!("{name}={value}")), 6, " "),
            ));
        }
        evidence.process.settings = settings;
    }
}

/// As `ibv_devinfo` and `rdma resource` abbreviate them.
fn object(name: &str) -> Option<Object> {
    Object::ALL
        .into_iter()
        .zip(["mr", "qp", "cq", "srq", "ctx"])
        .find(|(_, short)| *short == name)
        .map(|(object, _)| object)
}
