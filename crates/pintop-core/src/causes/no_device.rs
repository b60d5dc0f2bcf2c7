//! No RDMA device, or not the one that the job names.

use std::collections::BTreeSet;

use crate::{
    cause::Cause,
    evidence::{CallKind, Evidence, Sign, Strength},
    fabric::{self, all_devices, all_ports},
    finding::{Claim, Fact, Part},
    log::{Log, Printed},
    remedy::{Action, Remedy, Takes},
    rules::{
        Case, CheckedNode, FleetRule, LogRule, NodeCase, Prior, Rule, Scope, Support, Verdict,
        blame, check_it, fleet, places,
    },
    selection::{self, DEVICES, Selection},
    stacks::message,
    text::{abridged, host_list},
};

const MANUAL: &str = "\
The kernel lists no RDMA device, or none with the name in `UCX_NET_DEVICES`, `NCCL_IB_HCA` or a similar \
variable. Names can differ between the nodes of one job. Libraries print the same words when a device exists \
but cannot be opened, has no provider or has no active port, so a log alone seldom tells these apart.

Name a device that the node has, or run on nodes that have one.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "{subject} has no RDMA device, or not the one that the job names",
        "{subject} may have no RDMA device, or not the one that the job names",
    )),
    scope: Scope::Node,
    manual: MANUAL,
    subject: |_| Part::Node,
    test,
    remedies,
    decide: |evidence| check_it(evidence, "the devices that ranks can use"),
    log: LogRule {
        gather,
        ..LogRule::PLAIN
    },
    fleet: FleetRule {
        node: on_a_node,
        problem_id,
        ..FleetRule::WHOLE_NODE
    },
    ..Rule::FAULT
};

const MOST_NAMES: usize = 8;

fn test(evidence: &Evidence) -> Verdict {
    match (
        &evidence.fabric,
        fabric::fatal(evidence, &[CallKind::DeviceList]),
    ) {
        (None, Some(_)) => Case::possible(Support::Neutral).fails(),
        _ => blame(fault(evidence), evidence),
    }
}

pub(super) fn fault(evidence: &Evidence) -> Option<Case> {
    let fabric = evidence.fabric.as_ref()?;
    if fabric.devices.is_empty() {
        let adapters = &fabric.adapters_without_device;
        let case = match adapters.is_empty() {
            true => Case::confirmed().claim(Claim::new("{subject} has no RDMA device")),
            false => Case::confirmed()
                .claim(Claim::new(
                    "{subject} has an adapter, but no RDMA device for it",
                ))
                .note(
                    "adapters",
                    abridged(adapters.iter().cloned(), MOST_NAMES, ", "),
                ),
        };
        // Slingshot needs no RDMA device.
        return fabric.slingshot.is_empty().then_some(case);
    }
    let list = unmatched_list(evidence)?;
    let names = all_ports(evidence).map(|it| format!("{}:{}", it.device.name, it.port.number));
    let claim = Claim::new("{} names no device that {subject} has").with(list.variable.name);
    let case = Case::confirmed().claim(claim).fact(list.fact());
    Some(case.note("it has", abridged(names, MOST_NAMES, ", ")))
}

/// A list of devices that leaves the job none. UCX's may also name IP interfaces, for TCP.
fn unmatched_list(evidence: &Evidence) -> Option<Selection<'_>> {
    let interfaces = evidence.fabric.as_ref()?.interfaces.as_deref();
    let mut lists = selection::in_force(DEVICES, evidence).into_iter();
    lists.find(|list| {
        let has_port =
            all_ports(evidence).any(|it| list.admits(&it.device.name, Some(it.port.number)));
        let has_interface = list.variable.name == "UCX_NET_DEVICES"
            && match interfaces {
                Some(interfaces) => interfaces.iter().any(|it| list.admits(&it.name, None)),
                None => !list.value.contains(':'),
            };
        !has_port && !has_interface
    })
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    if !all_devices(evidence).is_empty() {
        return fabric::use_working_ports(evidence).into_iter().collect();
    }
    let is_unread = evidence.fabric.is_none();
    let has_adapter = (evidence.fabric.iter()).any(|it| !it.adapters_without_device.is_empty());
    let mut remedies = Vec::new();
    if let Some(variable) = selection::to_set(DEVICES, evidence).filter(|_| is_unread) {
        let action = Action::task(
            "name-a-device",
            "set {variable} to a device that `ibv_devinfo -l` lists, or unset it",
        )
        .with("variable", variable.name);
        remedies.push(Remedy::user(action, "on every node of the job"));
    }
    if is_unread || has_adapter {
        let cost = "a container sees only the devices that it is given";
        remedies.extend(places::in_containers(
            evidence.process.platform,
            cost,
            |container| Action::GrantDevices { container },
        ));
        let load = Remedy::admin(
            Action::task(
                "load-rdma-driver",
                "load the adapter's RDMA driver, such as mlx5_ib",
            ),
            "dmesg says why it did not start",
        );
        remedies.push(load.takes(Takes::DriverReload));
    }
    if !has_adapter {
        remedies.push(Remedy::user(
            Action::task("use-rdma-nodes", "run on nodes that have an RDMA adapter"),
            "`ibv_devinfo -l` lists them",
        ));
    }
    remedies
}

