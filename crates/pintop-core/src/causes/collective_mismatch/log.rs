//! Ranks that a log shows in different collectives.

use crate::{
    cause::Cause::{CollectiveMismatch, RankBehind},
    evidence::{Evidence, Strength::*},
    log::Log,
    remedy::{Action, Remedy, Step},
    stacks::message::*,
    stall::{Report, Stalls, named},
};

pub static MESSAGES: &[Message] = &[
    sign("Detected mismatch between collectives on ranks", Proves, CollectiveMismatch, "PyTorch compared the ranks' calls, and they differ")
        .example("RuntimeError: Detected mismatch between collectives on ranks."),
    wait("is running collective: CollectiveFingerPrint(", Stall::In)
        .after(r"Rank (?<rank>\d+) ")
        .then(r"(?:SequenceNumber=(?<sequence>\d+), ?)?OpType=(?<operation>\w+)(?:, TensorShape=(?<size>\[[^\]]*\]))?")
        .example("Rank 1 is running collective: CollectiveFingerPrint(SequenceNumber=12, OpType=ALLREDUCE, TensorShape=[64]"),
    sign("Mismatched collective operations: One rank|Mismatched ALLREDUCE tensor shapes|Mismatched BROADCAST tensor shapes|Mismatched data types: One rank", Proves, CollectiveMismatch, "Horovod compared the ranks' calls, and they differ")
        .example("Mismatched ALLREDUCE tensor shapes: One rank sent a tensor of shape [8], but another rank sent a tensor of shape [9]."),
    sign("Mismatched collective detected", Suggests, CollectiveMismatch, "NCCL got a message of another size than this rank's call has")
        .example("NCCL WARN Mismatched collective detected, please check your collective calls at and around rank 3."),
];

/// Ranks pass these the same number of elements.
const OF_ONE_SIZE: [&str; 5] = [
    "ALLREDUCE",
    "BROADCAST",
    "REDUCE",
    "_ALLGATHER_BASE",
    "_REDUCE_SCATTER_BASE",
];
/// These take only some of a group's ranks, or stand for several calls.
const NOT_FOR_ALL: [&str; 4] = ["SEND", "RECV", "RECVANYSOURCE", "COALESCED"];

fn differ(a: &Report, b: &Report) -> bool {
    let Some((ours, theirs)) = a.wait.operation.as_deref().zip(b.wait.operation.as_deref()) else {
        return false;
    };
    let sizes = a.wait.size.as_ref().zip(b.wait.size.as_ref());
    let is_another =
        ours != theirs || OF_ONE_SIZE.contains(&ours) && sizes.is_some_and(|(a, b)| a != b);
    a.wait.sequence == b.wait.sequence
        && is_another
        && ![ours, theirs].iter().any(|it| NOT_FOR_ALL.contains(it))
}

/// `rank 3 is in ALLREDUCE of size 64`
fn place(report: &Report) -> String {
    let who = match report.speakers.len() {
        0 => "a rank is".into(),
        1 => named(&report.speakers) + " is",
        _ => named(&report.speakers) + " are",
    };
    let size = report.wait.size.iter().map(|it| format!(" of size {it}"));
    format!(
        "{who} in {}{}",
        report.wait.operation.as_deref().unwrap_or_default(),
        String::from_iter(size)
    )
}

/// Two reports that cannot both be right, the one of fewer ranks first, and how they differ.
fn conflict<'a>(stalls: &'a Stalls) -> Option<(&'a Report<'a>, &'a Report<'a>, String)> {
    let by_number = stalls.by_group().into_iter().find_map(|mut group| {
        group.sort_by_key(|it| it.speakers.len());
        let (odd, usual) = group
            .iter()
            .find_map(|a| Some((*a, *group.iter().rfind(|b| differ(a, b))?)))?;
        let number = odd.wait.sequence?;
        Some((
            odd,
            usual,
            format!(
                "at collective {number}, {} and {}",
                place(odd),
                place(usual)
            ),
        ))
    });
    by_number.or_else(|| {
        let mut sides = Vec::from_iter(stalls.all(Stall::Ready));
        sides.sort_by_key(|it| it.wait.ranks.len());
        let is_apart = |a: &Report, b: &Report| a.wait.ranks.is_disjoint(&b.wait.ranks);
        let (odd, usual) = sides
            .iter()
            .find_map(|a| Some((*a, *sides.iter().rfind(|b| is_apart(a, b))?)))?;
        let (few, many) = (named(&odd.wait.ranks), named(&usual.wait.ranks));
        Some((
            odd,
            usual,
            format!("{few} submitted one tensor, and {many} another"),
        ))
    })
}

pub fn gather(log: &Log, evidence: &mut Evidence) {
    let Some(stalls) = Stalls::of(log, evidence) else {
        return;
    };
    let signs = &mut evidence.signs;
    match conflict(&stalls) {
        Some((odd, usual, how)) => {
            // Whoever seemed late is in another call.
            signs.retain(|it| it.cause != RankBehind);
            signs.push(stalls.sign(CollectiveMismatch, Suggests, how, odd));
            signs.push(stalls.sign(
                CollectiveMismatch,
                Allows,
                "these ranks are in the other call".into(),
                usual,
            ));
        }
        None if log.unknown_first.is_some() => {}
        None => {
            let meaning = "a rank that skips a collective leaves the others waiting too";
            signs.push(stalls.sign(CollectiveMismatch, Allows, meaning.into(), stalls.first()));
        }
    }
}

pub fn mend() -> Remedy {
    let action = Action::task(
        "match-collectives",
        "make all ranks call the same collectives, in one order and with matching sizes",
    );
    Remedy::user(action, "look for a branch that only some take")
}

pub fn decide(_: &Evidence) -> Step {
    Step::new(
        Action::set("TORCH_DISTRIBUTED_DEBUG=DETAIL"),
        "PyTorch then compares the ranks' calls, more slowly",
    )
}
