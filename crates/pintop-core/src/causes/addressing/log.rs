//! What a log says of addresses, and the advice for networks that have no GIDs.

use crate::{
    cause::Cause::{Addressing, LinkDown},
    evidence::{CallKind, Evidence, Strength::*},
    log::{Log, Printed},
    mark::Reporter,
    remedy::{Action, Remedy},
    stacks::message::*,
};

pub static MESSAGES: &[Message] = &[sign(
    "GID table change",
    Suggests,
    Addressing,
    "a port's addresses changed while the job used them",
)
.task(
    "keep-addresses",
    "have an admin find what changes the port's IP addresses",
    "such as DHCP, NetworkManager, or containers that come and go",
)
.holds(Holds::Beside(&[CallKind::Transfer]))
.advisory()
.example("NCCL WARN NET/IB : mlx5_3:1 Got async event : GID table change")];

/// A change of addresses explains only what fails after it, and a port that goes down loses them too.
pub fn meaning(meaning: Meaning, printed: &Printed, log: &Log) -> Option<Meaning> {
    if !std::ptr::eq(printed.message, &MESSAGES[0]) {
        return Some(meaning);
    }
    let went_down =
        (log.messages.iter().filter_map(Printed::meaning)).any(|it| it.cause == LinkDown);
    let is_before = log.first_failure()?.first.place > printed.first.place;
    (is_before && !went_down).then_some(meaning)
}

pub fn gather(log: &Log, evidence: &mut Evidence) {
    let is_efa = evidence.driver().is_some_and(|driver| driver.name == "efa");
    let remedies = match log.reporter(log.first_failure()) {
        _ if log.states(Fact::Slingshot) => vec![Remedy::admin(
            Action::task(
                "check-slingshot",
                "check the two nodes' Slingshot links, and that cxi_rh runs on both",
            ),
            "give the admin the nodes and the time",
        )],
        _ if is_efa => vec![Remedy::admin(
            Action::task(
                "open-security-group",
                "let the security group pass all traffic from and to itself",
            ),
            "a rule for 0.0.0.0/0 is not enough; the nodes must be in one zone",
        )],
        Some(Reporter::Mooncake) => vec![
            Remedy::user(
                Action::set("MC_GID_INDEX=INDEX"),
                "on RoCE: a RoCE v2 entry with an IP address; `pintop check` lists the GIDs",
            ),
            Remedy::user(
                Action::set("MC_MS_AUTO_DISC=0"),
                "and name adapters that reach each other; by itself Mooncake takes all that it finds",
            ),
        ],
        _ => Vec::new(),
    };
    (evidence.modelled.remedies).extend(remedies.into_iter().map(|it| (Addressing, it)));
}
