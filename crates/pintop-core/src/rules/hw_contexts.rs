//! Doorbell pages and hardware contexts.

use super::{Case, Held, Limit, Scope, Verdict};
use crate::{
    Cause,
    evidence::{CallKind, Errno, Evidence, Object},
    finding::Remedy,
    stacks,
};

pub static LIMIT: Limit = Limit {
    resource: "hardware contexts",
    outcome: None,
    scope: Scope::Device,
    held: Held::Shared(Object::Context),
    manual: "\
Each process that opens an adapter takes doorbell pages (UARs) on Mellanox cards, or a hardware context under \
PSM and PSM2. Verbs devices do not advertise how many they have. They run out at start-up, with very many \
ranks on a node or with several libraries in each rank that each open every adapter.

Run fewer ranks on a node, open only one adapter in each, or let PSM ranks share contexts.",
    subject: Evidence::which_device,
    usage: |evidence| super::table::gauge(evidence, Object::Context).reading(),
    test,
    remedies,
    decide: |_| "dmesg | grep -iE 'ALLOC_UAR|no free|context'    # as an admin".into(),
};

fn test(evidence: &Evidence) -> Verdict {
    // PSM's users meet ENETDOWN both with a dead link and with no context free.
    if evidence
        .failed(
            &[CallKind::Context],
            &[Errno::ENOMEM, Errno::EBUSY, Errno::ENETDOWN],
        )
        .is_none()
    {
        return Verdict::Unknown;
    }
    let open = evidence
        .device
        .as_ref()
        .and_then(|device| device.used.context);
    let case = if open.is_some_and(|open| open.value >= 64) {
        Case::likely(70)
    } else {
        Case::possible(60)
    };
    case.note_if(
        "in use",
        open.map(|open| format!("{open} contexts are open; the device states no maximum")),
    )
    .exhausted()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(Cause::HwContexts, evidence);
    remedies.push(Remedy::user(
        "run fewer ranks on each node",
        "needs more nodes, or threads in place of ranks",
    ));
    remedies
}
