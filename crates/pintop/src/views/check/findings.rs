//! A finding about one node or several.

use anstyle::AnsiColor;
use pintop_core::{
    checks::Check,
    evidence::Snapshot,
    finding::{Finding, Severity},
    judge::NodesFinding,
    text::{host_list, printable},
};

use crate::views::findings::{self, BOLD, line};

/// Runs of host numbers in a line.
pub const MOST_RUNS: usize = 6;

pub fn hosts(it: &NodesFinding, snapshots: &[Snapshot], most_runs: usize) -> String {
    host_list(
        it.nodes.iter().map(|node| snapshots[*node].host()),
        most_runs,
    )
}

/// `error[stalled]: node14 hung in reading mlx5_0`
pub fn plain_headline(severity: Severity, id: Option<&str>, summary: &str) -> String {
    let colour = match severity {
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
    };
    let style = BOLD.fg_color(Some(colour.into()));
    let id = id.map(|id| format!("[{id}]")).unwrap_or_default();
    format!(
        "{style}{severity}{id}{style:#}{BOLD}: {}{BOLD:#}\n",
        printable(summary)
    )
}

/// Only a cause has a confidence; the rest is what a test or a comparison showed.
pub fn headline(finding: &Finding<Check>) -> String {
    match (finding.cause, finding.difference()) {
        (Check::Cause(cause), None) => findings::headline_of(cause, finding) + "\n",
        (check, _) => plain_headline(finding.severity, Some(check.id()), &finding.summary()),
    }
}

pub fn block(it: &NodesFinding, snapshots: &[Snapshot], with_every_host: bool) -> String {
    let (finding, mut block) = (&it.finding, headline(&it.finding));
    let every = with_every_host.then(|| hosts(it, snapshots, usize::MAX));
    block.extend(
        every
            .filter(|every| *every != hosts(it, snapshots, MOST_RUNS))
            .map(|every| line("all", &every)),
    );
    if finding.difference().is_none() {
        block += &findings::notes(&finding.notes());
        block.extend(
            finding
                .decide
                .iter()
                .map(|command| line("to decide", &command.to_string())),
        );
        block += &findings::remedies(&finding.remedies);
    }
    block
}
