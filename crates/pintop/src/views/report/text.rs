//! Puts the parts of a report together.

use pintop_core::{judge::job::State, text::printable};
use pintop_record::job::Summary;

use super::{
    answer::Answer,
    notes::{extent, notes},
    tables,
    verdict::verdict,
};
use crate::views::findings::{self, BOLD, line};

pub fn report(answer: &Answer) -> String {
    let summary = &answer.summary;
    let mut sections = vec![section("Job", job(answer))];
    if is_about_limits(summary) {
        sections.extend([
            section("Peak use of each limit", tables::limits(summary)),
            section("Peaks by rank", tables::processes(summary)),
            section(
                "Call sites, by the most that each held",
                tables::sites(summary),
            ),
            section(
                "Region sizes, by the most held at once",
                tables::sizes(summary),
            ),
        ]);
    }
    verdict(summary) + &sections.concat()
}

/// A crash or a broken link has nothing to do with what the job held.
fn is_about_limits(summary: &Summary) -> bool {
    let diagnosis = &summary.diagnosis;
    let mut causes = diagnosis.findings.iter().map(|it| it.finding.cause);
    let is_unexplained_call = diagnosis.error().is_none() && diagnosis.silent_death.is_none();
    diagnosis.state != State::Failed
        || is_unexplained_call
        || causes.any(|cause| cause.rule().is_limit())
}

fn section(title: &str, body: String) -> String {
    match body.is_empty() {
        true => body,
        false => format!("\n{BOLD}{title}{BOLD:#}\n{body}"),
    }
}

fn job(answer: &Answer) -> String {
    let summary = &answer.summary;
    let id = summary.job.as_ref().map(|job| format!(", job {job}"));
    let (command, id) = (&summary.command, id.unwrap_or_default());
    let mut notes = notes(answer);
    if is_about_limits(summary) {
        notes.extend(super::notes::about_regions(summary));
    } else {
        notes.extend(tables::nearest_limit(summary));
    }
    line("command", &format!("{command}{id}: {}", extent(summary))) + &findings::notes(&notes)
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
        verdict(summary).lines().next().unwrap_or_default(),
        warning.unwrap_or_default()
    )
}
