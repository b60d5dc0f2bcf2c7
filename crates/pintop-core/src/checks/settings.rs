//! Variables that do not do what whoever set them meant, although a job can still run.

use super::id::Check;
use crate::{
    evidence::Evidence,
    fabric::{all_ports, use_working_ports},
    finding::{Claim, Draft, Part, Severity},
    remedy::{Action, Remedy},
    selection::{self, DEVICES, Reliance, Selection},
    stacks::ucx,
    version::Version,
};

pub fn findings(ucx: Option<Version>, evidence: &Evidence) -> Vec<Draft<Check>> {
    let warning = |claim| Check::Settings.finds(Severity::Warning, Part::Node, claim);
    let mut findings = Vec::new();
    if let Some(version) = ucx {
        for (name, remedy) in ucx::ignored_settings(version, &evidence.process.settings) {
            let claim = Claim::new("UCX {} on {host} ignores {}")
                .with(version.to_string())
                .with(name);
            findings.push(warning(claim).remedy(remedy));
        }
    }
    for list in selection::in_force(DEVICES, evidence) {
        if let Some(unknown) = unknown_entries(list, evidence) {
            let claim = Claim::new("{} names {}, which {host} does not have")
                .with(list.variable.name)
                .with(unknown);
            let mut finding = warning(claim).fact(list.fact());
            finding.remedies.extend(use_working_ports(evidence));
            findings.push(finding);
        }
    }
    for setting in turning_rdma_off(evidence) {
        let claim = Claim::new("{} turns RDMA off on {host}").with(setting.variable.name);
        let undo = Remedy::user(Action::unset(&setting.to_unset()), "unless TCP was meant");
        findings.push(warning(claim).fact(setting.fact()).remedy(undo));
    }
    findings
}

/// Lists of transports without RDMA, and lists of devices with only IP interfaces.
fn turning_rdma_off(evidence: &Evidence) -> impl Iterator<Item = Selection<'_>> {
    let transports = selection::stated_reliance(evidence).filter_map(|it| match it {
        Reliance::Off(setting) => Some(setting),
        _ => None,
    });
    let has_only_interfaces = |list: &Selection| {
        let mut interfaces = (evidence.fabric.iter()).flat_map(|it| it.interfaces.iter().flatten());
        !all_ports(evidence).any(|it| list.admits(&it.device.name, Some(it.port.number)))
            && interfaces.any(|it| list.names(&it.name))
    };
    let devices = selection::in_force(DEVICES, evidence).into_iter();
    transports.chain(devices.filter(has_only_interfaces))
}

/// The entries that match nothing, in a list where others do. The `no-device` rule has the rest.
fn unknown_entries(list: Selection, evidence: &Evidence) -> Option<String> {
    if list.excludes() || list.value.contains('*') {
        return None;
    }
    let interfaces = evidence.fabric.as_ref()?.interfaces.as_deref();
    let exactly = if list.value.starts_with('=') { "=" } else { "" };
    let is_known = |entry: &&str| {
        let value = &format!("{exactly}{entry}");
        let alone = Selection { value, ..list };
        all_ports(evidence).any(|it| alone.admits(&it.device.name, Some(it.port.number)))
            || !entry.contains(':')
                && interfaces.is_none_or(|all| all.iter().any(|it| it.name == *entry))
    };
    let entries = list
        .value
        .trim_start_matches('=')
        .split(',')
        .filter(|entry| !entry.is_empty());
    let (known, unknown): (Vec<&str>, Vec<&str>) = entries.partition(is_known);
    (!known.is_empty() && !unknown.is_empty()).then(|| unknown.join(", "))
}
