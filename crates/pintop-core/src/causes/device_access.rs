//! A device that the kernel has, and that this process cannot see or open.

use crate::{
    evidence::{Access, CallKind, Device, Errno, Evidence, Source},
    fabric::{self, chosen_devices},
    finding::{Claim, Part},
    platform::Container,
    remedy::{Action, Remedy},
    rules::{
        Case, CheckedNode, FleetRule, LogRule, NodeCase, Prior, Rule, Scope, Support, Verdict,
        blame, check_it, fleet, places, unless_a_device_worked,
    },
    text::shell_word,
};

const MANUAL: &str = "\
A program reaches a device through its file in `/dev/infiniband`. A container has that file only if it is \
given it, and a file that is merely mounted there (a Kubernetes `hostPath`) is refused by the device cgroup. \
libibverbs and UCX leave such a device out without a word, so the job reports no device, or runs over TCP.

Give the container the device, or have the file's mode corrected.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "the job cannot open {subject}",
        "the job may not be allowed to open {subject}",
    )),
    scope: Scope::Process,
    manual: MANUAL,
    subject: Part::device,
    test,
    remedies,
    decide: |evidence| check_it(evidence, "whether ranks can open each device"),
    log: LogRule {
        meaning: unless_a_device_worked,
        ..LogRule::PLAIN
    },
    fleet: FleetRule {
        node: on_a_node,
        problem_id: |_| Some("access"),
        ..FleetRule::WHOLE_NODE
    },
    ..Rule::FAULT
};

fn test(evidence: &Evidence) -> Verdict {
    if evidence.fabric.is_some() {
        return blame(fault(evidence), evidence).or_else(|| some_refused(evidence));
    }
    let failure = fabric::fatal(evidence, &[CallKind::Context, CallKind::DeviceList]);
    let case = match failure.map(|failure| (failure.makes, failure.errno)) {
        Some((CallKind::Context, Some(Errno::EACCES | Errno::EPERM))) => Case::likely(Support::For),
        // The device was listed, so the kernel has it. libibverbs tries a second path, whose ENOENT
        // replaces the first errno.
        Some((CallKind::Context, Some(Errno::ENOENT))) => Case::likely(Support::Neutral),
        Some((CallKind::Context, Some(Errno::ENODEV) | None)) => Case::possible(Support::Neutral),
        Some((CallKind::DeviceList, _)) => Case::possible(Support::Neutral),
        _ => return Verdict::Unknown,
    };
    case.fails()
}

fn obstacle(device: &Device) -> Option<String> {
    Some(match device.access.as_ref()? {
        Access::NoUverbs => "the kernel module ib_uverbs is not loaded".into(),
        Access::FileMissing { file } => {
            format!("the kernel has the device, but {file} is not there")
        }
        Access::FileRefused { file, errno } => format!("{file}: {errno}"),
        Access::Usable | Access::NoProvider => return None,
    })
}

fn case_for(device: &Device) -> Option<Case> {
    let case = Case::confirmed().about(Part::Device(Some(device.name.clone())));
    Some(case.note("why", obstacle(device)?))
}

pub(super) fn fault(evidence: &Evidence) -> Option<Case> {
    let devices = chosen_devices(evidence);
    let is_total = !devices.iter().copied().any(fabric::can_open);
    devices.into_iter().find_map(case_for).filter(|_| is_total)
}

/// A container is often given only some of the devices, so a missing file is no fault then.
fn some_refused(evidence: &Evidence) -> Verdict {
    let is_refused = |device: &&Device| matches!(device.access, Some(Access::FileRefused { .. }));
    let refused = chosen_devices(evidence).into_iter().find(is_refused);
    match refused.and_then(case_for) {
        Some(case) if evidence.source == Source::Check => case.warns(),
        _ => Verdict::Unknown,
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let platform = evidence.process.platform;
    let device = chosen_devices(evidence)
        .into_iter()
        .find(|device| obstacle(device).is_some());
    let cost = "mounting /dev/infiniband is not enough";
    let grant = || {
        places::in_containers(platform, cost, |container| Action::GrantDevices {
            container,
        })
    };
    let open_up = |file: &str| {
        Remedy::admin(
            Action::run(format!("chmod a+rw {file}")),
            "at once; rdma-core's udev rules keep it so",
        )
    };
    let mut remedies = match device.and_then(|device| device.access.as_ref()) {
        Some(Access::NoUverbs) => vec![Remedy::admin(
            Action::LoadModule {
                module: "ib_uverbs",
            },
            "at once; keep it in /etc/modules-load.d/",
        )],
        Some(Access::FileRefused {
            file,
            errno: Errno::EACCES,
        }) => vec![open_up(&shell_word(file))],
        Some(_) if platform.container == Some(Container::Apptainer) => {
            vec![Remedy::user(
                Action::GrantDevices {
                    container: Container::Apptainer,
                },
                "--contain hides the host's devices",
            )]
        }
        Some(_) if platform.isolating_container().is_some() => grant(),
        Some(Access::FileRefused { .. }) => {
            let allow = Remedy::admin(
                Action::task(
                    "allow-devices-in-cgroup",
                    "allow the RDMA devices in the job's device cgroup",
                ),
                "Slurm: ConstrainDevices and gres.conf",
            );
            [grant(), vec![allow]].concat()
        }
        Some(_) => [
            grant(),
            vec![Remedy::admin(
                Action::run("udevadm trigger -s infiniband_verbs"),
                "makes the files anew",
            )],
        ]
        .concat(),
        None => [
            grant(),
            vec![open_up("/dev/infiniband/uverbs* /dev/infiniband/rdma_cm")],
        ]
        .concat(),
    };
    remedies.extend(fabric::use_working_ports(evidence));
    remedies
}

/// A container is often given only some of the devices, but a host should be able to use them all.
fn on_a_node<'a>(node: &CheckedNode<'a>) -> Vec<NodeCase<'a>> {
    fleet::whole_node_or_one_device(node, |device| {
        let is_missing = matches!(
            device.access,
            Some(Access::NoUverbs | Access::FileMissing { .. })
        );
        is_missing && !node.is_in_a_container()
    })
}
