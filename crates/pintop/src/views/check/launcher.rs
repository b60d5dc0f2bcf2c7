//! Nodes that gave no answer, and a launcher that failed.

use pintop_core::{finding::Severity, text::host_list};

use super::findings::{MOST_RUNS, plain_headline};
use crate::{
    fleet::{Absence, AbsenceKind, Gathered, Launcher, LauncherState},
    views::findings::line,
};

/// The launcher's own lines that are shown.
const MOST_SAID: usize = 4;

pub fn blocks(gathered: &Gathered, all: bool) -> Vec<String> {
    let most = |most: usize| if all { usize::MAX } else { most };
    let absences = gathered
        .absent
        .iter()
        .map(|it| absence(it, most(MOST_RUNS)));
    absences
        .chain(
            gathered
                .launcher
                .as_ref()
                .and_then(|it| launcher(it, gathered, most(MOST_SAID))),
        )
        .collect()
}

pub fn who_is_absent(absence: &Absence, most: usize) -> String {
    let who = if absence.hosts.is_empty() {
        "some nodes".into()
    } else {
        host_list(absence.hosts.iter().map(String::as_str), most)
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
    plain_headline(severity, None, &who_is_absent(absence, most)) + &notes.collect::<String>()
}

/// How it ended, unless that was well or the absent nodes explain it.
fn launcher(launcher: &Launcher, gathered: &Gathered, most: usize) -> Option<String> {
    let (name, none_answered) = (&launcher.name, gathered.snapshots.is_empty());
    let is_explained = !none_answered
        && gathered
            .absent
            .iter()
            .any(|absence| absence.detail.is_some());
    let one_by_one =
        "pdsh reaches each node by itself, so one that is down does not stop the others";
    let gave_up = gathered
        .absent
        .iter()
        .any(|it| it.kind == AbsenceKind::NotChecked)
        && name.starts_with("mpi");
    let (summary, advice) = match launcher.state {
        _ if launcher.lacks_a_node() => (
            format!("{name} needs a node that is down, drained or reserved, and was cancelled"),
            Some("`sinfo -R` lists such nodes and why; ask for fewer, or for others"),
        ),
        LauncherState::Queued => (
            format!("{name} was still queued, and was cancelled"),
            Some("wait longer with --queue-timeout, unless too many nodes are down or drained"),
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
        !gathered
            .absent
            .iter()
            .any(|absence| absence.detail.as_ref() == Some(said))
    };
    let said = launcher.said.iter().filter(is_new).take(most).enumerate();
    let said = said.map(|(index, text)| line(if index == 0 { "it said" } else { "" }, text));
    Some(
        plain_headline(Severity::Error, None, &summary)
            + &said
                .chain(advice.map(|text| line("note", text)))
                .collect::<String>(),
    )
}
