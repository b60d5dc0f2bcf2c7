//! `pintop report`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use pintop_core::units::counted;
use pintop_node::{Root, process};
use pintop_record::{
    Header, Unreadable,
    job::{Detail, Directory, State, Summary},
    read_header,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Outcome;
use crate::{
    file::{self, Readers},
    output, views,
};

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
    /// Also write a page with charts: one file, which works offline; `-` prints it
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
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
    let prints_page = args.html.as_deref().is_some_and(file::is_stdout);
    ensure!(
        !(prints_page && (args.json || args.brief)),
        "`--html -` takes standard output; name a file instead"
    );
    if let Some(page) = args.html.as_deref().filter(|page| page.is_file()) {
        let is_no_record = matches!(
            read_header(page),
            Err(Unreadable::Foreign | Unreadable::Io(_))
        );
        ensure!(
            is_no_record,
            "{} is a record; --html takes the name of the page to write",
            page.display()
        );
    }
    let place = args.directory.display();
    let Directory { runs, skipped } =
        Directory::read(&args.directory).with_context(|| format!("cannot read {place}"))?;
    if runs.is_empty() {
        skipped.iter().take(5).for_each(|skipped| {
            output::warn(&format!("skipped {}: {}", skipped.file, skipped.reason))
        });
        bail!(
            "{place} has no record of `pintop run`; a job's output is for `pintop explain`, and a snapshot for `pintop check`"
        );
    }
    let number = args.run.unwrap_or(runs.len());
    let run = runs.get(number.wrapping_sub(1));
    let run = run.with_context(|| {
        format!(
            "there is no run {number}: {place} has {}",
            counted(runs.len() as u64, "run")
        )
    })?;

    let host = Root::live().host();
    let mut detail = args.html.is_some().then(Detail::default);
    let mut summary = Summary::of(
        run,
        |header| is_running(header, host.as_deref()?),
        detail.as_mut(),
    );
    summary.skipped.extend(skipped);
    let rows = runs.iter().map(|run| RunRow {
        command: run.first.command.clone(),
        started: run.first.started,
        records: run.files.len(),
        finished: !run.went_wrong,
    });
    let answer = Answer {
        summary,
        run: number,
        runs: rows.collect(),
    };
    if let Some((page, detail)) = args.html.as_deref().zip(detail) {
        file::replace(
            page,
            &views::html::page(&answer, &detail)?,
            Readers::AsUmaskSays,
        )?;
    }
    match args {
        _ if prints_page => {}
        Args { json: true, .. } => output::print_json(&answer)?,
        Args { brief: true, .. } => output::print(&views::report::brief(&answer.summary))?,
        _ => output::print(&views::report::report(&answer))?,
    }
    let went_wrong = matches!(
        answer.summary.state,
        State::Failed | State::EndedFromOutside
    );
    Ok(Outcome::problem_if(went_wrong))
}

/// Can be told only on the record's own node.
fn is_running(header: &Header, here: &str) -> Option<bool> {
    let root = Root::live();
    let is_pintop = || match root.process(header.parent).arguments() {
        Ok(words) => Some(words.get(1).is_some_and(|word| word == "run")),
        // Under hidepid, another user's process is there and cannot be read.
        Err(_) => (!process::exists(&root, header.parent)).then_some(false),
    };
    (header.host == here).then(is_pintop)?
}
