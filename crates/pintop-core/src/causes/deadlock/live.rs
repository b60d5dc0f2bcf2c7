//! Finds a deadlock by looks at a running job.

use crate::{
    evidence::Wait,
    finding::Claim,
    hang::{Group, Picture},
    remedy::{Action, Remedy},
    rules::{Case, HangRule, Support, Verdict},
};

pub const RULE: HangRule = HangRule {
    test,
    remedies,
    ..HangRule::PLAIN
};

fn test(picture: &Picture) -> Verdict {
    let all_in = |waits: &[Wait]| {
        let mut each = picture.groups.iter().map(|it| it.place.wait);
        each.all(|wait| wait.is_some_and(|it| waits.contains(&it)))
    };
    // A GPU may be computing, and ranks that are all in collectives have a cause of their own.
    let is_on_gpu = |it: &Group| it.place.wait == Some(Wait::Gpu);
    if !picture.do_all_wait() || all_in(&[Wait::Collective]) || picture.groups.iter().any(is_on_gpu)
    {
        return Verdict::Unknown;
    }
    let claim = Claim::hedged(
        "all ranks waited {} for each other",
        "all ranks waited {}, perhaps for each other",
    );
    let claim = claim.with(picture.time());
    let possible = Case::possible(Support::Neutral).claim(claim.clone());
    // The other calls can take long by themselves, or leave the program free to do other work.
    if !picture.are_waits_certain() || !all_in(&[Wait::Collective, Wait::Peer]) {
        return possible.warns();
    }
    match picture.network.is_suspect() {
        true => possible.fails(),
        false => Case::likely(Support::For).claim(claim).fails(),
    }
}

fn remedies(picture: &Picture) -> Vec<Remedy> {
    let mut groups = picture.groups.iter();
    let by_peers = groups.find(|it| it.place.wait == Some(Wait::Peer));
    let action = Action::task(
        "match-messages",
        "give each receive a send that can run before it, with the same tag",
    );
    let mend = by_peers.map(|_| Remedy::user(action, "MPI_Sendrecv pairs the two"));
    let debug = by_peers
        .or(picture.groups.first())
        .and_then(|it| it.debug("whom it waits for"));
    mend.into_iter().chain(debug).collect()
}
