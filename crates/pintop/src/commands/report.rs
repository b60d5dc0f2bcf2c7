//! `pintop report`

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use pintop_core::{judge, units::counted};
use pintop_record::{
    Record,
    job::{Detail, Said, Sources},
};
use pintop_trace::Renaming;

use super::{Outcome, run::SYMBOLIZER};
pub use crate::views::report::Answer;
use crate::{
    file::{self, Readers},
    output,
    traced_job::{Slurm, crash, find},
    views::{self, report::RunRow},
};

/// Explains a whole job from its records, on any machine
#[derive(clap::Args)]
pub struct Args {
    /// The job's directory of records, or one record [default: the newest in this directory]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Find the records of this job, or array task: in the site's spool, or in ./pintop-ID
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
    /// Leave nothing out, and add the tables of limits, ranks, call sites and region sizes
    #[arg(short, long, conflicts_with = "brief")]
    verbose: bool,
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
    if let Some(page) = &args.html {
        file::may_take_a_page(page, &args.log)?;
    }
    let mut job = match (&args.directory, &args.job) {
        (Some(directory), _) => find::directory(directory)?,
        (None, Some(job)) => find::job(job, args.user)?,
        (None, None) => find::newest()?,
    };
    job.logs.clone_from(&args.log);
    let runs = &job.records.runs;
    // A job can reach its time limit although each rank ends well, on the signal.
    let in_doubt = runs
        .iter()
        .filter(|run| run.went_wrong || args.job.is_some());
    let slurm = Slurm::ask(in_doubt.filter_map(|run| run.first.identity.slurm_job()));
    let number = match args.run {
        Some(number) => number,
        None if args.brief || args.job.is_some() => job.decisive_run(&slurm) + 1,
        None => runs.len(),
    };
    ensure!(
        (1..=runs.len()).contains(&number),
        "there is no run {number}: {} has {}",
        job.name,
        counted(runs.len() as u64, "run")
    );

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
        ..Sources::default()
    };
    let mut summary = job.summary(number - 1, &slurm, sources, detail.as_mut());
    for program in renaming.iter().flat_map(Renaming::missing) {
        output::warn(&format!(
            "--debug-dir has no file of the same build as {program}"
        ));
    }
    let place = crash::place(&summary, &args.log, SYMBOLIZER);
    if let Some(death) = &mut summary.diagnosis.silent_death {
        death.place = place;
    }
    summary.skipped.extend(job.records.skipped.iter().cloned());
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
        Args { verbose: true, .. } => output::print(&views::report::in_full(&answer))?,
        _ => output::print(&views::report::report(&answer))?,
    }
    let diagnosis = &answer.summary.diagnosis;
    Ok(Outcome::problem_if(
        diagnosis.state.went_wrong() || diagnosis.error().is_some(),
    ))
}

fn read_logs(paths: &[PathBuf]) -> Result<Option<Said>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let log = pintop_logs::read(paths)?;
    log.unread
        .iter()
        .for_each(|unread| output::warn(&unread.why));
    Ok(Some(Said {
        evidence: judge(&log).evidence,
        speakers: log
            .first_failure()
            .map_or(Vec::new(), |it| it.speakers.clone()),
    }))
}
