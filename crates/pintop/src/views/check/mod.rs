//! The answer of `check`: the verdict, what is wrong, and a short line for each thing that is not.

mod node;

use anstyle::AnsiColor;
use pintop_core::{
    Cause,
    evidence::Snapshot,
    finding::{Finding, Severity},
    text::{abridged, host_list, printable},
    units::{count, counted},
};

use super::findings::{self, BOLD, line};
use crate::{
    commands::check::{Answer, Launcher},
    fleet::{Absence, AbsenceKind, Difference, Fold, LauncherState, On, Problem},
};

/// What an answer about many nodes keeps to, without `--all`: lines for findings in full, and the
/// most of everything that takes a line each.
const LINES_IN_FULL: usize = 20;
const MOST_HEADLINES: usize = 5;
const MOST_DIFFERENCES: usize = 6;
const MOST_TYPES: usize = 3;
const MOST_SAID: usize = 4;
const MOST_RUNS: usize = 6;
const MOST_CLAUSES: usize = 4;

/// `snapshots` are those behind the answer.
pub fn answer(answer: &Answer, snapshots: &[Snapshot], all: bool) -> String {
    let (fold, most) = (
        &answer.fold,
        |most: usize| if all { usize::MAX } else { most },
    );
    let alone = answer
        .snapshot
        .as_ref()
        .filter(|_| answer.absent.is_empty());
    let mut parts = vec![match alone {
        Some(snapshot) => {
            format!(
                "{BOLD}{}{BOLD:#}\n",
                printable(&node::verdict(snapshot, fold))
            ) + &node::passing(snapshot, fold)
        }
        None => {
            format!("{BOLD}{}{BOLD:#}\n", printable(&verdict(answer)))
                + &types(fold, snapshots, most(MOST_TYPES))
        }
    }];
    let mut blocks: Vec<String> = answer
        .absent
        .iter()
        .map(|it| absence(it, most(MOST_RUNS)))
        .collect();
    blocks.extend(
        answer
            .launcher
            .as_ref()
            .and_then(|it| launcher(it, answer, most(MOST_SAID))),
    );
    let (mut room, mut headlines) = (
        if alone.is_some() {
            usize::MAX
        } else {
            most(LINES_IN_FULL)
        },
        Vec::new(),
    );
    for (index, block) in troubles(fold, all).into_iter().enumerate() {
        match room
            .checked_sub(block.lines().count() + 1)
            .or((index == 0).then_some(0))
        {
            Some(left) if headlines.is_empty() => (room, _) = (left, blocks.push(block)),
            _ => headlines.extend(block.lines().next().map(|headline| format!("{headline}\n"))),
        }
    }
    parts.append(&mut blocks);
    let shown = if alone.is_some() {
        usize::MAX
    } else {
        most(MOST_DIFFERENCES)
    };
    let differences: String = fold
        .differences
        .iter()
        .take(shown)
        .map(|it| difference(it, most(MOST_RUNS)))
        .collect();
    let hidden = headlines.len().saturating_sub(MOST_HEADLINES)
        + fold.differences.len().saturating_sub(shown);
    let rest = match (hidden, headlines.len()) {
        (0, 0) => String::new(),
        (0, _) => "`--all` shows these in full.\n".into(),
        _ => format!("{} more; `--all` shows everything.\n", count(hidden as u64)),
    };
    parts.push(
        headlines
            .into_iter()
            .take(MOST_HEADLINES)
            .collect::<String>()
            + &differences
            + &rest,
    );
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// For one of many nodes that share a terminal: a single line, unless something is wrong.
pub fn one_of_many(answer: &Answer) -> String {
    let Some(snapshot) = &answer.snapshot else {
        return String::new();
    };
    let verdict = format!(
        "{}: {}",
        node::verdict(snapshot, &answer.fold),
        node::in_short(snapshot)
    );
    let differences: String = answer
        .fold
        .differences
        .iter()
        .map(|it| difference(it, MOST_RUNS))
        .collect();
    format!(
        "{}\n{}{differences}",
        printable(&verdict),
        troubles(&answer.fold, false).concat()
    )
}

fn hosts(hosts: &[String], most: usize) -> String {
    host_list(hosts.iter().map(String::as_str), most)
}

/// `197 of 200 nodes are fit and alike; node[017,148] memlock 64 KiB; node093 did not answer`
fn verdict(answer: &Answer) -> String {
    let fold = &answer.fold;
    let absent = answer
        .absent
        .iter()
        .filter(|it| it.kind != AbsenceKind::SomeOf);
    let total = (fold.nodes.len() + absent.map(|it| it.hosts.len()).sum::<usize>()) as u64;
    let sound: Vec<_> = fold
        .nodes
        .iter()
        .filter(|node| node.severity.is_none())
        .collect();
    let of_one_type = sound.iter().all(|node| node.hardware == sound[0].hardware);
    let good = match () {
        _ if sound.len() < 2 => "fit",
        _ if of_one_type => "fit and alike",
        _ => "fit, and alike within each type",
    };
    let warned = fold
        .nodes
        .iter()
        .filter(|node| node.severity == Some(Severity::Warning))
        .count() as u64;
    let first = match sound.len() as u64 {
        _ if fold.nodes.is_empty() => "No node was checked".into(),
        _ if fold
            .nodes
            .iter()
            .all(|node| node.devices == 0 && node.severity.is_none()) =>
        {
            format!(
                "{} answered, and none has an RDMA device",
                counted(fold.nodes.len() as u64, "node")
            )
        }
        sound if warned > sound => {
            format!(
                "{} of {} fit, with warnings",
                count(sound + warned),
                counted(total, "node")
            )
        }
        sound if sound == total => format!("{} {good}", counted(total, "node")),
        sound => format!("{} of {} {good}", count(sound), counted(total, "node")),
    };
    let short = |list: &[String]| hosts(list, 3);
    let finding = |it: &On<Finding>| {
        let node = fold
            .nodes
            .iter()
            .find(|node| node.host == it.hosts[0])
            .filter(|_| it.what.cause == Cause::Memlock);
        let limit = node
            .and_then(|node| node.memlock)
            .map(|limit| format!(" {}", limit.soft))
            .unwrap_or_default();
        format!("{} {}{limit}", short(&it.hosts), it.what.cause)
    };
    let lost = answer
        .absent
        .iter()
        .filter(|it| it.kind != AbsenceKind::NotChecked)
        .map(|it| absent_who(it, 3));
    let queued = answer
        .launcher
        .iter()
        .filter(|it| it.state == LauncherState::Queued)
        .map(|it| format!("{} was still queued", it.name));
    let clauses = (fold.findings.iter().map(finding))
        .chain(
            fold.problems
                .iter()
                .map(|it| format!("{} {}", short(&it.hosts), it.what.check)),
        )
        .chain(
            fold.differences
                .iter()
                .map(|it| format!("{} other {}", short(&it.hosts), it.what)),
        );
    let clauses = Some(abridged(clauses, MOST_CLAUSES - 1, "; ")).filter(|text| !text.is_empty());
    [first]
        .into_iter()
        .chain(clauses)
        .chain(lost)
        .chain(queued)
        .collect::<Vec<_>>()
        .join("; ")
}

/// The sound nodes of each hardware type, and what the first of them has.
fn types(fold: &Fold, snapshots: &[Snapshot], most: usize) -> String {
    let mut types: Vec<(&str, &Snapshot, Vec<&str>)> = Vec::new();
    for (node, snapshot) in fold
        .nodes
        .iter()
        .zip(snapshots)
        .filter(|(node, _)| node.severity.is_none())
    {
        match types
            .iter_mut()
            .find(|(hardware, ..)| *hardware == node.hardware)
        {
            Some((.., hosts)) => hosts.push(&node.host),
            None => types.push((&node.hardware, snapshot, vec![&node.host])),
        }
    }
    types.sort_by_key(|(.., hosts)| std::cmp::Reverse(hosts.len()));
    let more = (types.len() > most).then(|| {
        line(
            "",
            &format!("and {}", counted((types.len() - most) as u64, "other type")),
        )
    });
    let runs = if most == usize::MAX { most } else { MOST_RUNS };
    let each = types.into_iter().take(most).map(|(_, first, hosts)| {
        line("fit", &host_list(hosts, runs)) + &line("", &node::in_short(first))
    });
    each.chain(more).collect()
}

fn headline(severity: Severity, check: Option<&str>, summary: &str) -> String {
    let colour = if severity == Severity::Error {
        AnsiColor::Red
    } else {
        AnsiColor::Yellow
    };
    let (style, check) = (
        BOLD.fg_color(Some(colour.into())),
        check.map(|id| format!("[{id}]")).unwrap_or_default(),
    );
    format!(
        "{style}{severity}{check}{style:#}{BOLD}: {}{BOLD:#}\n",
        printable(summary)
    )
}

/// Findings and problems, errors first.
fn troubles(fold: &Fold, with_every_host: bool) -> Vec<String> {
    let every = |list: &[String]| match hosts(list, usize::MAX) {
        whole if with_every_host && whole != hosts(list, MOST_RUNS) => line("all", &whole),
        _ => String::new(),
    };
    let finding = |On { what, hosts }: &On<Finding>| {
        let body = findings::notes(&what.notes()) + &findings::remedies(&what.remedies);
        (
            what.severity,
            format!("{}\n{}{body}", findings::headline(what), every(hosts)),
        )
    };
    let problem = |On { what, hosts }: &On<Problem>| {
        let body = findings::notes(&what.evidence) + &findings::remedies(&what.remedies);
        (
            what.severity,
            headline(what.severity, Some(what.check), &what.summary) + &every(hosts) + &body,
        )
    };
    let mut blocks: Vec<_> = fold
        .findings
        .iter()
        .map(finding)
        .chain(fold.problems.iter().map(problem))
        .collect();
    blocks.sort_by_key(|(severity, _)| std::cmp::Reverse(*severity));
    blocks.into_iter().map(|(_, block)| block).collect()
}

fn difference(it: &Difference, most: usize) -> String {
    let of = if it.devices.is_empty() {
        String::new()
    } else {
        format!(" of {}", abridged(it.devices.clone(), most, ", "))
    };
    let usual = it.usual_nodes.map_or("expected".into(), |nodes| {
        format!("on {}", counted(nodes as u64, "other node"))
    });
    let summary = format!(
        "{}{of} is {} on {}, and {} {usual}",
        it.what,
        it.value,
        hosts(&it.hosts, most),
        it.usual
    );
    headline(it.severity, Some(it.check), &summary)
}

fn absent_who(absence: &Absence, most: usize) -> String {
    let who = if absence.hosts.is_empty() {
        "some nodes".into()
    } else {
        hosts(&absence.hosts, most)
    };
    match absence.kind {
        AbsenceKind::NoAnswer => format!("{who} did not answer"),
        AbsenceKind::Unfinished => format!("{who} started, but did not finish"),
        AbsenceKind::SomeOf => format!("some of {who} did not answer"),
        AbsenceKind::NotChecked => format!("{who} not checked"),
    }
}

fn absence(absence: &Absence, most: usize) -> String {
    let (severity, note) = match absence.kind {
        AbsenceKind::NotChecked => (Severity::Warning, None),
        AbsenceKind::SomeOf => (
            Severity::Error,
            Some("nodes answer under their host names; list those with --nodes"),
        ),
        _ if absence.hosts.is_empty() => (
            Severity::Error,
            Some("with --nodes LIST, pintop can name them"),
        ),
        _ => (Severity::Error, None),
    };
    let label = if absence.hosts.is_empty() {
        "ranks"
    } else {
        "launcher"
    };
    let notes = absence
        .detail
        .iter()
        .map(|detail| line(label, detail))
        .chain(note.map(|note| line("note", note)));
    headline(severity, None, &absent_who(absence, most)) + &notes.collect::<String>()
}

/// How it ended, unless that was well or the absent nodes explain it.
fn launcher(launcher: &Launcher, answer: &Answer, most: usize) -> Option<String> {
    let (name, none_answered) = (&launcher.name, answer.fold.nodes.is_empty());
    let is_explained =
        !none_answered && answer.absent.iter().any(|absence| absence.detail.is_some());
    let one_by_one =
        "pdsh reaches each node by itself, so one that is down does not stop the others";
    let gave_up = answer
        .absent
        .iter()
        .any(|it| it.kind == AbsenceKind::NotChecked)
        && name.starts_with("mpi");
    let (summary, advice) = match launcher.state {
        LauncherState::Queued => (
            format!("{name} was still queued, and was cancelled; no node is at fault"),
            Some("wait longer with --queue-timeout"),
        ),
        LauncherState::Interrupted => (format!("{name} was interrupted"), None),
        _ if is_explained => return None,
        LauncherState::TimedOut if none_answered => (
            format!("{name} started pintop on no node in time, and was ended"),
            Some(if gave_up {
                one_by_one
            } else {
                "wait longer with --timeout"
            }),
        ),
        LauncherState::TimedOut => (
            format!("{name} fell silent, and was ended"),
            Some("wait longer with --timeout"),
        ),
        LauncherState::Ended(ending) if none_answered => {
            let is_missing = launcher
                .said
                .iter()
                .any(|line| line.contains("pintop") && line.contains("No such file"));
            let advice = if is_missing {
                Some("say where pintop is on the nodes with --remote-path")
            } else {
                gave_up.then_some(one_by_one)
            };
            (format!("{name} {ending} before any node answered"), advice)
        }
        LauncherState::Ended(ending) if ending.is_bad() => (format!("{name} {ending}"), None),
        LauncherState::Ended(_) | LauncherState::Lingered => return None,
    };
    let is_new = |said: &&String| {
        !answer
            .absent
            .iter()
            .any(|absence| absence.detail.as_ref() == Some(said))
    };
    let said = launcher.said.iter().filter(is_new).take(most).enumerate();
    let said = said.map(|(index, text)| line(if index == 0 { "it said" } else { "" }, text));
    Some(
        headline(Severity::Error, None, &summary)
            + &said
                .chain(advice.map(|text| line("note", text)))
                .collect::<String>(),
    )
}
