//! RLIMIT_NOFILE.

use crate::{
    evidence::{Errno, Evidence, ReadFrom, Snapshot},
    figure::Gauge,
    finding::Part,
    remedy::{Action, Inherited, RaisedIn, Remedy, Takes},
    rules::{Case, Compared, FleetRule, Prior, Rule, Scope, Support, Verdict, places},
};

const MANUAL: &str = "\
`ulimit -n` caps a process's open files. An adapter takes two, and a completion channel one; regions and queues \
take none. Sockets to peers are the usual consumer in a large job. With no descriptor left, libibverbs may also \
report `Function not implemented`, or no devices at all.

Raise the soft limit. A program that uses `select` breaks on descriptors above 1,023, so `pintop run --fit` \
leaves this limit alone.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "file descriptors",
    scope: Scope::Process,
    manual: MANUAL,
    subject: Part::process,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    fleet: FleetRule {
        compared,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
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
    if evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.errno == Some(Errno::EMFILE))
    {
        // Unlike ENOMEM, the kernel gives EMFILE for this limit alone.
        return Case::confirmed().in_use(gauge, " (ulimit -n)").fails();
    }
    match gauge.free() {
        // Listing the devices takes two descriptors at once, and fails inside libibverbs.
        Some(0..=2)
            if evidence.died_in_silence()
                && !evidence.ending.is_some_and(|ending| ending.was_told_to()) =>
        {
            Case::likely(Support::Neutral)
                .in_use(gauge, " (ulimit -n)")
                .of_the_ending()
                .fails()
        }
        _ => Verdict::Unknown,
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let cost = "where each rank starts; a program that uses select() may break above 1,024";
    let raise = |place| {
        Remedy::user(
            Action::Raise {
                limit: Inherited::Nofile,
                place,
            },
            cost,
        )
    };
    let own = match evidence
        .process
        .nofile
        .and_then(|limit| Some((limit.soft, limit.hard?)))
    {
        Some((soft, hard)) if hard.exceeds(soft) => {
            return vec![raise(RaisedIn::Shell { to: hard.finite() })];
        }
        Some(_) => Remedy::user(
            Action::task("close-files", "close files that are done with"),
            "a change to the program",
        )
        .takes(Takes::Rebuild),
        None => raise(RaisedIn::ShellToHardLimit),
    };
    [
        vec![own],
        places::lift_hard_limit(Inherited::Nofile, evidence.process.platform),
    ]
    .concat()
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    let soft = snapshot.process.nofile.map(|it| it.soft);
    Vec::from_iter(Compared::text("open files", soft))
}
