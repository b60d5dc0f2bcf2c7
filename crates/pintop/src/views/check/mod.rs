//! The answer of `check`: the verdict, what is wrong, and a short line for each thing that is not.

mod adapter;
mod findings;
mod fleet;
mod launcher;
mod node;
mod pairs;
mod speeds;

use pintop_core::{evidence::Snapshot, judge::FleetDiagnosis, text::printable, units::count};

use super::findings::BOLD;
use crate::fleet::Gathered;

/// What an answer about many nodes keeps to, without `--all`: lines for findings in full, and the
/// most of everything that takes a line each.
const LINES_IN_FULL: usize = 20;
const MOST_HEADLINES: usize = 5;
const MOST_DIFFERENCES: usize = 6;

fn alone(gathered: &Gathered) -> Option<&Snapshot> {
    gathered
        .only_snapshot()
        .filter(|_| gathered.absent.is_empty())
}

pub fn verdict(gathered: &Gathered, diagnosis: &FleetDiagnosis) -> String {
    match alone(gathered) {
        Some(snapshot) => node::verdict(snapshot, diagnosis),
        None => fleet::verdict(gathered, diagnosis),
    }
}

/// One block for what is in order and what was tested, and then one for each reason why nodes are
/// missing.
pub fn overview(gathered: &Gathered, diagnosis: &FleetDiagnosis, all: bool) -> Vec<String> {
    let mut first = match alone(gathered) {
        Some(snapshot) => node::passing(snapshot, diagnosis),
        None => fleet::types(&gathered.snapshots, diagnosis, all),
    };
    let tested = diagnosis.pairs.as_ref();
    first.extend(tested.map(pairs::summary));
    let timed = tested.and_then(|it| it.speeds.as_ref());
    first.extend(timed.map(|it| speeds::summary(it, &gathered.snapshots)));
    let mut parts = vec![first];
    parts.extend(launcher::blocks(gathered, all));
    parts.extend((gathered.pairs.as_ref()).and_then(|it| pairs::unreached(&it.unreached)));
    parts
}

pub fn answer(gathered: &Gathered, diagnosis: &FleetDiagnosis, all: bool) -> String {
    let alone = alone(gathered);
    let mut parts = overview(gathered, diagnosis, all);
    let verdict = verdict(gathered, diagnosis);
    parts[0].insert_str(0, &format!("{BOLD}{}{BOLD:#}\n", printable(&verdict)));

    let most = |most: usize| {
        if all || alone.is_some() {
            usize::MAX
        } else {
            most
        }
    };
    let (differences, others): (Vec<_>, Vec<_>) = diagnosis
        .findings
        .iter()
        .partition(|it| it.finding.difference().is_some());
    let (mut room, mut headlines) = (most(LINES_IN_FULL), Vec::new());
    for (index, it) in others.into_iter().enumerate() {
        let block = findings::block(it, &gathered.snapshots, all);
        // The first is shown in full however long it is.
        match room
            .checked_sub(block.lines().count() + 1)
            .or((index == 0).then_some(0))
        {
            Some(left) if headlines.is_empty() => {
                room = left;
                parts.push(block);
            }
            _ => headlines.push(findings::headline(&it.finding)),
        }
    }
    let shown = differences.iter().take(most(MOST_DIFFERENCES));
    let hidden = headlines.len().saturating_sub(MOST_HEADLINES) + differences.len() - shown.len();
    let rest = match (hidden, headlines.len()) {
        (0, 0) => String::new(),
        (0, _) => "`--all` shows these in full.\n".into(),
        _ => format!("{} more; `--all` shows everything.\n", count(hidden as u64)),
    };
    let differences = shown.map(|it| findings::block(it, &gathered.snapshots, all));
    parts.push(
        headlines
            .into_iter()
            .take(MOST_HEADLINES)
            .chain(differences)
            .chain([rest])
            .collect(),
    );
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// For one of many nodes that share a terminal: a single line, unless something is wrong.
pub fn one_of_many(gathered: &Gathered, diagnosis: &FleetDiagnosis) -> String {
    let Some(snapshot) = gathered.only_snapshot() else {
        return String::new();
    };
    let verdict = format!(
        "{}: {}",
        node::verdict(snapshot, diagnosis),
        node::in_short(snapshot)
    );
    let blocks = diagnosis
        .findings
        .iter()
        .map(|it| findings::block(it, &gathered.snapshots, false));
    format!("{}\n{}", printable(&verdict), blocks.collect::<String>())
}
