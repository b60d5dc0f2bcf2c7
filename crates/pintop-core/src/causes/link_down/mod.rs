//! A port that the job needs is not active, or went down.

mod hang;
mod log;

use crate::{
    evidence::{CallKind, Completion, Errno, Evidence, PortChange, Source},
    fabric::{self, DevicePort, chosen_ports},
    finding::{Claim, Fact, Part},
    remedy::{Action, Remedy},
    rules::{Case, FleetRule, LogRule, Prior, Rule, Scope, Support, Verdict, blame, check_it},
    selection::{self, DEVICES},
};

const MANUAL: &str = "\
A port carries traffic only in the state ACTIVE. DOWN points to the cable, the switch or, on RoCE, the Ethernet \
interface; INIT on InfiniBand means that no subnet manager has set the port up. Libraries skip such a port \
without a word, and abort when one goes down under them. A dead port that the job does not use is not its cause.

Use another port or node, and tell an admin.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    claim: Some(Claim::hedged(
        "the link of {subject} went down, or never came up",
        "the link of {subject} may be down",
    )),
    scope: Scope::Device,
    manual: MANUAL,
    subject: Part::device,
    test,
    remedies,
    decide: |evidence| check_it(evidence, "the state of each port"),
    log: LogRule {
        meaning: log::meaning,
        gather: |log, evidence| evidence.signs.extend(log::sign(log)),
        ..LogRule::PLAIN
    },
    fleet: FleetRule {
        problem_id: |_| Some("port"),
        ..FleetRule::WHOLE_NODE
    },
    hang: hang::RULE,
    ..Rule::FAULT
};

const MOST_PORTS: usize = 4;

fn test(evidence: &Evidence) -> Verdict {
    if let Some(port) = fabric::failed_port(evidence).filter(|it| !it.port.is_active()) {
        return down(&[port]).map_or(Verdict::Unknown, Case::fails);
    }
    lost(evidence)
        .or_else(|| blame(fault(evidence), evidence))
        .or_else(|| some_down(evidence))
        .or_else(|| from_the_failure(evidence))
}

/// The case for these dead ports.
fn down(ports: &[DevicePort]) -> Option<Case> {
    let case = Case::confirmed()
        .about(ports.first()?.part())
        .claim(Claim::new("{subject} is not active"));
    let unmanaged = "the cable works, but no subnet manager has set the port up";
    let case = case.facts(ports.iter().take(MOST_PORTS).map(|port| port.state()));
    Some(
        case.facts(
            ports
                .iter()
                .any(lacks_a_manager)
                .then(|| Fact::Means(unmanaged.into())),
        ),
    )
}

fn lacks_a_manager(it: &DevicePort) -> bool {
    it.port.state == "INIT" && it.port.link_layer == "InfiniBand"
}

pub(super) fn fault(evidence: &Evidence) -> Option<Case> {
    let ports = chosen_ports(evidence);
    let lists = selection::in_force(DEVICES, evidence);
    let case = down(&ports).filter(|_| ports.iter().all(|it| !it.port.is_active()))?;
    Some(case.facts(lists.iter().map(|list| list.fact())))
}

/// A job runs on the other ports, more slowly.
fn some_down(evidence: &Evidence) -> Verdict {
    let mut ports = chosen_ports(evidence);
    ports.retain(|it| !it.port.is_active());
    match down(&ports) {
        Some(case) if evidence.source == Source::Check => case
            .means("jobs run on the other ports; name those, if this one is not meant to work")
            .warns(),
        _ => Verdict::Unknown,
    }
}

/// Seconds; more than an adapter goes on sending a packet again, even with a raised timeout.
const LONGEST_RETRIES: f64 = 600.0;

