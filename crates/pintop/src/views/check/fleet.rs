//! Many nodes: the verdict on all of them, and a line for each type of those that are sound.

use std::cmp::Reverse;

use pintop_core::{
    Cause,
    checks::Check,
    evidence::Snapshot,
    finding::Severity,
    judge::{FleetDiagnosis, NodesFinding},
    text::{abridged, host_list},
    units::{count, counted},
};

use super::{
    findings::{MOST_RUNS, hosts},
    launcher, node,
};
use crate::{
    fleet::{AbsenceKind, Gathered, LauncherState},
    views::findings::line,
};

const MOST_TYPES: usize = 3;
/// In the verdict's line: findings, and runs of host numbers in each.
const MOST_CLAUSES: usize = 3;
const MOST_RUNS_IN_A_CLAUSE: usize = 3;

/// `197 of 200 nodes fit and alike; node[017,148] memlock 64 KiB; node093 did not answer`
pub fn verdict(gathered: &Gathered, diagnosis: &FleetDiagnosis) -> String {
    let clauses = diagnosis
        .findings
        .iter()
        .map(|it| clause(it, &gathered.snapshots));
    let lost = gathered
        .absent
        .iter()
        .filter(|it| it.kind != AbsenceKind::NotChecked);
    let queued = gathered
        .launcher
        .iter()
        .filter(|it| it.state == LauncherState::Queued);
    let mut parts = vec![
        tally(gathered, diagnosis),
        abridged(clauses, MOST_CLAUSES, "; "),
    ];
    parts.extend(lost.map(|it| launcher::who_is_absent(it, MOST_RUNS_IN_A_CLAUSE)));
    parts.extend(queued.map(|it| match it.lacks_a_node() {
        true => format!(
            "{} waited for a node that is down, drained or reserved",
            it.name
        ),
        false => format!("{} was still queued", it.name),
    }));
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}

fn tally(gathered: &Gathered, diagnosis: &FleetDiagnosis) -> String {
    let (nodes, absent) = (&diagnosis.nodes, gathered.absent.iter());
    let absent: usize = absent
        .filter(|it| it.kind != AbsenceKind::SomeOf)
        .map(|it| it.hosts.len())
        .sum();
    let total = counted((nodes.len() + absent) as u64, "node");
    let sound: Vec<_> = nodes
        .iter()
        .filter(|node| node.severity.is_none())
        .collect();
    let warned = nodes
        .iter()
        .filter(|node| node.severity == Some(Severity::Warning))
        .count();
    let good = match sound.iter().all(|node| node.hardware == sound[0].hardware) {
        _ if sound.len() < 2 => "fit",
        true => "fit and alike",
        false => "fit, and alike within each type",
    };
    let has_no_device = gathered.snapshots.iter().all(|it| it.adapters.is_empty());
    match sound.len() {
        _ if nodes.is_empty() => "No node was checked".into(),
        sound if sound == nodes.len() && has_no_device => {
            match gathered.snapshots.iter().any(|it| !it.slingshot.is_empty()) {
                true => format!(
                    "{} answered; pintop cannot check their Slingshot NICs",
                    counted(sound as u64, "node")
                ),
                false => format!(
                    "{} answered, and none has an RDMA device",
                    counted(sound as u64, "node")
                ),
            }
        }
        sound if warned > sound => format!(
            "{} of {total} fit, with warnings",
            count((sound + warned) as u64)
        ),
        sound if sound == nodes.len() + absent => format!("{total} {good}"),
        sound => format!("{} of {total} {good}", count(sound as u64)),
    }
}

fn clause(it: &NodesFinding, snapshots: &[Snapshot]) -> String {
    let (hosts, check) = (
        hosts(it, snapshots, MOST_RUNS_IN_A_CLAUSE),
        it.finding.cause,
    );
    match (
        it.finding.difference(),
        snapshots[it.nodes[0]].process.memlock,
    ) {
        (Some(difference), _) => format!("{hosts} other {}", difference.what),
        (None, Some(limit)) if check == Check::Cause(Cause::Memlock) => {
            format!("{hosts} {check} {}", limit.soft)
        }
        (None, _) => format!("{hosts} {check}"),
    }
}

/// The sound nodes of each hardware type, and what the first of them has.
pub fn types(snapshots: &[Snapshot], diagnosis: &FleetDiagnosis, all: bool) -> String {
    let mut types: Vec<(&str, Vec<&Snapshot>)> = Vec::new();
    for (node, snapshot) in diagnosis
        .nodes
        .iter()
        .zip(snapshots)
        .filter(|(node, _)| node.severity.is_none())
    {
        match types
            .iter_mut()
            .find(|(hardware, _)| *hardware == node.hardware)
        {
            Some((_, members)) => members.push(snapshot),
            None => types.push((&node.hardware, vec![snapshot])),
        }
    }
    types.sort_by_key(|(_, members)| Reverse(members.len()));
    let (most, runs) = if all {
        (usize::MAX, usize::MAX)
    } else {
        (MOST_TYPES, MOST_RUNS)
    };
    let more = (types.len() > most).then(|| {
        line(
            "",
            &format!("and {}", counted((types.len() - most) as u64, "other type")),
        )
    });
    let each = types.iter().take(most).map(|(_, members)| {
        line("fit", &host_list(members.iter().map(|it| it.host()), runs))
            + &line("", &node::in_short(members[0]))
    });
    each.chain(more).collect()
}
