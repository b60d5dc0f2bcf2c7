//! No RDMA device, or not the one that the job names.

use super::{
    fabric::{self, all_devices, all_ports},
    places,
    rule::{Case, Fit, Held, Rule, Scope, Verdict, check_it},
    selection::{self, DEVICES, Setting},
};
use crate::{
    evidence::{CallKind, Evidence},
    finding::{Action, Claim, Part, Remedy, Takes},
    text::abridged,
};

pub static RULE: Rule = Rule {
    resource: "",
    claim: Some(Claim::hedged(
        "{subject} has no RDMA device, or not the one that the job names",
        "{subject} may have no RDMA device, or not the one that the job names",
    )),
    scope: Scope::Node,
    held: Held::Nothing,
    manual: "\
The kernel lists no RDMA device, or none with the name in `UCX_NET_DEVICES`, `NCCL_IB_HCA` or a similar \
variable. Names can differ between the nodes of one job. Libraries print the same words when a device exists \
but cannot be opened, has no provider or has no active port, so a log alone seldom tells these apart.

Name a device that the node has, or run on nodes that have one.",
    subject: |_| Part::Node,
    usage: |_| None,
    test,
    remedies,
    decide: |evidence| check_it(evidence, "the devices that ranks can use"),
};

const MOST_NAMES: usize = 8;

fn test(evidence: &Evidence) -> Verdict {
    match (
        &evidence.fabric,
        fabric::fatal(evidence, &[CallKind::DeviceList]),
    ) {
        (None, Some(_)) => Case::possible(Fit::Leading).fails(),
        _ => fabric::blame(fault(evidence), evidence),
    }
}

pub(super) fn fault(evidence: &Evidence) -> Option<Case> {
    let fabric = evidence.fabric.as_ref()?;
    if fabric.devices.is_empty() {
        let adapters = &fabric.adapters_without_device;
        let case = match adapters.is_empty() {
            true => fabric::measured().claim(Claim::new("{subject} has no RDMA device")),
            false => fabric::measured()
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
    let case = fabric::measured().claim(claim).fact(list.fact());
    Some(case.note("it has", abridged(names, MOST_NAMES, ", ")))
}

/// A list of devices that leaves the job none. UCX's may also name IP interfaces, for TCP.
fn unmatched_list(evidence: &Evidence) -> Option<Setting<'_>> {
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
        let action = format!(
            "set {} to a device that `ibv_devinfo -l` lists, or unset it",
            variable.name
        );
        remedies.push(Remedy::user(action, "on every node of the job"));
    }
    if is_unread || has_adapter {
        let cost = "a container sees only the devices that it is given";
        remedies.extend(places::in_containers(
            evidence.process.platform,
            cost,
            Action::GrantDevices,
        ));
        let load = Remedy::admin(
            "load the adapter's RDMA driver, such as mlx5_ib",
            "dmesg says why it did not start",
        );
        remedies.push(load.takes(Takes::DriverReload));
    }
    if !has_adapter {
        remedies.push(Remedy::user(
            "run on nodes that have an RDMA adapter",
            "`ibv_devinfo -l` lists them",
        ));
    }
    remedies
}
