//! Judges the data that moved between nodes.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cause::Cause,
    evidence::Snapshot,
    finding::{Claim, Confidence, Draft, Fact, Part, Severity},
    pairs::{
        Endpoint, GidChoice, MTU_VARIABLES, MtuChoice, Outcome, PairTest, PortGroup, Rail,
        TrialResult, TrialSettings,
    },
    remedy::{Action, Remedy},
    rules::NodesDraft,
    selection::{self, DEVICES, GID_INDEXES, Variable},
    stacks::nccl::addresses::{STEERING, chosen_gid},
    text::abridged,
    units::counted,
};

const MOST_EXAMPLES: usize = 3;
const NO_RAIL: &str = "another rail works, so this port may be meant for something else, such as \
                       managing an HGX board's NVSwitches";

pub fn findings(snapshots: &[Snapshot], test: Option<&PairTest>) -> Vec<NodesDraft> {
    let Some(test) = test else {
        return Vec::new();
    };
    let (rails, mut findings) = (&test.rails(), Vec::new());
    let results = Results {
        test,
        snapshots,
        rails,
    };
    for rail in rails {
        results.add_cut_off(rail, &mut findings);
        results.add_broken_pairs(rail, &mut findings);
    }
    results.add_unequal_mtus(&mut findings);
    results.add_wiring(&mut findings);
    findings
}

struct Results<'a> {
    test: &'a PairTest,
    snapshots: &'a [Snapshot],
    rails: &'a [Rail<'a>],
}