/// A port that went down after the process had reached a peer through it.
fn lost(evidence: &Evidence) -> Verdict {
    let changes = |port: DevicePort| -> Vec<&PortChange> {
        let all = evidence.port_changes.iter();
        all.filter(|change| port.is(&change.device, change.port))
            .collect()
    };
    let mut used = fabric::used_ports(evidence);
    used.retain(|it| {
        !it.port.is_active() || changes(*it).iter().any(|change| change.state != "ACTIVE")
    });
    let Some(port) = used.into_iter().min_by_key(|it| it.port.is_active()) else {
        return Verdict::Unknown;
    };
    let history = changes(port)
        .into_iter()
        .take(MOST_PORTS)
        .cloned()
        .map(Fact::PortChange);
    let in_transfer = fabric::fatal(evidence, &[CallKind::Connection, CallKind::Transfer]);
    // A log often does not say when a transfer failed, and then the process's age is the latest time.
    let age = evidence.process.scheduling.as_ref().map(|it| it.seconds);
    let failed_at = in_transfer.and_then(|failure| failure.after.or(age));
    let came_back = changes(port)
        .last()
        .filter(|_| port.port.is_active())
        .and_then(|it| it.after);
    let case = match failed_at.zip(came_back) {
        Some((failed, back)) if failed - back > LONGEST_RETRIES => Case::possible(Support::Neutral),
        _ => Case::likely(Support::For),
    };
    let case = case
        .about(port.part())
        .claim(Claim::new("{subject} went down while the job used it"))
        .facts(history)
        .fact(port.state());
    let has_failed = evidence.died_in_silence();
    match port.port.is_active() {
        _ if in_transfer.is_some() => case.fails(),
        false if has_failed => case.of_the_ending().fails(),
        // Connections survive a short outage, so the job may have died of something else.
        _ => case.warns(),
    }
}

/// With nothing known of the ports.
fn from_the_failure(evidence: &Evidence) -> Verdict {
    let Some(failure) = &evidence.failure else {
        return Verdict::Unknown;
    };
    let support = match (
        fabric::completion_status(evidence),
        failure.makes,
        failure.errno,
    ) {
        (
            Some(
                Completion::REMOTE_INVALID_REQUEST..=Completion::REMOTE_OPERATION
                | Completion::RNR_RETRY_EXCEEDED,
            ),
            ..,
        ) => {
            return Verdict::ruled_out("the peer answered");
        }
        // The dead link may be the peer's, or a switch's.
        (Some(Completion::RETRY_EXCEEDED), ..) => Support::Neutral,
        _ if evidence.fabric.is_some() => return Verdict::Unknown,
        (Some(Completion::FLUSHED), ..) | (_, CallKind::DeviceList, _) => Support::Neutral,
        // PSM gives it too when no hardware context is free.
        (_, CallKind::Context, Some(Errno::ENETDOWN)) => Support::Neutral,
        (.., Some(Errno::ENETDOWN)) => Support::For,
        _ => return Verdict::Unknown,
    };
    Case::possible(support).fails()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies: Vec<Remedy> = fabric::use_working_ports(evidence).into_iter().collect();
    let elsewhere = Action::AvoidHosts {
        scheduler: evidence.process.platform.scheduler,
        hosts: evidence.node.host.clone(),
    };
    // A spare port is often down on every node of a cluster.
    if evidence.source != Source::Check || fault(evidence).is_some() {
        remedies.push(Remedy::user(elsewhere, "until the link is mended"));
    }
    let dead: Vec<DevicePort> = fabric::all_ports(evidence)
        .filter(|it| !it.port.is_active())
        .collect();
    let is_roce = !dead.is_empty() && dead.iter().all(|it| it.port.is_roce());
    remedies.push(match dead.iter().any(lacks_a_manager) {
        true => Remedy::admin(
            Action::task(
                "start-subnet-manager",
                "start a subnet manager, such as opensm",
            ),
            "one for the fabric; `sminfo` finds a running one",
        ),
        false if is_roce => Remedy::admin(
            Action::task(
                "bring-interface-up",
                "bring the port's Ethernet interface up, and check its cable and switch port",
            ),
            "`rdma link` names the interface",
        ),
        false => Remedy::admin(
            Action::task("check-cable", "check the cable and the switch port"),
            "`ibstat` shows the port; in the state INIT it lacks a subnet manager (opensm)",
        ),
    });
    remedies
}
