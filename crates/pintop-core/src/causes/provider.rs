//! libibverbs, and its provider library for the device's driver.

use crate::{
    evidence::{Access, CallKind, Evidence},
    fabric::{self, chosen_devices},
    finding::{Claim, Part},
    platform::Container,
    remedy::{Action, Remedy, Takes},
    rules::{
        Case, CheckedNode, FleetRule, LogRule, NodeCase, Prior, Rule, Scope, Support, Verdict,
        blame, check_it, fleet, unless_a_device_worked,
    },
};

const MANUAL: &str = "\
A program needs libibverbs, and a provider library for its adapter's driver, such as libmlx5. Container images \
often lack them, or bring a version that does not match the host's kernel driver or another copy on the library \
path. libibverbs then lists no device, and NCCL and UCX go on over TCP.

Install both, from one source.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    claim: Some(Claim::hedged(
        "libibverbs or its provider is missing on {host}, or does not match the driver",
        "libibverbs or its provider may be missing on {host}, or not match the driver",
    )),
    scope: Scope::Process,
    manual: MANUAL,
    subject: |_| Part::Node,
    test,
    remedies,
    decide: |evidence| check_it(evidence, "whether libibverbs finds each device"),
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
    match (
        &evidence.fabric,
        fabric::fatal(evidence, &[CallKind::DeviceList]),
    ) {
        (None, Some(_)) => Case::possible(Support::Neutral).fails(),
        _ => blame(fault(evidence), evidence),
    }
}

pub(super) fn fault(evidence: &Evidence) -> Option<Case> {
    let devices = chosen_devices(evidence);
    let first = devices.first()?;
    if evidence.fabric.as_ref()?.has_libibverbs == Some(false) {
        let claim = Claim::new("{subject} has {}, but no libibverbs to use it with");
        return Some(Case::confirmed().claim(claim.with(first.name.as_str())));
    }
    let lacking = devices
        .iter()
        .find(|device| device.access == Some(Access::NoProvider))?;
    let case = Case::confirmed()
        .about(Part::Device(Some(lacking.name.clone())))
        .claim(Claim::new(
            "libibverbs has no provider library for {subject}",
        ))
        .note_if("driver", lacking.driver().map(|driver| driver.name.into()));
    (!devices.iter().copied().any(fabric::can_open)).then_some(case)
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let install = || Action::run("apt install libibverbs1 ibverbs-providers");
    let cost = |place: &str| {
        format!("{place}; libibverbs on Red Hat; with a vendor's driver, the vendor's build")
    };
    let in_image = |place| Remedy::user(install(), cost(place)).takes(Takes::Rebuild);
    let on_host = Remedy::admin(install(), cost("on each node"));
    let one_copy = Remedy::user(
        Action::task(
            "use-one-libibverbs",
            "take any second libibverbs out of LD_LIBRARY_PATH",
        ),
        "if a conda environment or a module brings its own",
    );
    let platform = evidence.process.platform;
    match platform.container {
        Some(kind) if kind != Container::None => vec![in_image("in the image")],
        None if platform.may_be_in_a_container() => vec![
            in_image("in the image, if it runs in a container"),
            one_copy,
            on_host,
        ],
        _ => vec![one_copy, on_host],
    }
}

fn on_a_node<'a>(node: &CheckedNode<'a>) -> Vec<NodeCase<'a>> {
    let cases = fleet::whole_node_or_one_device(node, |it| it.access == Some(Access::NoProvider));
    let mut fabric = node.whole.fabric.iter();
    // On a host, jobs may bring the library with them.
    match fabric.any(|it| it.has_libibverbs == Some(false)) && !node.is_in_a_container() {
        true => cases
            .into_iter()
            .map(|it| it.map(Verdict::only_warns))
            .collect(),
        false => cases,
    }
}
