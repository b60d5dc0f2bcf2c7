//! `pintop report`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use pintop_core::{finding::Severity, units::counted};
use pintop_node::Root;
use pintop_trace::{
    job::{Directory, State, Summary},
    record::Record,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Outcome;
use crate::{output, views};

/// Explains a whole job from the records of `pintop run`, on any machine
#[derive(clap::Args)]
pub struct Args {
    /// The job's directory of records, or one record
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Which run or step in the directory, counted from 1 [default: the last]
    #[arg(long, value_name = "N")]
    run: Option<usize>,
    /// One line, for a job epilog
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    #[serde(flatten)]
    pub summary: Summary,
    /// Which of `runs` this is, counted from 1.
    pub run: usize,
    /// Every run in the directory, the earliest first.
    pub runs: Vec<RunRow>,
}

#[derive(Serialize, JsonSchema)]
pub struct RunRow {
    pub command: String,
    /// Seconds since 1970.
    pub started: f64,
    pub records: usize,
    /// Every record has an exit with status 0.
    pub finished: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let place = args.directory.display();
    let Directory { runs, skipped } =
        Directory::read(&args.directory).with_context(|| format!("cannot read {place}"))?;
    if runs.is_empty() {
        skipped
            .iter()
            .take(5)
            .for_each(|skipped| output::warn(&format!("skipped {}: {}", skipped.file, skipped.reason)));
        bail!("{place} has no record of `pintop run`; for a job's output, use `pintop explain`");
    }
    let number = args.run.unwrap_or(runs.len());
    let run = runs.get(number.wrapping_sub(1));
    let run = run.with_context(|| {
        format!("there is no run {number}: {place} has {}", counted(runs.len() as u64, "run"))
    })?;

    let host = Root::live().host();
    let mut summary = Summary::of(run, |record| is_running(record, host.as_deref()?), |_| {});
    summary.skipped.extend(skipped);
    let rows = runs.iter().map(|run| RunRow {
        command: run.first.command.clone(),
        started: run.first.started,
        records: run.files.len(),
        finished: !run.went_wrong,
    });
    let answer = Answer { summary, run: number, runs: rows.collect() };
    match args {
        Args { json: true, .. } => output::print_json(&answer)?,
        Args { brief: true, .. } => output::print(&views::report::brief(&answer.summary))?,
        _ => output::print(&views::report::report(&answer))?,
    }
    let Summary { findings, state, .. } = &answer.summary;
    let has_error = findings.iter().any(|job| job.finding.severity == Severity::Error);
    Ok(Outcome::problem_if(has_error || matches!(state, State::Failed | State::EndedFromOutside)))
}

/// Can be told only on the record's own node.
fn is_running(record: &Record, here: &str) -> Option<bool> {
    let is_pintop = || {
        Root::live()
            .process(record.header.parent)
            .arguments()
            .is_ok_and(|words| words.get(1).is_some_and(|word| word == "run"))
    };
    (record.header.host == here).then(is_pintop)
}
