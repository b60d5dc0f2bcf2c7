//! Doorbell pages and hardware contexts.

use super::table;
use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, FirmwareRefusal, Object},
    figure::Gauge,
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step, Takes},
    rules::{Case, Held, Prior, Rule, Scope, Support, Verdict},
    stacks,
};

const MANUAL: &str = "\
Each process that opens an adapter takes doorbell pages (UARs) on Mellanox cards, or a hardware context under \
PSM and PSM2. Verbs devices do not advertise how many they have. They run out at start-up, with very many \
ranks on a node or with several libraries in each rank that each open every adapter.

Run fewer ranks on a node, open only one adapter in each, or let PSM ranks share contexts.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "hardware contexts",
    scope: Scope::Device,
    held: Held::Shared(Object::Context),
    manual: MANUAL,
    subject: Part::device,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    decide: |_| {
        Step::run(
            "dmesg | grep -iE 'ALLOC_UAR|no free|context'",
            "as an admin",
        )
    },
    // PSM2 takes every context of the card.
    is_full_by_design: true,
    ..Rule::LIMIT
};

/// More open contexts than most nodes have ranks.
const MANY: u64 = 64;

/// Doorbell pages where they were counted, and else contexts.
fn gauge(evidence: &Evidence) -> Gauge {
    let pages = evidence.device.as_ref().map(|device| device.doorbell_pages);
    pages
        .filter(|pages| pages.used.is_some())
        .unwrap_or_else(|| table::gauge(evidence, Object::Context))
}

fn test(evidence: &Evidence) -> Verdict {
    // PSM's users meet ENETDOWN both with a dead link and with no context free.
    let errnos = [
        Errno::ENOMEM,
        Errno::EAGAIN,
        Errno::EREMOTEIO,
        Errno::EBUSY,
        Errno::ENETDOWN,
    ];
    let Some(failure) = evidence.failed(&[CallKind::Context, CallKind::DoorbellPage], &errnos)
    else {
        return Verdict::Unknown;
    };
    let open = evidence
        .device
        .as_ref()
        .and_then(|device| device.used.context);
    let case = match failure.firmware.map(|refusal| refusal.status) {
        Some(FirmwareRefusal::LIMITS_EXCEEDED) => Case::confirmed(),
        Some(FirmwareRefusal::NO_RESOURCES) => Case::likely(Support::Neutral),
        Some(_) => return Verdict::Unknown,
        // An rdma cgroup gives EAGAIN too.
        None if failure.errno == Some(Errno::EAGAIN) => Case::possible(Support::Neutral),
        None if open.is_some_and(|open| open.value >= MANY) => Case::likely(Support::Neutral),
        None => Case::possible(Support::Neutral),
    };
    let case = match failure.makes {
        CallKind::DoorbellPage => case.claim(Claim::hedged(
            "{subject} ran out of doorbell pages (UARs)",
            "{subject} may have run out of doorbell pages (UARs)",
        )),
        _ => case,
    };
    case.note_if(
        "in use",
        open.map(|open| format!("{open} contexts are open; the device states no maximum")),
    )
    .fails()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(Cause::HwContexts, evidence);
    remedies.push(Remedy::user(
        Action::FewerRanksPerNode { ranks: None },
        "needs more nodes, or threads in place of ranks",
    ));
    let wants_a_page = evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.makes == CallKind::DoorbellPage);
    if evidence
        .driver()
        .map_or(wants_a_page, |driver| driver.firmware_has_quotas)
    {
        let cost = "each step above today's value doubles the doorbell pages; VF_LOG_BAR_SIZE for a virtual function";
        let device = evidence.device_name().unwrap_or("DEVICE").into();
        let action = Action::SetFirmware {
            device,
            name: "PF_LOG_BAR_SIZE",
            value: 7,
        };
        remedies.push(Remedy::admin(action, cost).takes(Takes::Reboot));
    }
    remedies
}
