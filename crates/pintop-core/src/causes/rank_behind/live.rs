//! Finds the late ranks by looks at a running job.

use crate::{
    evidence::{RankState, Wait},
    finding::Claim,
    hang::{Flow, Group, Picture},
    remedy::{Action, Remedy},
    rules::{Case, HangRule, Support, Verdict},
    units::counted,
};

pub const RULE: HangRule = HangRule {
    test,
    remedies,
    ..HangRule::PLAIN
};

/// The groups that are late, and those that wait for them.
fn sides(picture: &Picture) -> (Vec<&Group>, Vec<&Group>) {
    let groups = || picture.groups.iter();
    if groups().any(|it| it.lags_in_nccl) {
        // A rank that has launched a collective can wait for it anywhere, even in a loop of sleeps.
        let waits = |it: &&Group| !it.lags_in_nccl && it.state != RankState::Working;
        let late = groups().filter(|it| it.lags_in_nccl);
        return (late.collect(), groups().filter(waits).collect());
    }
    // A rank that waits after the end of its program is to blame only if no other can be.
    let has_one_outside = groups().any(|it| it.state.is_halted() || it.state == RankState::Working);
    let waits = |it: &&Group| it.waits() || has_one_outside && it.state == RankState::Waiting;
    let (waiting, mut late): (Vec<_>, Vec<_>) = groups().partition(waits);
    // Ranks that nobody saw most likely wait too, if a rank that was seen explains the wait.
    if has_one_outside || late.iter().any(|it| it.is_halted()) {
        late.retain(|it| it.is_halted() || it.state == RankState::Working);
    }
    // No rank is meant to be stopped, whatever the others do.
    if picture.has(RankState::Stopped) {
        late.retain(|it| it.is_halted());
    }
    (late, waiting)
}

fn test(picture: &Picture) -> Verdict {
    let (late, waiting) = sides(picture);
    if !picture.is_at_a_standstill() || late.is_empty() || waiting.is_empty() {
        return Verdict::Unknown;
    }
    let by_nccl = late.iter().any(|it| it.lags_in_nccl);
    // Without NCCL's counts, a rank that waits for its GPU may be computing on it.
    let is_on_gpu = |it: &&Group| it.place.wait == Some(Wait::Gpu);
    let is_held = |it: &&Group| it.is_halted() || it.waits() && !is_on_gpu(it);
    let are_waiting = by_nccl || picture.are_waits_certain() && !waiting.iter().all(is_on_gpu);
    if !by_nccl && picture.network.flow == Flow::Some && !waiting.iter().any(|it| it.is_one_call) {
        return Verdict::Unknown;
    }
    let count = waiting.iter().map(|it| it.count()).sum();
    let claim = Claim::new("{} waited {} for {}")
        .with(counted(count, "rank"))
        .with(picture.time())
        .with(Group::name(late.iter().copied()));
    let is_overdue = picture.longest_wait.is_some_and(|it| picture.seconds >= it);
    let is_unread = |it: &&Group| matches!(it.state, RankState::Unknown | RankState::Unseen);
    let (likely, possible) = (
        Case::likely(Support::For).claim(claim.clone()),
        Case::possible(Support::Neutral).claim(claim),
    );
    match () {
        () if !are_waiting => {
            let doubt = "the ranks that seem to wait may be making progress that no look shows";
            possible.note("but", doubt).warns()
        }
        () if late.iter().all(is_held) => likely.fails(),
        () if late.iter().any(is_unread) => {
            let claim = Claim::new("{} waited {}, perhaps for {}")
                .with(counted(count, "rank"))
                .with(picture.time())
                .with(Group::name(late.iter().copied()));
            let is_unasked = picture.has(RankState::Unseen) && picture.silent_hosts.is_empty();
            match !picture.silent_hosts.is_empty() || is_overdue && !is_unasked {
                true => possible.claim(claim).fails(),
                false => possible.claim(claim).warns(),
            }
        }
        () if is_overdue => likely.fails(),
        () => {
            let doubt = "a rank that works may only be slow; no look can tell a long loop from an endless one";
            possible.note("but", doubt).warns()
        }
    }
}

fn remedies(picture: &Picture) -> Vec<Remedy> {
    let Some(&late) = sides(picture).0.first() else {
        return Vec::new();
    };
    let who = Group::name([late].into_iter());
    let read_output = || {
        let action = Action::task("read-output", "read the last output of {ranks}");
        Remedy::user(action.with("ranks", &who), "it should say why")
    };
    let remedy = match (late.state, &late.example) {
        (RankState::Missing, _) => Some(read_output()),
        _ if late.place.exit.is_some() => Some(read_output()),
        (RankState::Stopped, Some((host, pid))) => Some(Remedy::user(
            Action::run(format!("kill -CONT {pid}")),
            format!("on {host}; or leave the debugger that holds it"),
        )),
        _ => late.debug("its variables").or_else(|| {
            let action = Action::task("find-why-late", "find out what kept {ranks} in {place}");
            let action = action
                .with("ranks", &who)
                .with("place", late.place.own.as_ref()?);
            Some(Remedy::user(action, "the others only waited"))
        }),
    };
    remedy.into_iter().collect()
}
