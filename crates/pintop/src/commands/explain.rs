//! `pintop explain`

use std::{
    fs::{self, File},
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use pintop_core::{
    drivers,
    evidence::FirstFailure,
    finding::{Diagnosis, Note},
    stacks::{Stack, StackId},
};
use pintop_logs::{Bearing, Error, Given, Logs, Seen};
use schemars::JsonSchema;
use serde::Serialize;

use super::Outcome;
use crate::{output, views};

/// Finds the cause of a failure in a job's log
///
/// Give it all that you have: stdout and stderr, dmesg, and the output of `ulimit -a` or
/// `ibv_devinfo -v`, in any order. It needs no RDMA device, so it runs on any machine.
#[derive(clap::Args)]
pub struct Args {
    /// Logs, plain or gzipped, or directories of them; `-` or none for standard input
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
    /// What `pintop check` saved on the job's nodes; may be repeated
    #[arg(long, value_name = "FILE")]
    snapshot: Vec<PathBuf>,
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

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    /// The answer in words, where no finding is an error that is likely or confirmed.
    pub verdict: Option<String>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub first_failure: Option<FirstFailure>,
    /// Every error that was recognised, the cause first.
    pub errors: Vec<Seen>,
    /// What was learnt about the job and its nodes, and from where.
    pub facts: Vec<Note>,
    /// Commands to run, where no finding has one.
    pub next: Vec<String>,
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
        snapshots,
    };
    let account = read(&args.files)?.account(&given);
    let answer = Answer {
        verdict: account.verdict,
        diagnosis: account.diagnosis,
        first_failure: account.evidence.failure.as_ref().map(FirstFailure::from),
        errors: account.errors,
        facts: account.facts,
        next: account.next,
    };
    if args.json {
        output::print_json(&answer)
    } else {
        output::print(&views::explain::answer(&answer))
    }?;
    let any_error = answer
        .errors
        .iter()
        .any(|seen| seen.bearing != Bearing::Unrelated);
    Ok(Outcome::problem_if(
        any_error || answer.diagnosis.has_error(),
    ))
}

fn read(named: &[PathBuf]) -> Result<Logs> {
    let stdin = Path::new("-");
    if named.is_empty() && io::stdin().is_terminal() {
        output::warn("paste the log, then press Ctrl-D; or name its file");
    }
    let mut files = if named.is_empty() {
        vec![stdin.to_owned()]
    } else {
        Vec::new()
    };
    for path in named {
        files.extend(if path == stdin {
            vec![path.clone()]
        } else {
            pintop_logs::files(path)?
        });
    }
    // A file that is named twice would double every count.
    let mut seen = std::collections::HashSet::new();
    files.retain(|path| seen.insert(path.clone()));
    let size = |path: &PathBuf| {
        fs::metadata(path)
            .ok()
            .filter(|about| about.is_file() && path != stdin)
            .map(|about| about.len())
    };
    let (progress, mut logs) = (progress(files.iter().map(size).sum()), Logs::default());
    for path in &files {
        let name = if path == stdin {
            "stdin".into()
        } else {
            path.display().to_string()
        };
        let outcome = match path == stdin {
            true => logs.read(&name, progress.wrap_read(io::stdin())),
            false => File::open(path)
                .map_err(|error| Error::Unreadable(name.clone(), error))
                .and_then(|file| logs.read(&name, progress.wrap_read(file))),
        };
        match outcome {
            Ok(()) => {}
            Err(error @ Error::CutShort(..)) => {
                progress.suspend(|| output::warn(&error.to_string()))
            }
            // A job's directory also holds its program and its core dumps.
            Err(error) if path != stdin && !named.contains(path) => {
                progress.suspend(|| output::warn(&format!("skipped: {error}")))
            }
            Err(error) => return Err(error.into()),
        }
    }
    if logs.bytes() == 0 {
        bail!(
            "there is no text to explain; for a job that leaves none, use `mpirun pintop run -- ./app`"
        );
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
