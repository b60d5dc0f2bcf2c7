//! The late rank, by what the others printed as they waited. The wordings are those of PyTorch 1.10
//! to 2.7, Horovod 0.13 to 0.28, Gloo, and NCCL 2.30's RAS.

use crate::{
    cause::Cause::{self, RankBehind},
    evidence::{
        Evidence,
        Strength::{self, *},
    },
    log::Log,
    remedy::{Action, Remedy, Step},
    stacks::message::*,
    stall::{Ranks, Report, Stalls, named},
};

const RANK: &str = r"(?:\[Rank (?<member>\d+)\] )?";
const GROUP: &str =
    r"\[(?:PG (?:ID \d+ PG GUID )?(?<group>\w+)[^\]]{0,80}?)?Rank (?<member>\d+)\] [^\[]*";
const RAS: &str = r"(?:Rank (?<rank>\d+)|\d+ ranks) ";
const LIST: &str = r"(?<ranks>\d+(?:, ?\d+)*)";

pub static MESSAGES: &[Message] = &[
    wait("Watchdog caught collective operation timeout", Stall::In)
        .after(RANK)
        .then(r"(?:: WorkNCCL\((?:SeqNum=(?<sequence>\d+), )?OpType=(?<operation>\w+)(?:, NumelIn=(?<size>\d+))?)?")
        .example("[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=12, OpType=ALLREDUCE, NumelIn=64, NumelOut=64)"),
    wait("last enqueued NCCL work:|last enqueued work:", Stall::Started).after(GROUP).then(r" (?<sequence>-?\d+)")
        .example("[PG ID 0 PG GUID 0(default_pg) Rank 3] Timeout at NCCL work: 12, last enqueued NCCL work: 14, last completed NCCL work: 11."),
    wait("Timed out waiting", Stall::In).then(r" \d+ms for (?:send|recv) operation")
        .example("RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:80] Timed out waiting 1800000ms for recv operation to complete"),
    wait("failed to pass monitoredBarrier", Stall::Missing).after(r"Ranks? (?<ranks>\d+(?:, ?\d+)*) ")
        .example("RuntimeError: [Rank 0]: Ranks 2, 5 failed to pass monitoredBarrier in 30000 ms"),
    // With TORCH_NCCL_DESYNC_DEBUG. A list of one rank reads as a launcher's prefix.
    wait("finished collective #", Stall::Missing).after(r"(?:\[(?<ranks>\d+(?:, ?\d+)*)\] )?").then(r"\d+, but didn't join")
        .example("[2, 5] finished collective #11, but didn't join collective #12 (count from 1)"),
    wait("] are the lagging ranks", Stall::Missing).after(LIST)
        .example("To our best knowledge, ranks [2] are the lagging ranks that caused this timeout."),
    // Horovod
    wait("[ready ranks:", Stall::Ready).then(r" (?<ranks>\d+(?:, ?\d+)*)\]")
        .example("Stalled ops: HorovodAllreduce_loss_0 [ready ranks: 0, 1, 3]"),
    wait("[missing ranks:", Stall::Missing).then(r" (?<ranks>\d+(?:, ?\d+)*)\]")
        .example("allreduce.loss [missing ranks: 2]"),
    wait("Missing ranks:|Stalled ranks:", Stall::Missing).after("will cause deadlock. ").block()
        .example("only subset of ranks is submitting tensors, which will cause deadlock.\nMissing ranks:\n2: [allreduce.loss]"),
    // NCCL's RAS
    wait("has launched up to operation|have launched up to operation", Stall::Counted).after(RAS).then(r" (?<sequence>\d+)")
        .example("Rank 0 has launched up to operation 5 -- GPU 0 managed by process 374 on node 192.0.2.11"),
    wait("has not launched any operations", Stall::Counted).after(RAS)
        .example("Rank 1 has not launched any operations -- GPU 0 managed by process 363 on node 192.0.2.12"),
    wait("Missing communicator data from", Stall::Missing).then(r" \d+ ranks? Rank (?<ranks>\d+)").block()
        .example("Missing communicator data from 1 rank\nRank 1 -- GPU 0 managed by process 491 on node 192.0.2.12"),
    fact("nranks |world_size=|world size: ", Fact::Ranks, r"(?<value>\d+)\b")
        .example("gpu4:100:200 [1] NCCL INFO comm 0x55d0 rank 1 nranks 16 cudaDev 1 - Init COMPLETE"),
];

/// A launcher may end a few ranks before they print, so more silent ones than this share say little.
const FEW_OF: usize = 4;

struct Late<'a> {
    ranks: Ranks,
    strength: Strength,
    how: String,
    shown_by: &'a Report<'a>,
}

/// A library names them.
fn listed<'a>(stalls: &'a Stalls) -> Option<Late<'a>> {
    let shown_by = stalls
        .all(Stall::Missing)
        .find(|it| !it.wait.ranks.is_empty())?;
    let ranks: Ranks = stalls
        .all(Stall::Missing)
        .flat_map(|it| it.wait.ranks.clone())
        .collect();
    let how = format!("{} did not arrive", named(&ranks));
    Some(Late {
        ranks,
        strength: Suggests,
        how,
        shown_by,
    })
}

/// Horovod's older warning lists those that have arrived.
fn not_ready<'a>(stalls: &'a Stalls) -> Option<Late<'a>> {
    let shown_by = stalls.all(Stall::Ready).next()?;
    let ready: Ranks = stalls
        .all(Stall::Ready)
        .flat_map(|it| it.wait.ranks.clone())
        .collect();
    let is_one_side = stalls.all(Stall::Ready).any(|it| it.wait.ranks == ready);
    let ranks = absent(&ready, stalls);
    let how = match ranks.is_empty() {
        true => format!("only {} arrived", named(&ready)),
        false => format!("{} arrived, and {} did not", named(&ready), named(&ranks)),
    };
    is_one_side.then_some(Late {
        ranks,
        strength: Suggests,
        how,
        shown_by,
    })
}