/// UCX lists the ports that it has when it lacks the one that the job names.
fn offered_by_ucx(log: &Log) -> Option<Remedy> {
    let mut lists = log.stating(message::Fact::UsablePorts);
    // Nodes that differ need different settings.
    let list = lists.next().filter(|_| lists.next().is_none())?;
    let entries = list.first.value.split(", ");
    let ports = entries.filter_map(|it| it.strip_prefix('\'')?.strip_suffix("'(ib)"));
    let ports = ports.collect::<Vec<_>>().join(",");
    let cost = "the ports that UCX found; other nodes may name theirs differently";
    (!ports.is_empty()).then(|| Remedy::user(Action::set_one("UCX_NET_DEVICES", ports), cost))
}

/// NCCL's ranks must all use one network, and each node chooses for itself.
fn on_some_nodes(log: &Log) -> Option<Sign> {
    let with_rdma: BTreeSet<&str> = (log.stating(message::Fact::UsesRdma))
        .flat_map(Printed::hosts)
        .collect();
    let over_tcp = |it: &&Printed| {
        it.meaning()
            .is_some_and(|it| it.cause == Cause::TcpFallback)
    };
    let is_odd = |host: &&str| !with_rdma.is_empty() && !with_rdma.contains(host);
    let printed =
        (log.messages.iter().filter(over_tcp)).find(|it| it.hosts().any(|it| is_odd(&it)))?;
    let without: BTreeSet<&str> = printed.hosts().filter(is_odd).collect();
    Some(Sign {
        cause: Cause::NoDevice,
        strength: Strength::Hints,
        meaning: format!(
            "RDMA is used on {} and TCP on {}, and the two cannot talk",
            host_list(with_rdma, 3),
            host_list(without, 3)
        ),
        quote: Some(log.quote(printed).to_string()),
        advisory: false,
    })
}

fn gather(log: &Log, evidence: &mut Evidence) {
    evidence.signs.extend(on_some_nodes(log));
    let offered = offered_by_ucx(log).map(|remedy| (Cause::NoDevice, remedy));
    evidence.modelled.remedies.extend(offered);
}

/// A machine without RDMA is at fault only if it has an adapter, or if the other nodes have RDMA.
fn on_a_node<'a>(node: &CheckedNode<'a>) -> Vec<NodeCase<'a>> {
    if !node.adapters.is_empty() || node.snapshot.stalled.is_some() {
        return fleet::whole_node(node);
    }
    let case = node.tested(node.whole);
    let has_adapter = !node.snapshot.cards_without_driver.is_empty();
    let unlike = "{host} has no RDMA device, unlike the nodes that it is compared with";
    vec![match (node.needs_device, has_adapter) {
        (false, false) => return Vec::new(),
        (false, true) => case.map(Verdict::only_warns),
        (true, false) => case.map(|verdict| verdict.map(|it| it.claim(Claim::new(unlike)))),
        (true, true) => case,
    }]
}

fn problem_id(facts: &[Fact]) -> Option<&'static str> {
    match facts.iter().any(|it| matches!(it, Fact::Setting(..))) {
        true => Some("settings"),
        false => Some(Cause::NoDevice.id()),
    }
}
