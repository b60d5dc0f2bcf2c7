//! libibverbs, and its provider library for the device's driver.

use super::{
    fabric::{self, chosen_devices},
    rule::{Case, Fit, Held, Rule, Scope, Verdict, check_it},
};
use crate::{
    evidence::{Access, CallKind, Evidence},
    finding::{Claim, Part, Remedy, Takes},
    platform::Container,
};

pub static RULE: Rule = Rule {
    resource: "",
    claim: Some(Claim::hedged(
        "libibverbs or its provider is missing on {host}, or does not match the driver",
        "libibverbs or its provider may be missing on {host}, or not match the driver",
    )),
    scope: Scope::Process,
    held: Held::Nothing,
    manual: "\
A program needs libibverbs, and a provider library for its adapter's driver, such as libmlx5. Container images \
often lack them, or bring a version that does not match the host's kernel driver or another copy on the library \
path. libibverbs then lists no device, and NCCL and UCX go on over TCP.

Install both, from one source.",
    subject: |_| Part::Node,
    usage: |_| None,
    test,
    remedies,
    decide: |evidence| check_it(evidence, "whether libibverbs finds each device"),
};

fn test(evidence: &Evidence) -> Verdict {
    match (
        &evidence.fabric,
        fabric::fatal(evidence, &[CallKind::DeviceList]),
    ) {
        (None, Some(_)) => Case::possible(Fit::Usual).fails(),
        _ => fabric::blame(fault(evidence), evidence),
    }
}

pub(super) fn fault(evidence: &Evidence) -> Option<Case> {
    let devices = chosen_devices(evidence);
    let first = devices.first()?;
    if evidence.fabric.as_ref()?.has_libibverbs == Some(false) {
        let claim = Claim::new("{subject} has {}, but no libibverbs to use it with");
        return Some(fabric::measured().claim(claim.with(first.name.as_str())));
    }
    let lacking = devices
        .iter()
        .find(|device| device.access == Some(Access::NoProvider))?;
    let case = fabric::measured()
        .about(Part::Device(Some(lacking.name.clone())))
        .claim(Claim::new(
            "libibverbs has no provider library for {subject}",
        ))
        .note_if("driver", lacking.driver().map(|driver| driver.name.into()));
    (!devices.iter().copied().any(fabric::can_open)).then_some(case)
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let install = "apt install libibverbs1 ibverbs-providers";
    let cost = |place: &str| {
        format!("{place}; libibverbs on Red Hat; with a vendor's driver, the vendor's build")
    };
    let in_image = |place| Remedy::user(install, cost(place)).takes(Takes::Rebuild);
    let on_host = Remedy::admin(install, cost("on each node"));
    let one_copy = Remedy::user(
        "take any second libibverbs out of LD_LIBRARY_PATH",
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
