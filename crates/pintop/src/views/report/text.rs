//! Puts the parts of a report together.

use pintop_core::{judge::job::State, text::printable};
use pintop_record::job::Summary;

use super::{
    answer::Answer,
    notes::{about_regions, extent, notes, warning_signs},
    ports, tables,
    verdict::verdict,
};
use crate::views::findings::{self, BOLD, Room, line};

/// The lines of a terminal.
const MOST_LINES: usize = 24;

/// As much as fits on one screen. The lesser findings give way first, and the remedies last.
pub fn report(answer: &Answer) -> String {
    let summary = &answer.summary;
    let mut notes = notes(answer);
    notes.extend(warning_signs(summary));
    // An error has its own figures, and so has a death near a limit.
    let has_figures = verdict(summary, Room::AMPLE).lines().count() > 1;
    let has_failed = summary.diagnosis.state == State::Failed;
    notes.extend(ports::busiest(summary).filter(|_| !has_failed));
    notes.extend(tables::nearest_limit(summary).filter(|_| !(has_failed && has_figures)));
    let mut text = String::new();
    for (step, room) in ever_less_room(summary.diagnosis.findings.len()).enumerate() {
        let more = match step {
            0 => "-v shows the tables of limits, ranks and call sites",
            _ => "-v shows what is left out here, and the tables of limits, ranks and call sites",
        };
        let gap = if summary.diagnosis.findings.is_empty() {
            ""
        } else {
            "\n"
        };
        let (verdict, job) = (
            verdict(summary, room),
            command(summary) + &room.notes(&notes),
        );
        text = format!("{verdict}{gap}{job}{}", line("more", more));
        if text.lines().count() <= MOST_LINES {
            break;
        }
    }
    text
}

fn ever_less_room(findings: usize) -> impl Iterator<Item = Room> {
    let all = usize::MAX;
    let fewer_findings = (1..=findings.max(1)).rev().map(move |it| (it, all, all));
    let fewer_rows = [(1, 3, all), (1, 2, all), (1, 1, all), (1, 1, 2), (1, 1, 1)];
    (fewer_findings.chain(fewer_rows)).map(|(findings, rows, remedies)| Room {
        findings,
        rows,
        remedies,
    })
}

/// Everything, with the tables.
pub fn in_full(answer: &Answer) -> String {
    let summary = &answer.summary;
    let notes = [notes(answer), about_regions(summary)].concat();
    let sections = [
        section("Job", command(summary) + &findings::notes(&notes)),
        section("Peak use of each limit", tables::limits(summary)),
        section("Traffic of each port, on average", ports::all(summary)),
        section("Peaks by rank", tables::processes(summary)),
        section(
            "Call sites, by the most that each held",
            tables::sites(summary),
        ),
        section(
            "Region sizes, by the most held at once",
            tables::sizes(summary),
        ),
    ];
    verdict(summary, Room::AMPLE) + &sections.concat()
}

fn section(title: &str, body: String) -> String {
    match body.is_empty() {
        true => body,
        false => format!("\n{BOLD}{title}{BOLD:#}\n{body}"),
    }
}

/// What ran, and with which libraries.
fn command(summary: &Summary) -> String {
    let id = summary.job.as_ref().map(|job| format!(", job {job}"));
    let (command, id) = (&summary.command, id.unwrap_or_default());
    let mut text = line("command", &format!("{command}{id}: {}", extent(summary)));
    let libraries = summary.software.libraries();
    text.extend((!libraries.is_empty()).then(|| line("libraries", &libraries.join(", "))));
    text
}

pub fn brief(answer: &Answer) -> String {
    let summary = &answer.summary;
    let job = summary.job.as_ref().map(|job| format!("job {job}, "));
    let run =
        (answer.runs.len() > 1).then(|| format!(" (run {} of {})", answer.run, answer.runs.len()));
    let subject = [job, Some(summary.command.clone()), run];
    let subject: String = subject.into_iter().flatten().collect();
    let first = summary.diagnosis.findings.first();
    let warning = (first.filter(|_| summary.diagnosis.state != State::Failed))
        .map(|it| format!("; {}", findings::headline(&it.finding)));
    format!(
        "{}: {}{}\n",
        printable(&subject),
        verdict(summary, Room::AMPLE)
            .lines()
            .next()
            .unwrap_or_default(),
        warning.unwrap_or_default()
    )
}
