//! Finds a dead port under a job that stands still.

use crate::{
    evidence::RankState,
    finding::Claim,
    hang::{Flow, Group, Picture},
    remedy::{Action, Remedy, Step},
    rules::{Case, HangRule, Support, Verdict},
};

pub const RULE: HangRule = HangRule {
    test,
    remedies: |picture| {
        let elsewhere = Action::AvoidHosts {
            scheduler: picture.platform.scheduler,
            hosts: picture.network.dead_ports.first().map(|it| it.0.clone()),
        };
        let cable = Action::task("check-cable", "check the cable and the switch port");
        vec![
            Remedy::user(elsewhere, "until the link is mended"),
            Remedy::admin(cable, "`ibstat` shows the port"),
        ]
    },
    decide: |picture| {
        Step::new(
            Action::check_nodes(picture.platform, true),
            "on the job's nodes",
        )
    },
};

fn test(picture: &Picture) -> Verdict {
    let groups = || picture.groups.iter();
    let has_waiters = groups().any(Group::waits) || picture.nccl.is_some();
    let is_stalled =
        picture.is_at_a_standstill() && has_waiters && picture.network.flow != Flow::Some;
    let Some((host, port)) = picture.network.dead_ports.first().filter(|_| is_stalled) else {
        return Verdict::Unknown;
    };
    let claim = Claim::new("port {} of {} on {} is down under the job; the ranks waited {}")
        .with(u64::from(port.port))
        .with(&*port.device)
        .with(&**host)
        .with(picture.time());
    match groups().all(|it| it.waits() || it.state == RankState::Unseen) {
        true => Case::likely(Support::For).claim(claim).fails(),
        false => Case::possible(Support::For).claim(claim).warns(),
    }
}
