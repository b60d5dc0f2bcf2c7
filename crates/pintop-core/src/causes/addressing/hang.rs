//! Finds packets that do not arrive, by looks at a job that stands still.

use crate::{
    evidence::RankState,
    finding::Claim,
    hang::{Flow, Group, Picture},
    remedy::{Action, Remedy, Step},
    rules::{Case, HangRule, Support, Verdict},
};

pub const RULE: HangRule = HangRule {
    test,
    remedies: |_| {
        let action = Action::task(
            "check-path",
            "check the firewall, the routes and the switches between the job's nodes",
        );
        vec![Remedy::admin(action, "RoCE v2 needs UDP port 4791")]
    },
    decide: |picture| {
        let action = Action::check_nodes(picture.platform, true);
        Step::new(action, "on the job's nodes; moves data over every port")
    },
};

fn test(picture: &Picture) -> Verdict {
    let (network, groups) = (&picture.network, || picture.groups.iter());
    let has_waiters = groups().any(Group::waits) || picture.nccl.is_some();
    // Packets to a rank that has gone get no answer either.
    if !(picture.is_at_a_standstill() && has_waiters && network.is_suspect())
        || network.flow == Flow::Some
        || !network.dead_ports.is_empty()
        || picture.has(RankState::Missing)
    {
        return Verdict::Unknown;
    }
    let claim = Claim::hedged(
        "the network is losing the job's packets; the ranks waited {}",
        "the network may be losing the job's packets; the ranks waited {}",
    );
    let claim = claim.with(picture.time());
    let keeps_trying = network.retries > Some(0) || !network.unanswered.is_empty();
    let possible = Case::possible(Support::For).claim(claim.clone());
    match groups().all(Group::waits) {
        true if network.is_losing() && keeps_trying => {
            Case::likely(Support::For).claim(claim).fails()
        }
        true if picture.are_waits_certain() => possible.fails(),
        _ if network.is_losing() && keeps_trying && !picture.has(RankState::Working) => {
            possible.fails()
        }
        _ => possible.warns(),
    }
}
