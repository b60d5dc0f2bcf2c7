//! The rank that is behind, differs or printed nothing is named, and the network is not blamed.

use pintop_core::Cause;

use crate::{explain, sample};

/// `member` is the rank within its process group.
fn timeout(rank: u32, member: u32, sequence: u32, operation: &str, size: u32) -> String {
    format!(
        "[rank{rank}]:[E101 10:00:00.000001 ProcessGroupNCCL.cpp:600] [Rank {member}] Watchdog caught collective operation \
         timeout: WorkNCCL(SeqNum={sequence}, OpType={operation}, NumelIn={size}, NumelOut={size}, Timeout(ms)=600000)\n"
    )
}

fn in_allreduce(ranks: &[u32]) -> String {
    ranks
        .iter()
        .map(|rank| timeout(*rank, *rank, 12, "ALLREDUCE", 64))
        .collect()
}

/// The best finding, with all that it says.
fn best(log: &str) -> String {
    let best = &explain(log).diagnosis.findings[0];
    let notes = Vec::from_iter(best.notes().into_iter().map(|it| it.text));
    format!(
        "{} {}: {}; {}",
        best.cause,
        best.confidence,
        best.summary(),
        notes.join("; ")
    )
}

#[test]
fn the_late_or_odd_rank_is_named() {
    let dumped = "[rank1]:[E101 10:00:01.000001 ProcessGroupNCCL.cpp:1700] [PG ID 0 PG GUID 0(default_pg) Rank 1] Received a dump \
        signal due to a collective timeout from rank 0 and we will try our best to dump the debug info. Last enqueued NCCL work: 11, \
        last completed NCCL work: 11.\n";
    let counts = "3 ranks have launched up to operation 9\nRank 2 has launched up to operation 7 -- GPU 2 managed by process 3\n";
    let (late, odd) = ("rank-behind likely", "collective-mismatch likely");
    for (log, verdict, words) in [
        (in_allreduce(&[0, 1, 3, 4]), late, "wait for rank 2"),
        (
            in_allreduce(&[0, 1, 2]) + "NCCL INFO comm 0x55 rank 0 nranks 4 cudaDev 0",
            late,
            "rank 3 printed no timeout",
        ),
        (
            in_allreduce(&[0]) + dumped,
            late,
            "rank 1 had not started collective 12",
        ),
        (
            in_allreduce(&[0, 1]) + &timeout(2, 2, 12, "BROADCAST", 1),
            odd,
            "rank 2 is in BROADCAST of size 1 and ranks 0-1 are in ALLREDUCE",
        ),
        (
            in_allreduce(&[0, 2]) + &timeout(1, 1, 12, "ALLREDUCE", 65),
            odd,
            "rank 1 is in ALLREDUCE of size 65",
        ),
        (
            "a [ready ranks: 0, 1, 3], b [ready ranks: 3, 1, 0]".into(),
            late,
            "wait for rank 2",
        ),
        (
            "a [ready ranks: 0, 1], b [ready ranks: 2]".into(),
            odd,
            "rank 2 submitted one tensor",
        ),
        (
            "which will cause deadlock.\nMissing ranks:\n2: [a, b]\n5!: [a, b]\n0: step 9".into(),
            late,
            "ranks 2,5 did not arrive",
        ),
        (
            "  [3] finished collective #11, but didn't join collective #12".into(),
            late,
            "wait for rank 3",
        ),
        (counts.into(), "rank-behind possible", "waiting for rank 2"),
        (counts.repeat(2), late, "wait for rank 2"),
    ] {
        let best = best(&log);
        assert!(
            best.starts_with(verdict) && best.contains(words),
            "{log}\n{best}"
        );
    }
}

#[test]
fn ranks_of_different_groups_or_in_sends_and_receives_are_not_compared() {
    for other in [
        timeout(4, 0, 12, "BROADCAST", 1),
        timeout(1, 1, 12, "RECV", 1),
        timeout(1, 1, 13, "BROADCAST", 1),
    ] {
        let best = best(&(in_allreduce(&[0]) + &other));
        assert!(best.starts_with("rank-behind possible"), "{best}");
    }
}

#[test]
fn a_timeout_blames_the_network_only_when_every_rank_had_arrived() {
    let causes =
        |log: String| Vec::from_iter(explain(log).diagnosis.findings.iter().map(|it| it.cause));
    let lost = sample("a closed connection alone");
    assert_eq!(
        causes(in_allreduce(&[0, 1]) + lost),
        [Cause::RankBehind, Cause::CollectiveMismatch]
    );
    let all = causes(in_allreduce(&[0, 1]) + "NCCL INFO comm 0x55 rank 0 nranks 2 cudaDev 0");
    assert!(all.contains(&Cause::Addressing) && !all.contains(&Cause::RankBehind));
}

#[test]
fn an_earlier_error_explains_the_timeouts() {
    for first in [
        "[rank2]: ValueError: the batch has no rows",
        sample("UCX asks for more"),
        sample("the GPU is full"),
    ] {
        let answer = explain(format!("{first}\n{}", in_allreduce(&[0, 1, 3, 4])));
        assert!(
            answer
                .diagnosis
                .findings
                .iter()
                .all(|it| it.cause != Cause::RankBehind),
            "{first}"
        );
        assert_eq!(answer.errors[0].first.line, 1);
    }
}