impl Results<'_> {
    fn first(&self, group: &PortGroup) -> &Endpoint {
        self.test.first(group)
    }

    fn nodes(&self, members: &[usize]) -> Vec<usize> {
        members
            .iter()
            .map(|it| self.test.endpoints[*it].node)
            .collect()
    }

    /// A fault on ports that the job's variables leave out does not stop that job.
    fn fault(&self, members: &[usize], claim: Claim) -> Draft {
        let first = &self.test.endpoints[members[0]];
        let is_chosen = members.iter().any(|it| self.test.endpoints[*it].is_chosen);
        let part = Part::Port(first.device.clone(), first.port.number);
        match is_chosen {
            true => Draft::confirmed(Cause::Addressing, Severity::Error, part, claim),
            false => (Draft::confirmed(Cause::Addressing, Severity::Warning, part, claim)).fact(
                Fact::remark("note", "the job's variables leave this port out"),
            ),
        }
    }

    /// `n2 mlx5_0:1 (::ffff:192.0.2.2) with n3 mlx5_0:1 (::ffff:192.0.2.3): transport retry counter exceeded`
    fn example(&self, TrialResult { trial, outcome }: &TrialResult) -> Fact {
        let [first, second] = trial.ends.map(|end| {
            let it = &self.test.endpoints[end];
            let address = match it.gid(trial.setting.gid) {
                Some(gid) if gid.roce_version == Some(1) => format!("{}, RoCE v1", gid.address),
                Some(gid) if it.port.is_roce() => gid.address.clone(),
                Some(_) => it.port.link_layer.clone(),
                None => "no such GID".into(),
            };
            format!(
                "{} {} ({address})",
                self.snapshots[it.node].host(),
                it.name()
            )
        });
        let why = match outcome {
            Outcome::LargeLost(reason) => format!("64 bytes arrive, 12 KiB do not: {reason}"),
            Outcome::Lost(reason) | Outcome::Corrupted(reason) => reason.clone(),
            _ => "they have no kind of address in common".into(),
        };
        Fact::remark("failed", format!("{first} with {second}: {why}"))
    }

    fn add_cut_off(&self, rail: &Rail, findings: &mut Vec<NodesDraft>) {
        let cut_off = rail
            .groups
            .iter()
            .filter(|group| group.failures().next().is_some());
        if rail.main().members.len() == 1 {
            let members: Vec<usize> = cut_off.clone().map(|group| group.members[0]).collect();
            let Some(group) = cut_off.into_iter().next() else {
                return;
            };
            let claim = match only_loses_large(group) {
                true => {
                    Claim::new("{subject} loses packets of its full MTU, between any two nodes")
                }
                false => Claim::new(
                    "{subject} is active, but no two of these nodes reach each other through it",
                ),
            };
            let mut finding = self.fault(&members, claim);
            finding
                .facts
                .extend(group.failures().take(1).map(|it| self.example(it)));
            finding.remedies = self.remedies(rail, group, rail.cure_for_all());
            finding
                .remedies
                .retain(|it| !matches!(it.action, Action::AvoidHosts { .. }));
            if !only_loses_large(group) && self.may_be_no_rail(rail) {
                finding.severity = Severity::Warning;
                finding.facts.push(Fact::Means(NO_RAIL.into()));
            }
            return findings.push(NodesDraft::together(finding, self.nodes(&members)));
        }
        for group in rail.groups[1..]
            .iter()
            .filter(|group| group.failures().next().is_some())
        {
            let finding = self.cut_off(rail, group);
            match group.members.len() {
                1 => findings.push(NodesDraft::each(finding, self.nodes(&group.members))),
                _ => findings.push(NodesDraft::together(finding, self.nodes(&group.members))),
            }
        }
    }

    /// Whether ports that reach no node may be so by design: no setting mends them, the job does not
    /// name them, and another rail that it may use joins all of their nodes.
    fn may_be_no_rail(&self, rail: &Rail) -> bool {
        let first = self.first(rail.main());
        let evidence = self.snapshots[first.node].node_evidence();
        let lists = selection::in_force(DEVICES, &evidence);
        let nodes = self.nodes(&rail.members());
        let joins_them = |other: &Rail| {
            let joined = BTreeSet::from_iter(self.nodes(&other.main().members));
            self.first(other.main()).is_chosen && nodes.iter().all(|it| joined.contains(it))
        };
        rail.cure_for_all().is_none()
            && !lists.iter().any(|list| list.names(&first.device))
            && self.rails.iter().any(joins_them)
    }

    fn cut_off(&self, rail: &Rail, group: &PortGroup) -> Draft {
        let others = counted(rail.main().members.len() as u64, "node");
        let strays_to = self.test.rail_names(self.rails, |other| {
            group.reaches_rails.contains(&other.number) && rail.is_apart_from(other.number)
        });
        let is_corrupted = group
            .failures()
            .all(|it| matches!(it.outcome, Outcome::Corrupted(_)));
        let misplaced = "{subject} is on the network of other nodes' {}, and not on its own rail";
        let apart =
            "{subject} is on a network apart: these nodes reach each other, but not the other {}";
        let claim = match (strays_to.first(), group.members.len()) {
            (Some(other), _) => Claim::new(misplaced).with(&**other),
            _ if only_loses_large(group) => Claim::new("{subject} loses packets of its full MTU"),
            _ if is_corrupted => Claim::new("{subject} delivers data wrongly"),
            (None, 1) => Claim::new("{subject} is active, but reaches no other node"),
            (None, _) => Claim::new(apart).with(&*others),
        };
        let mut finding = self.fault(&group.members, claim);
        if group.failures_with_main.len() < 2 {
            finding.confidence = Confidence::Likely;
        }
        finding
            .facts
            .extend(group.failures().take(1).map(|it| self.example(it)));
        let tries = counted(group.failures_with_main.len() as u64, "trial");
        finding.facts.push(Fact::remark(
            "tested",
            format!("{tries} with the {others} that reach each other, and none passed"),
        ));
        finding.remedies = self.remedies(rail, group, rail.cure_for_all().or(rail.cure(group)));
        if !strays_to.is_empty() {
            finding
                .remedies
                .retain(|it| matches!(it.action, Action::AvoidHosts { .. }));
            finding.remedies.push(Remedy::admin(
                Action::task("move-cable", "move its cable to its own rail's switch"),
                "two cables may be swapped",
            ));
        }
        finding
    }

    fn remedies(&self, rail: &Rail, group: &PortGroup, cure: Option<TrialSettings>) -> Vec<Remedy> {
        let first = self.first(group);
        let process = &self.snapshots[first.node].process;
        let proof = format!(
            "with this, data moved through {} in the same test",
            first.name()
        );
        let is_set = |variable: &&Variable| process.settings.contains_key(variable.name);
        let mut variables: Vec<&str> = GID_INDEXES
            .iter()
            .filter(is_set)
            .map(|it| it.name)
            .collect();
        let steering = STEERING
            .into_iter()
            .filter(|it| process.settings.contains_key(*it));
        let to_unset: Vec<&str> = variables.iter().copied().chain(steering).collect();
        if variables.is_empty() {
            variables = vec!["UCX_IB_GID_INDEX", "NCCL_IB_GID_INDEX"];
        }
        let mut remedies = match cure.map(|it| (it.gid, it.mtu)) {
            Some((_, MtuChoice::AtMost(mtu))) => vec![Remedy::user(
                Action::set_all(&MTU_VARIABLES, mtu),
                format!("UCX and Mooncake; {proof}"),
            )],
            Some((GidChoice::Index(index), _)) => {
                let pinned = Remedy::user(Action::set_all(&variables, index), proof);
                let of_nccl: Vec<&str> = to_unset
                    .into_iter()
                    .filter(|it| it.starts_with("NCCL_"))
                    .collect();
                let is_its_choice = index == chosen_gid(&first.port, &Default::default());
                let left_to_nccl = (is_its_choice && !of_nccl.is_empty()).then(|| {
                    Remedy::user(
                        Action::unset(&of_nccl),
                        "from 2.21, NCCL then takes that GID by itself",
                    )
                });
                [pinned].into_iter().chain(left_to_nccl).collect()
            }
            Some(_) => vec![Remedy::user(
                Action::unset(if to_unset.is_empty() {
                    &variables
                } else {
                    &to_unset
                }),
                format!("the right index differs between nodes; {proof}"),
            )],
            None => {
                let avoid = Action::AvoidHosts {
                    scheduler: process.platform.scheduler,
                    hosts: None,
                };
                let mut remedies = vec![Remedy::user(avoid, "until the port is mended")];
                remedies.extend(self.use_sound_rails(rail));
                remedies
            }
        };
        remedies.push(match first.port.is_roce() {
            _ if only_loses_large(group) => Remedy::admin(
                Action::task(
                    "raise-switch-mtu",
                    "raise the MTU of the switch ports on this path",
                ),
                "or lower that of every node's port to match",
            ),
            _ if cure.is_some() => return remedies,
            true => Remedy::admin(
                Action::task(
                    "check-ethernet-path",
                    "check the switch port, its VLAN, and the interface's address and routes",
                ),
                "the link itself is up",
            ),
            false => Remedy::admin(
                Action::task(
                    "check-infiniband-path",
                    "check the switch port, the routes and the partition",
                ),
                "`ibtracert` follows the path between two LIDs",
            ),
        });
        remedies
    }

    fn use_sound_rails(&self, faulty: &Rail) -> Option<Remedy> {
        let is_sound = |rail: &&Rail| {
            rail.number != faulty.number && rail.groups.len() == 1 && rail.broken_pairs.is_empty()
        };
        let sound: Vec<&Rail> = self
            .rails
            .iter()
            .filter(is_sound)
            .filter(|rail| rail.main().members.len() >= faulty.members().len())
            .collect();
        let link_layer = &self.first(sound.first()?.main()).port.link_layer;
        let alike = sound
            .iter()
            .filter(|rail| self.first(rail.main()).port.link_layer == *link_layer);
        let mut names: Vec<String> = Vec::new();
        for rail in alike {
            // Nodes that name a rail differently need lists of their own.
            let name = self.first(rail.main()).name();
            rail.main()
                .members
                .iter()
                .all(|it| self.test.endpoints[*it].name() == name)
                .then(|| names.push(name))?;
        }
        let lists = ["UCX_NET_DEVICES", "NCCL_IB_HCA"].map(|it| selection::only_ports(it, &names));
        Some(Remedy::user(
            Action::export(lists.into()),
            "the rails on which every node passed; fewer rails give less bandwidth",
        ))
    }

    fn add_broken_pairs(&self, rail: &Rail, findings: &mut Vec<NodesDraft>) {
        let members: Vec<usize> = rail
            .broken_pairs
            .iter()
            .flat_map(|it| it.trial.ends)
            .collect();
        if members.is_empty() {
            return;
        }
        let claim = Claim::new(
            "{} cannot reach each other through {subject}, though each reaches other nodes",
        );
        let mut finding = self.fault(
            &members,
            claim.with(counted(rail.broken_pairs.len() as u64, "pair") + " of nodes"),
        );
        finding.facts.extend(
            rail.broken_pairs
                .iter()
                .take(MOST_EXAMPLES)
                .map(|it| self.example(it)),
        );
        let look = Remedy::admin(
            Action::task(
                "check-switch-links",
                "check the links and routes between these nodes' switches",
            ),
            "only a sample of all pairs was tried, so more may fail",
        );
        findings.push(NodesDraft::together(
            finding.remedy(look),
            self.nodes(&members),
        ));
    }

    /// Most libraries agree on the smaller MTU, so this is sure to stop only a job that sets its own.
    fn add_unequal_mtus(&self, findings: &mut Vec<NodesDraft>) {
        let mut ports_with: BTreeMap<(usize, Option<u32>), usize> = BTreeMap::new();
        self.test
            .endpoints
            .iter()
            .for_each(|it| *ports_with.entry((it.rail, it.port.mtu)).or_default() += 1);
        for result in self
            .test
            .results
            .iter()
            .filter(|it| it.trial.setting.mtu == MtuChoice::EachOwn)
        {
            let mut ends = result.trial.ends;
            ends.sort_by_key(|end| {
                let it = &self.test.endpoints[*end];
                (ports_with[&(it.rail, it.port.mtu)], it.port.mtu)
            });
            let [odd, usual] = ends.map(|end| &self.test.endpoints[end]);
            let Some((own, others)) = odd.port.mtu.zip(usual.port.mtu) else {
                continue;
            };
            let claim = Claim::new("{subject} has an MTU of {}, where other nodes have {}")
                .with(own.to_string())
                .with(others.to_string());
            let mut finding = self.fault(&ends[..1], claim);
            let (settings, smaller) = (&self.snapshots[odd.node].process.settings, own.min(others));
            let is_too_large = |name: &&str| {
                settings
                    .get(*name)
                    .and_then(|it| it.parse().ok())
                    .is_some_and(|mtu: u32| mtu > smaller)
            };
            match MTU_VARIABLES.into_iter().find(is_too_large) {
                Some(name) => finding
                    .facts
                    .push(Fact::Setting(name.into(), settings[name].clone())),
                None => finding.severity = Severity::Warning,
            }
            finding
                .facts
                .extend(result.outcome.is_failure().then(|| self.example(result)));
            let meaning = format!(
                "data moves when both sides use {smaller}; UCX agrees on that unless an MTU is set, but NCCL 2.24 to 2.28 does not"
            );
            finding.facts.push(Fact::Means(meaning));
            finding.remedies = vec![
                Remedy::user(
                    Action::set_all(&MTU_VARIABLES, smaller),
                    "UCX and Mooncake; give other programs the same MTU",
                ),
                Remedy::user(
                    Action::AvoidHosts {
                        scheduler: self.snapshots[odd.node].process.platform.scheduler,
                        hosts: None,
                    },
                    "for NCCL 2.24 to 2.28, which has no such setting",
                ),
                Remedy::admin(
                    Action::task(
                        "use-one-mtu-on-ports",
                        "give every node's port the same MTU",
                    ),
                    "on RoCE it follows the interface's: `ip link set INTERFACE mtu`",
                ),
            ];
            findings.push(NodesDraft::each(finding, vec![odd.node]));
        }
    }

    /// Rails that do not meet are a design, not a fault. NCCL crosses them unless it is told not to.
    fn add_wiring(&self, findings: &mut Vec<NodesDraft>) {
        let chosen: Vec<&Rail> = self
            .rails
            .iter()
            .filter(|rail| self.first(rail.main()).is_chosen)
            .collect();
        let is_apart = |rail: &Rail| chosen.iter().any(|other| rail.is_apart_from(other.number));
        let Some(rail) = chosen.iter().find(|rail| is_apart(rail)) else {
            return;
        };
        let snapshot = &self.snapshots[self.first(rail.main()).node];
        let has_gpu = snapshot
            .node
            .gpus
            .as_ref()
            .is_some_and(|gpus| gpus.vendor.is_some());
        let settings = &snapshot.process.settings;
        let may_use_nccl = has_gpu || settings.keys().any(|name| name.starts_with("NCCL_"));
        if may_use_nccl
            && settings
                .get("NCCL_CROSS_NIC")
                .is_none_or(|value| value != "0")
        {
            let claim = Claim::new(
                "the rails of {host} are not wired to each other, and NCCL may try to cross them",
            );
            let apart = self.test.rail_names(self.rails, |rail| {
                self.first(rail.main()).is_chosen && is_apart(rail)
            });
            let finding = Draft::confirmed(Cause::Addressing, Severity::Warning, Part::Node, claim)
                .fact(Fact::remark("rails", abridged(apart, 8, ", ")))
                .remedy(Remedy::user(
                    Action::set_one("NCCL_CROSS_NIC", 0),
                    "each connection then stays on one rail",
                ));
            findings.push(NodesDraft::together(finding, self.nodes(&rail.members())));
        }
    }
}

fn only_loses_large(group: &PortGroup) -> bool {
    let mut deciding = group.failures_with_main.iter().chain(
        group
            .other_failures
            .iter()
            .filter(|_| group.failures_with_main.is_empty()),
    );
    deciding.all(|it| matches!(it.outcome, Outcome::LargeLost(_)))
}
