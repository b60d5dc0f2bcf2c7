//! What the test between nodes covered.

use pintop_core::{
    finding::{Note, Severity},
    pairs::{PairSummary, RailSummary},
    text::{abridged, host_list},
    units::{count, counted},
};

use super::findings::{MOST_RUNS, plain_headline};
use crate::{
    fleet::pairs::Unreached,
    views::findings::{line, notes},
};

const MOST_NAMES: usize = 8;

pub fn summary(summary: &PairSummary) -> String {
    if summary.trials == 0 {
        let why = "nothing was tested: fewer than two nodes with an active InfiniBand or RoCE \
                   port took part";
        return line("pairs", why);
    }
    // Neighbouring rails with the same result share a line.
    let figures = |rail: &RailSummary| (rail.tested, rail.connected, rail.gid_index, rail.mtu);
    let alike = summary.rails.chunk_by(|a, b| figures(a) == figures(b));
    let mut lines: Vec<String> = alike
        .map(|rails| format!("{}: {}", names(rails.iter()), result(&rails[0])))
        .collect();
    lines.extend(wiring(&summary.rails));
    lines.push(format!(
        "{} in {}",
        counted(summary.trials as u64, "trial"),
        counted(summary.rounds as u64, "round")
    ));
    notes(
        &lines
            .into_iter()
            .map(|text| Note::new("pairs", text))
            .collect::<Vec<_>>(),
    )
}

fn names<'a>(rails: impl Iterator<Item = &'a RailSummary>) -> String {
    abridged(rails.map(|rail| rail.name.clone()), MOST_NAMES, ", ")
}

fn result(rail: &RailSummary) -> String {
    let tested = counted(rail.tested as u64, "node");
    let mut text = match rail.connected {
        _ if rail.tested == 0 => return "not tested".into(),
        0 => format!("no data moved between {tested}"),
        connected if connected == rail.tested => format!("data moved between all {tested}"),
        connected => format!("data moved between {} of {tested}", count(connected as u64)),
    };
    text.extend(rail.gid_index.map(|index| format!(", with GID {index}")));
    text.extend(rail.mtu.map(|mtu| format!(", MTU {mtu}")));
    text
}

fn wiring(rails: &[RailSummary]) -> Option<String> {
    let apart = rails.iter().filter(|rail| !rail.apart_from.is_empty());
    let is_any_joined = rails.iter().any(|rail| !rail.reaches.is_empty());
    match (apart.clone().next(), is_any_joined) {
        (None, false) => None,
        (None, true) => Some("the rails reach each other".into()),
        (Some(_), false) => Some(format!(
            "{} do not reach each other: rail-only wiring, which is no fault",
            names(apart)
        )),
        (Some(rail), true) => Some(format!(
            "only some rails reach each other, which is no fault; {} does not reach {}",
            rail.name,
            abridged(rail.apart_from.clone(), MOST_NAMES, ", ")
        )),
    }
}

pub fn unreached(nodes: &[Unreached]) -> Option<String> {
    let first = nodes.first()?;
    let hosts = host_list(nodes.iter().map(|it| it.host.as_str()), MOST_RUNS);
    let advice = "pintop connects to each node by TCP; where a firewall is between, run it on one of the nodes";
    let headline = plain_headline(
        Severity::Warning,
        None,
        &format!("{hosts} took no part in the test between nodes"),
    );
    Some(
        headline
            + &line("why", &format!("{}: {}", first.host, first.reason))
            + &line("note", advice),
    )
}
