//! `pintop explain`

use std::{
    fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use pintop_core::{
    drivers,
    evidence::FirstFailure,
    judge,
    platform::Platform,
    stacks::{Stack, StackId},
};
use pintop_logs::{Error, Given, Logs};

use super::Outcome;
use crate::{
    output,
    views::{self, explain::Answer},
};

/// Finds the cause of a failure in a job's log
///
/// Give it all that you have: stdout and stderr, dmesg, and the output of `ulimit -a` or
/// `ibv_devinfo -v`, in any order. It needs no RDMA device, so it runs on any machine.
#[derive(clap::Args)]
pub struct Args {
    /// Logs, or directories or archives of them; `-` or none for standard input
    files: Vec<PathBuf>,
    /// The job's nodes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    nodes: Option<u64>,
    /// Its ranks on each node
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=4096))]
    ppn: Option<u64>,
    /// Its communication library, such as ucx@1.18 or openib@1.6.5
    #[arg(long, value_name = "NAME[@VERSION]")]
    stack: Option<Stack>,
    /// The adapter or its driver, such as mlx5_0 or mlx4
    #[arg(long, value_name = "NAME", value_parser = device)]
    device: Option<String>,
    /// Where it ran, if the log does not show it: shell, slurm, pbs, lsf, docker, podman,
    /// kubernetes, apptainer, mpirun, srun, torchrun or ray; several with commas between
    #[arg(long, value_name = "NAMES")]
    setting: Option<Platform>,
    /// What `pintop check` saved on the job's nodes; may be repeated
    #[arg(long, value_name = "FILE")]
    snapshot: Vec<PathBuf>,
    /// Leaves nothing out: every candidate, remedy and kind of error, and what was learnt of the job
    #[arg(short, long)]
    verbose: bool,
    /// Prints the answer as JSON
    #[arg(long)]
    json: bool,
}

fn device(name: &str) -> Result<String, String> {
    let known = || {
        drivers::ALL
            .iter()
            .map(|driver| driver.name)
            .collect::<Vec<_>>()
            .join(", ")
    };
    drivers::find(name)
        .map(|_| name.to_owned())
        .ok_or_else(|| format!("name a device by its driver, one of {}", known()))
}

pub fn run(args: Args) -> Result<Outcome> {
    let mut snapshots = Vec::new();
    for path in &args.snapshot {
        for snapshot in pintop_record::snapshot::load(path)? {
            snapshots.extend(snapshot.evidence().into_iter().map(|mut seen| {
                seen.process.stacks.push(Stack {
                    id: StackId::Ucx,
                    version: snapshot.ucx,
                });
                seen
            }));
        }
    }
    let given = Given {
        nodes: args.nodes,
        ppn: args.ppn,
        stack: args.stack,
        device: args.device,
        platform: args.setting.unwrap_or_default(),
        snapshots,
    };
    let logs = read(&args.files)?;
    // A file that the user named must be read; one that only lay in a directory need not.
    let is_named = |error: &&Error| {
        let is_refused = !matches!(error, Error::CutShort(..));
        is_refused
            && args
                .files
                .iter()
                .any(|path| path == Path::new(error.file()))
    };
    let refused = logs.unread().iter().find(is_named).map(Error::to_string);
    if logs.bytes() == 0 {
        match logs.unread().first() {
            Some(error) => bail!("{error}"),
            None => bail!(
                "there is no text to explain; for a job that leaves none, use `mpirun pintop run -- ./app`"
            ),
        }
    }
    let log = logs.finish(&given);
    let explanation = judge(&log);
    let has_error = explanation.has_error();
    let answer = Answer {
        verdict: explanation.conclusion,
        diagnosis: explanation.diagnosis,
        first_failure: explanation
            .evidence
            .failure
            .as_ref()
            .map(FirstFailure::from),
        errors: explanation.errors,
        facts: explanation.notes,
        next_data: explanation
            .next
            .iter()
            .map(|it| it.action.clone())
            .collect(),
        next: explanation.next,
        unread: log.unread,
    };
    match (args.json, args.verbose) {
        (true, _) => output::print_json(&answer),
        (_, true) => output::print(&views::explain::in_full(&answer)),
        _ => output::print(&views::explain::short(&answer, explanation.contenders)),
    }?;
    match (refused, answer.unread.first()) {
        (Some(error), _) => bail!("{error}"),
        (None, Some(unread)) if !has_error => bail!("{}", unread.why),
        _ => Ok(Outcome::problem_if(has_error)),
    }
}

fn read(named: &[PathBuf]) -> Result<Logs> {
    let stdin = Path::new("-");
    if named.is_empty() && io::stdin().is_terminal() {
        output::warn("paste the log, then press Ctrl-D; or name its file");
    }
    let mut logs = Logs::default();
    let mut files = Vec::from_iter(named.is_empty().then(|| stdin.to_owned()));
    for path in named {
        let found = match path == stdin {
            true => vec![Ok(path.clone())],
            false => pintop_logs::files(path)?,
        };
        for file in found {
            match file {
                Ok(file) => files.push(file),
                Err(error) => logs.note_unread(error),
            }
        }
    }
    // A file that is named twice would double every count.
    let mut seen = std::collections::HashSet::new();
    files.retain(|path| seen.insert(path.clone()));
    let size = |path: &PathBuf| {
        let about = fs::metadata(path).ok();
        about
            .filter(|it| it.is_file() && path != stdin)
            .map(|it| it.len())
    };
    let progress = progress(files.iter().map(size).sum());
    for path in &files {
        match path == stdin {
            true => logs.read("stdin", progress.wrap_read(io::stdin())),
            false => logs.read_file(path, |file| progress.wrap_read(file)),
        }
    }
    Ok(logs)
}

/// A bar on a terminal, for what takes long enough to see one.
fn progress(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total @ 32_000_000..) => (
            ProgressBar::new(total),
            "{wide_bar} {bytes} of {total_bytes}, {eta} left",
        ),
        None if !io::stdin().is_terminal() => (ProgressBar::no_length(), "{bytes} read"),
        _ => return ProgressBar::hidden(),
    };
    let style = ProgressStyle::with_template(template).expect("the template is fixed");
    bar.with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear)
}
