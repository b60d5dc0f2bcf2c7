//! Which devices and ports a job would use, and which of them it did.

use crate::{
    evidence::{Access, CallKind, Device, Evidence, Failure, Port, Traffic},
    finding::{Action, Fact, Part, Remedy},
    selection::{self, DEVICES},
    stack_id::StackId,
};

#[derive(Clone, Copy)]
pub struct DevicePort<'a> {
    pub device: &'a Device,
    pub port: &'a Port,
}

impl DevicePort<'_> {
    pub fn part(self) -> Part {
        Part::Port(self.device.name.clone(), self.port.number)
    }

    pub fn state(self) -> Fact {
        Fact::Port(self.device.name.clone(), self.port.clone())
    }

    pub fn gids(self) -> Fact {
        Fact::Gids(self.device.name.clone(), self.port.clone())
    }

    pub fn is(self, device: &str, port: u32) -> bool {
        self.device.name == device && self.port.number == port
    }
}

pub fn can_open(device: &Device) -> bool {
    device
        .access
        .as_ref()
        .is_none_or(|access| *access == Access::Usable)
}

pub fn all_devices(evidence: &Evidence) -> &[Device] {
    evidence
        .fabric
        .as_ref()
        .map_or(&[], |fabric| &fabric.devices)
}

pub fn all_ports(evidence: &Evidence) -> impl Iterator<Item = DevicePort<'_>> {
    let devices = all_devices(evidence).iter();
    devices.flat_map(|device| {
        device
            .ports
            .iter()
            .map(move |port| DevicePort { device, port })
    })
}

/// Whether the job would use that device, or that port of it. A library opens every device to try
/// it, so its variables decide; a program that calls verbs itself opens those that it wants.
fn is_chosen(device: &str, port: Option<u32>, evidence: &Evidence) -> bool {
    let (process, lists) = (&evidence.process, selection::in_force(DEVICES, evidence));
    let opened = process.traffic.as_ref().map_or(&[][..], |it| &it.opened);
    if process.stacks.is_empty() && !opened.is_empty() {
        return opened.iter().any(|name| name == device);
    }
    lists.is_empty() || lists.iter().any(|list| list.admits(device, port))
}

pub fn chosen_devices(evidence: &Evidence) -> Vec<&Device> {
    let devices = all_devices(evidence).iter();
    devices
        .filter(|device| is_chosen(&device.name, None, evidence))
        .collect()
}

/// Those of devices that the process can open.
pub fn chosen_ports(evidence: &Evidence) -> Vec<DevicePort<'_>> {
    all_ports(evidence)
        .filter(|it| {
            can_open(it.device) && is_chosen(&it.device.name, Some(it.port.number), evidence)
        })
        .collect()
}

/// The ports through which the process reached its peers.
pub fn used_ports(evidence: &Evidence) -> Vec<DevicePort<'_>> {
    let uses = evidence
        .process
        .traffic
        .as_ref()
        .map_or(&[][..], |it| &it.connected);
    let is_used = |it: &DevicePort| uses.iter().any(|used| it.is(&used.device, used.port));
    all_ports(evidence).filter(is_used).collect()
}

/// The port of the failed connection or transfer, if the node was read.
pub fn failed_port(evidence: &Evidence) -> Option<DevicePort<'_>> {
    let failure = fatal(evidence, &[CallKind::Connection, CallKind::Transfer])?;
    let number = failure.request.path.as_ref().and_then(|path| path.port);
    let name = evidence.device_name()?;
    all_ports(evidence).find(|it| it.is(name, number.unwrap_or(1)))
}

/// The failure, if it is of one of these kinds and the process is not known to have survived it.
pub fn fatal<'a>(evidence: &'a Evidence, kinds: &[CallKind]) -> Option<&'a Failure> {
    (evidence.failure.as_ref())
        .filter(|failure| !failure.survived && kinds.contains(&failure.makes))
}

/// The status of the failed transfer.
pub fn completion_status(evidence: &Evidence) -> Option<u32> {
    Some(evidence.failure.as_ref()?.completion?.status)
}

/// PSM and Slingshot move data with no verbs call to see.
pub fn may_avoid_verbs(evidence: &Evidence) -> bool {
    let devices = all_devices(evidence).iter().chain(&evidence.device);
    let mut natives = devices.filter_map(|device| device.driver()?.native);
    (evidence.process.stacks.iter()).any(|stack| stack.id == StackId::Psm)
        || (evidence.fabric.iter()).any(|fabric| !fabric.slingshot.is_empty())
        || natives.any(|native| native.avoids_verbs)
}

pub fn reached_a_peer(evidence: &Evidence) -> bool {
    (evidence.process.traffic.as_ref()).is_some_and(Traffic::reached_a_peer)
}

/// Whether some port has worked for it, if only to address the process itself.
pub fn has_connected(evidence: &Evidence) -> bool {
    (evidence.process.traffic.as_ref()).is_some_and(|traffic| !traffic.connected.is_empty())
}

/// Names ports that work, in the variable of the job's library; `None` if there is none.
pub fn use_working_ports(evidence: &Evidence) -> Option<Remedy> {
    let working: Vec<DevicePort> = all_ports(evidence)
        .filter(|it| can_open(it.device) && it.port.is_active())
        .collect();
    let first = working.first()?;
    // A library cannot mix InfiniBand and RoCE ports.
    let alike = working
        .iter()
        .filter(|it| it.port.link_layer == first.port.link_layer);
    let names: Vec<String> = alike
        .map(|it| format!("{}:{}", it.device.name, it.port.number))
        .collect();
    let cost = "the ports that work on this node; other nodes may name theirs differently";
    let is_every_port = names.len() == all_ports(evidence).count();
    Some(match selection::to_set(DEVICES, evidence) {
        // That also suits the nodes that name theirs differently.
        Some(variable)
            if is_every_port && evidence.process.settings.contains_key(variable.name) =>
        {
            Remedy::user(
                Action::unset(&[variable.name]),
                "every port of this node works",
            )
        }
        Some(variable) if variable.name == "FI_VERBS_DEVICE_NAME" => {
            Remedy::user(Action::set_one(variable.name, &first.device.name), cost)
        }
        Some(variable) => Remedy::user(
            Action::export(vec![selection::only_ports(variable.name, &names)]),
            cost,
        ),
        None => Remedy::user(
            Action::task("use-ports", "tell the program to use {ports}")
                .with("ports", names.join(" or ")),
            cost,
        ),
    })
}
