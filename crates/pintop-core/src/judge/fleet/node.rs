//! Judges one node by itself. No finding here names its host, so that nodes can share it.

use super::{adapter_tests, check::Check, settings};
use crate::{
    cause::Cause,
    evidence::{Access, Adapter, Evidence, Fabric, Port, Snapshot},
    finding::{Claim, Fact, Finding, Part, Remedy, Severity},
    judge::question::Question,
    rules::fabric::chosen_devices,
};

/// `needs_device` says that the nodes which it is compared with have an RDMA device.
pub fn findings(snapshot: &Snapshot, needs_device: bool) -> Vec<Finding<Check>> {
    let whole = anonymous(snapshot.node_evidence(), snapshot);
    let mut causes = match (&snapshot.stalled, snapshot.adapters.is_empty()) {
        (Some(_), _) => Vec::new(),
        (None, true) => without_devices(&whole, needs_device),
        (None, false) => of_the_fabric(&whole),
    };
    causes.extend(of_the_limits(snapshot));
    let mut findings: Vec<_> = causes
        .into_iter()
        .map(|it| it.map_cause(Check::Cause))
        .collect();
    findings.extend(snapshot.stalled.as_deref().map(stalled));
    findings.extend(snapshot.adapters.iter().flat_map(adapter_tests::findings));
    if !snapshot.adapters.is_empty() && snapshot.stalled.is_none() {
        findings.extend(settings::findings(snapshot.ucx, &whole));
    }
    findings
}

fn anonymous(mut evidence: Evidence, snapshot: &Snapshot) -> Evidence {
    evidence.node.host = None;
    if !snapshot.by_pid {
        // pintop only stands in for a rank.
        (evidence.process.pid, evidence.process.rank) = (None, None);
    }
    evidence
}

fn stalled(step: &str) -> Finding<Check> {
    Check::Stalled
        .finds(
            Severity::Error,
            Part::Node,
            Claim::new("{host} hung in {}").with(step),
        )
        .fact(Fact::remark("note", "nothing after that step was checked"))
        .remedy(Remedy::admin(
            "dmesg | tail -50",
            "a hung adapter or file system is logged there",
        ))
}

/// A machine without RDMA is not at fault, and no limit means anything there.
fn without_devices(evidence: &Evidence, needs_device: bool) -> Vec<Finding> {
    let has_adapter = evidence
        .fabric
        .iter()
        .any(|it| !it.adapters_without_device.is_empty());
    let mut findings = evidence.answer().findings;
    findings.retain(|it| it.cause == Cause::NoDevice && (needs_device || has_adapter));
    for finding in &mut findings {
        match (needs_device, has_adapter) {
            (false, _) => finding.severity = Severity::Warning,
            (true, false) => {
                finding.claim = Claim::new(
                    "{host} has no RDMA device, unlike the nodes that it is compared with",
                )
            }
            (true, true) => {}
        }
    }
    findings
}

fn is_of_the_fabric(cause: Cause) -> bool {
    use Cause::{Addressing, Bootstrap, DeviceAccess, LinkDown, NoDevice, PciIsolation, Provider};
    matches!(
        cause,
        NoDevice | DeviceAccess | Provider | LinkDown | Addressing | PciIsolation | Bootstrap
    )
}

fn of_the_fabric(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = evidence.answer().findings;
    findings.retain(|it| is_of_the_fabric(it.cause));
    let is_in_a_container = evidence
        .process
        .platform
        .container
        .is_some_and(|it| it != crate::platform::Container::None);
    let lacks_libibverbs = evidence
        .fabric
        .iter()
        .any(|it| it.has_libibverbs == Some(false));
    for finding in findings.iter_mut().filter(|it| it.cause == Cause::Provider) {
        // On a host, jobs may bring the library with them.
        if lacks_libibverbs && !is_in_a_container {
            finding.severity = Severity::Warning;
        }
    }
    // The rules speak up when a job is left with no device at all. A container is often given only
    // some, but on a host each one that cannot be used is worth a warning.
    for device in chosen_devices(evidence) {
        let cause = match device.access {
            Some(Access::NoProvider) => Cause::Provider,
            Some(Access::NoUverbs | Access::FileMissing { .. }) if !is_in_a_container => {
                Cause::DeviceAccess
            }
            _ => continue,
        };
        if findings.iter().all(|it| it.cause != cause) {
            let fabric = Some(Fabric {
                devices: vec![device.clone()],
                ..Fabric::default()
            });
            let alone = Evidence {
                fabric,
                ..evidence.clone()
            }
            .answer()
            .findings;
            let finding = alone.into_iter().find(|it| it.cause == cause);
            findings.extend(finding.map(|it| Finding {
                severity: Severity::Warning,
                ..it
            }));
        }
    }
    findings
}

fn of_the_limits(snapshot: &Snapshot) -> Vec<Finding> {
    let (mut findings, mut is_any_suited): (Vec<Finding>, _) = (Vec::new(), false);
    for adapter in &snapshot.adapters {
        let evidence = anonymous(snapshot.adapter_evidence(adapter), snapshot);
        let mut judged = evidence.answer().findings;
        judged.retain(|it| !is_of_the_fabric(it.cause));
        is_any_suited |= judged.iter().all(|it| it.cause != Cause::WrongTransport)
            && adapter.device.ports.iter().any(Port::is_active);
        judged.retain(|new| !findings.iter().any(|known| known.says_the_same_as(new)));
        findings.extend(judged);
        // The tests ran under pintop's limits, which say nothing of another process's.
        if !snapshot.by_pid {
            add_refusals(&mut findings, adapter, &evidence);
        }
    }
    // A job needs only one adapter that has its transport.
    findings.retain(|it| it.cause != Cause::WrongTransport || !is_any_suited);
    if !snapshot.by_pid && !snapshot.process.is_of_a_launcher() {
        let caveat = "for ranks that are started as this check was; another launcher may give them another limit";
        for finding in findings.iter_mut().filter(|it| it.cause == Cause::Memlock) {
            finding.facts.push(Fact::remark("holds", caveat));
        }
    }
    findings
}

/// A limit that refused one of the tests' calls replaces a warning about that limit.
fn add_refusals(findings: &mut Vec<Finding>, adapter: &Adapter, evidence: &Evidence) {
    for finding in adapter_tests::limits_reached(adapter, evidence) {
        match findings
            .iter_mut()
            .find(|known| known.cause == finding.cause)
        {
            Some(known) if known.severity == Severity::Error => {}
            Some(known) => *known = finding,
            None => findings.push(finding),
        }
    }
}
