//! Finds collectives that do not match, by looks at a running job.

use crate::{
    evidence::Wait,
    finding::Claim,
    hang::{Group, Picture},
    remedy::Remedy,
    rules::{Case, HangRule, Support, Verdict},
};

pub const RULE: HangRule = HangRule {
    test,
    remedies,
    ..HangRule::PLAIN
};

fn test(picture: &Picture) -> Verdict {
    if picture.is_at_a_standstill() && picture.nccl.as_ref().is_some_and(|it| it.have_diverged) {
        let claim = Claim::new("the ranks have launched different collectives, and none for {}");
        return Case::likely(Support::For)
            .claim(claim.with(picture.time()))
            .fails();
    }
    let groups = &picture.groups;
    let is_collective = |it: &Group| it.place.wait == Some(Wait::Collective);
    let are_all_in_one = picture.do_all_wait() && groups.iter().all(is_collective);
    let (Some(odd), Some(usual)) = (groups.first().filter(|_| are_all_in_one), groups.last())
    else {
        return Verdict::Unknown;
    };
    let call = |it: &Group| it.call.clone().unwrap_or_default();
    let name = |it: &Group| Group::name([it].into_iter());
    let is_sure = picture.are_waits_certain() && !picture.network.is_suspect();
    let case = match groups.iter().find(|it| it.call != usual.call) {
        Some(odd) => {
            let claim = Claim::new("{} waited {} in {}, and {} in {}")
                .with(name(odd))
                .with(picture.time())
                .with(call(odd))
                .with(name(usual))
                .with(call(usual));
            match is_sure {
                true => Case::likely(Support::For).claim(claim),
                false => Case::possible(Support::Neutral).claim(claim),
            }
        }
        // The library itself, or a network that shows nothing, can stall one collective too.
        None => {
            let claim = Claim::new(
                "all ranks waited {} in {}, perhaps with different sizes or communicators",
            );
            Case::possible(Support::Against).claim(claim.with(picture.time()).with(call(odd)))
        }
    };
    match picture.are_waits_certain() {
        true => case.fails(),
        false => case.warns(),
    }
}

fn remedies(picture: &Picture) -> Vec<Remedy> {
    let odd = picture
        .groups
        .first()
        .and_then(|it| it.debug("how it got there"));
    [super::log::mend()].into_iter().chain(odd).collect()
}
