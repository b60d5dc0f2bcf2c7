//! RLIMIT_NOFILE.

use super::{Case, Held, Limit, Scope, Verdict, trace_it};
use crate::{
    evidence::{Errno, Evidence, ReadFrom},
    figure::Gauge,
    finding::{Remedy, Takes},
};

pub static LIMIT: Limit = Limit {
    resource: "file descriptors",
    outcome: None,
    scope: Scope::Process,
    held: Held::Nothing,
    manual: "\
`ulimit -n` caps a process's open files. An adapter takes two, and a completion channel one; regions and queues \
take none. Sockets to peers are the usual consumer in a large job. With no descriptor left, libibverbs may also \
report `Function not implemented`, or no devices at all.

Raise the soft limit. A program that uses `select` breaks on descriptors above 1,023, so `pintop run --fit` \
leaves this limit alone.",
    subject: Evidence::who,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    decide: trace_it,
};

fn gauge(evidence: &Evidence) -> Gauge {
    let own = evidence
        .process
        .nofile
        .filter(|limit| limit.read_from == ReadFrom::Rank);
    Gauge {
        used: evidence.process.descriptors,
        cap: own.map(|limit| limit.soft),
    }
}

fn test(evidence: &Evidence) -> Verdict {
    let gauge = gauge(evidence);
    let numbers = gauge
        .reading()
        .map(|reading| format!("{reading} (ulimit -n)"));
    if evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.errno == Some(Errno::EMFILE))
    {
        // Unlike ENOMEM, the kernel gives EMFILE for this limit alone.
        return Case::confirmed().note_if("in use", numbers).exhausted();
    }
    match gauge.free() {
        // Listing the devices takes two descriptors at once, and fails inside libibverbs.
        Some(0..=2)
            if evidence.died_in_silence()
                && !evidence.ending.is_some_and(|ending| ending.was_told_to()) =>
        {
            Case::likely(70)
                .note_if("in use", numbers)
                .of_the_ending()
                .exhausted()
        }
        _ => Verdict::Unknown,
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let cost = "where each rank starts; a program that uses select() may break above 1,024";
    let admin = Remedy::admin(
        "raise the limit of the daemon that starts the ranks",
        "LimitNOFILE= in its systemd unit",
    )
    .takes(Takes::DaemonRestart);
    match evidence
        .process
        .nofile
        .and_then(|limit| Some((limit.soft, limit.hard?)))
    {
        Some((soft, hard)) if hard.exceeds(soft) => {
            vec![Remedy::user(
                format!("ulimit -n {}", hard.finite().unwrap_or(1 << 20)),
                cost,
            )]
        }
        Some(_) => vec![
            Remedy::user("close files that are done with", "a change to the program")
                .takes(Takes::Rebuild),
            admin,
        ],
        None => vec![Remedy::user("ulimit -n \"$(ulimit -Hn)\"", cost), admin],
    }
}
