//! `pintop report`

mod choice;
mod source;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use pintop_core::{
    evidence::Evidence,
    judge,
    units::{Pid, counted},
};
use pintop_node::{Root, process};
use pintop_record::{
    Record, Unreadable,
    job::{Detail, Sources, Summary},
    read_header,
};

use pintop_trace::Renaming;

use super::{Outcome, run::SYMBOLIZER};
pub use crate::views::report::Answer;
use crate::{
    file::{self, Readers},
    output,
    views::{self, report::RunRow},
};

/// Explains a whole job from its records, on any machine
#[derive(clap::Args)]
pub struct Args {
    /// The job's directory of records, or one record
    #[arg(value_name = "DIR", required_unless_present = "job")]
    directory: Option<PathBuf>,
    /// Find the records of this job: in the site's spool, or in ./pintop-ID
    #[arg(long, value_name = "ID", conflicts_with = "directory")]
    job: Option<String>,
    /// Whose job it is, if several users have one with that id
    #[arg(long, value_name = "NAME", requires = "job", value_parser = super::jobs::uid)]
    user: Option<u32>,
    /// Which run or step, counted from 1 [default: the last; with --job or --brief, one that failed]
    #[arg(long, value_name = "N")]
    run: Option<usize>,
    /// The job's own output, which alone tells of a failed transfer; repeat it for several files
    #[arg(long, value_name = "FILE")]
    log: Vec<PathBuf>,
    /// One line, for a job epilog
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Also write a page with charts: one file, which works offline; `-` prints it
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Name a stripped program's frames from its debug files, or unstripped copies, under DIR
    #[arg(long, value_name = "DIR")]
    debug_dir: Option<PathBuf>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let prints_page = args.html.as_deref().is_some_and(file::is_stdout);
    ensure!(
        !(prints_page && (args.json || args.brief)),
        "`--html -` takes standard output; name a file instead"
    );
    if let Some(page) = args.html.as_deref().filter(|page| page.is_file()) {
        ensure!(
            matches!(
                read_header(page),
                Err(Unreadable::Foreign | Unreadable::Io(_))
            ),
            "{} is a record; --html takes the name of the page to write",
            page.display()
        );
    }
    let found = match (&args.directory, &args.job) {
        (Some(directory), _) => source::directory(directory)?,
        (None, job) => source::job(job.as_deref().unwrap_or_default(), args.user)?,
    };
    let runs = &found.records.runs;

    let here = Root::live().host();
    let is_running = |host: &str, pid| (here.as_deref()? == host).then(|| is_pintop(pid))?;
    let sources = Sources {
        is_running: Some(&is_running),
        ..Sources::default()
    };
    let number = match args.run {
        Some(number) => number,
        None if args.brief || args.job.is_some() => choice::failed_step(runs, sources) + 1,
        None => runs.len(),
    };
    let run = runs.get(number.wrapping_sub(1)).with_context(|| {
        let runs = counted(runs.len() as u64, "run");
        format!("there is no run {number}: {} has {runs}", found.place)
    })?;

    let mut detail = args.html.is_some().then(Detail::default);
    let said = read_logs(&args.log)?;
    let renaming = args
        .debug_dir
        .as_deref()
        .map(|directory| Renaming::from(directory, SYMBOLIZER));
    let renaming = renaming
        .transpose()
        .map_err(|error| anyhow!("cannot read --debug-dir: {error}"))?;
    let name_frames = |record: &mut Record| renaming.iter().for_each(|it| it.apply(record));
    let sources = Sources {
        output: said.as_ref(),
        name_frames: Some(&name_frames),
        ..sources
    };
    let mut summary = Summary::of(run, sources, detail.as_mut());
    for program in renaming.iter().flat_map(Renaming::missing) {
        output::warn(&format!(
            "--debug-dir has no file of the same build as {program}"
        ));
    }
    summary.skipped.extend(found.records.skipped);
    let answer = Answer {
        summary,
        run: number,
        has_log: said.is_some(),
        runs: runs.iter().map(RunRow::of).collect(),
    };
    if let Some((path, detail)) = args.html.as_deref().zip(detail) {
        let page = views::html::page(&answer, &detail)?;
        file::replace(path, &page, Readers::AsUmaskSays)?;
    }
    match args {
        _ if prints_page => {}
        Args { json: true, .. } => output::print_json(&answer)?,
        Args { brief: true, .. } => output::print(&views::report::brief(&answer))?,
        _ => output::print(&views::report::report(&answer))?,
    }
    Ok(Outcome::problem_if(
        answer.summary.diagnosis.state.went_wrong(),
    ))
}

fn read_logs(paths: &[PathBuf]) -> Result<Option<Evidence>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let log = pintop_logs::read(paths)?;
    log.unread
        .iter()
        .for_each(|unread| output::warn(&unread.why));
    Ok(Some(judge(&log).evidence))
}

/// Whether that process of this node is alive and one of ours.
fn is_pintop(pid: Pid) -> Option<bool> {
    let root = Root::live();
    match root.process(pid).arguments() {
        Ok(words) => Some(
            words
                .get(1)
                .is_some_and(|word| word == "run" || word == "collect"),
        ),
        // Under hidepid, another user's process is there and cannot be read.
        Err(_) => (!process::exists(&root, pid)).then_some(false),
    }
}