fn absent(present: &Ranks, stalls: &Stalls) -> Ranks {
    const MOST_RANKS: u32 = 1 << 20;
    let size = stalls.size().or(present.last().copied()).unwrap_or(0);
    (0..size.min(MOST_RANKS))
        .filter(|rank| !present.contains(rank))
        .collect()
}

/// Their own lines show that they have not started the collective in which others timed out.
fn not_started<'a>(stalls: &'a Stalls) -> Option<Late<'a>> {
    stalls.by_group().into_iter().find_map(|group| {
        let of = |stall| group.iter().copied().filter(move |it| it.stall == stall);
        let awaited = of(Stall::In).filter_map(|it| it.wait.sequence).min()?;
        let behind = || of(Stall::Started).filter(|it| it.wait.sequence < Some(awaited));
        let ranks: Ranks = behind().flat_map(|it| it.speakers.clone()).collect();
        let how = format!(
            "{} had not started collective {awaited}, in which others timed out",
            named(&ranks)
        );
        let shown_by = behind().next().filter(|_| !ranks.is_empty())?;
        Some(Late {
            ranks,
            strength: Suggests,
            how,
            shown_by,
        })
    })
}

/// One look shows such a difference in healthy jobs too. It counts if it stays.
fn launched_fewer<'a>(stalls: &'a Stalls) -> Option<Late<'a>> {
    let shown_by = stalls
        .all(Stall::Counted)
        .min_by_key(|it| it.wait.sequence)?;
    let ranks = shown_by.speakers.clone();
    let who = if ranks.is_empty() {
        "some ranks".into()
    } else {
        named(&ranks)
    };
    let (strength, when) = match shown_by.printed.count > ranks.len().max(1) as u64 {
        true => (Suggests, "at two looks"),
        false => (Hints, "at one look; that matters only if it stays so"),
    };
    let how = format!("{who} had launched the fewest collectives {when}");
    Some(Late {
        ranks,
        strength,
        how,
        shown_by,
    })
}

/// A rank that never arrives prints no timeout.
fn silent<'a>(stalls: &'a Stalls) -> Option<Late<'a>> {
    let shown_by = stalls.all(Stall::In).next()?;
    let is_alike =
        |it: &Report| !it.wait.is_in_a_subgroup && it.wait.sequence == shown_by.wait.sequence;
    let waiting: Ranks = stalls
        .all(Stall::In)
        .flat_map(|it| it.speakers.clone())
        .collect();
    let ranks = absent(&waiting, stalls);
    let is_sure = stalls.size().is_some() || waiting.len() >= FEW_OF - 1;
    let are_few = !ranks.is_empty()
        && (ranks.len() == 1 || ranks.len() * FEW_OF <= ranks.len() + waiting.len());
    let how = format!(
        "{} timed out, and {} printed no timeout",
        named(&waiting),
        named(&ranks)
    );
    let strength = if is_sure && waiting.len() > 1 {
        Suggests
    } else {
        Hints
    };
    (are_few && stalls.all(Stall::In).all(is_alike)).then_some(Late {
        ranks,
        strength,
        how,
        shown_by,
    })
}

/// Whether every rank of the job timed out in one and the same collective.
fn all_arrived(stalls: &Stalls) -> bool {
    let in_it = |it: &&Report| it.wait.sequence.is_some() && !it.wait.is_in_a_subgroup;
    let mut reports = stalls.all(Stall::In).filter(in_it);
    reports.any(|it| stalls.size() == Some(it.speakers.len() as u32))
}

pub fn gather(log: &Log, evidence: &mut Evidence) {
    let Some(stalls) = Stalls::of(log, evidence).filter(|_| log.unknown_first.is_none()) else {
        return;
    };
    let first = stalls.first();
    let ways = [listed, not_ready, not_started, launched_fewer, silent];
    let late = ways.into_iter().find_map(|way| way(&stalls));
    if late.is_none() && all_arrived(&stalls) {
        let meaning =
            "every rank had started the same collective, so a GPU or the network held it up";
        let causes = [Cause::GpuFault, Cause::Addressing, Cause::LinkDown];
        return (evidence.signs)
            .extend(causes.map(|it| stalls.sign(it, Hints, meaning.into(), first)));
    }
    let late = late.unwrap_or_else(|| Late {
        ranks: Ranks::new(),
        strength: Hints,
        how: "a collective waits for its slowest rank; a timeout alone is no sign of a fault of the network".into(),
        shown_by: first,
    });
    // The finding is about the late rank, and not about the one that complained.
    evidence.process.rank = late
        .ranks
        .first()
        .copied()
        .filter(|_| late.ranks.len() == 1);
    (evidence.process.pid, evidence.node.host) = (None, None);
    evidence
        .signs
        .push(stalls.sign(RankBehind, late.strength, late.how, late.shown_by));
    if first.stall == Stall::In && late.shown_by.stall != Stall::In {
        let meaning = "this is where the others gave up";
        evidence
            .signs
            .push(stalls.sign(RankBehind, Allows, meaning.into(), first));
    }
}

pub fn remedies(_: &Evidence) -> Vec<Remedy> {
    vec![Remedy::user(
        Action::task(
            "raise-timeout",
            "find what the late rank was doing; if it is only slow, raise the timeout",
        ),
        "such as loading data or saving a checkpoint; in PyTorch, init_process_group(timeout=...)",
    )]
}

pub fn decide(_: &Evidence) -> Step {
    Step::run(
        "pintop stuck",
        "on the job's nodes, while it hangs; shows each rank's line",
    )
}
