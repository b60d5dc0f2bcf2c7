//! `pintop check`: this node, many through a launcher, or saved snapshots.

mod files;
mod via;

use std::{env, path::PathBuf, thread, time::Duration};

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;
use pintop_core::{
    evidence::Snapshot,
    launch::Environment,
    units::{Bytes, Pid},
};
use pintop_node::{Root, snapshot::Options};
use schemars::JsonSchema;
use serde::Serialize;

use super::Outcome;
use crate::{
    fleet::{self, Absence, AbsenceKind, Fold, Hello, LauncherState, hosts},
    output, views,
};

/// mpirun kills every rank as soon as one fails, so a rank with bad news lets the others finish
/// first.
const WAIT_FOR_OTHER_RANKS: Duration = Duration::from_secs(3);

/// Whether nodes are fit for an RDMA job, and alike
///
/// Shows the limits that ranks really get and who set them, and tests each adapter below MPI. A
/// rank has its limits from its launcher and not from your shell, so go through the one that the
/// job will use:
///
/// pintop check --via 'srun -N 200'
#[derive(clap::Args)]
pub struct Args {
    /// Judge and compare saved snapshots instead of this node
    #[arg(value_name = "FILE", conflicts_with_all = ["via", "pid", "probe"])]
    files: Vec<PathBuf>,
    /// Check every node that this command reaches: srun, mpirun, pdsh or ssh, with its options
    #[arg(long, value_name = "LAUNCHER", value_parser = launcher)]
    via: Option<String>,
    /// The nodes that must answer, such as node[001-200], where the launcher does not tell
    #[arg(long, value_name = "LIST", requires = "via", value_parser = hosts::expand)]
    nodes: Option<std::vec::Vec<String>>,
    /// Where pintop is on the nodes [default: where it is here]
    #[arg(long, value_name = "PATH", requires = "via")]
    remote_path: Option<String>,
    /// The limits of this running rank or daemon, instead of pintop's own
    #[arg(long, conflicts_with_all = ["via", "probe"])]
    pid: Option<u32>,
    /// Try to register this much on each adapter, such as 64G; stops before memory runs short
    #[arg(long, value_name = "SIZE")]
    probe: Option<Bytes>,
    /// Write the snapshots to a file, for `plan`, `explain` or an admin
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Fail on any difference from this known-good snapshot
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// Silence a check, by the id in its brackets; may be repeated
    #[arg(
        long,
        value_name = "CAUSE",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(fleet::check_ids()))]
    ignore: Vec<String>,
    /// Give up after this long without progress
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time)]
    timeout: Duration,
    /// Give up after this long in the scheduler's queue
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = time)]
    queue_timeout: Duration,
    /// Show every finding and every host, past one screen
    #[arg(long)]
    all: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    /// Answer a `pintop check --via`
    #[arg(long, hide = true)]
    answer: bool,
}

fn launcher(command: &str) -> Result<String, &'static str> {
    if command.trim().is_empty() {
        Err("name a launcher, such as 'srun -N 4'")
    } else {
        Ok(command.into())
    }
}

fn time(text: &str) -> Result<Duration, &'static str> {
    super::duration(text)
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or("write a time above zero, like 30s or 5m")
}

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    #[serde(flatten)]
    pub fold: Fold,
    /// Nodes that gave no snapshot.
    pub absent: Vec<Absence>,
    /// `None` without `--via`.
    pub launcher: Option<Launcher>,
    /// Everything that was read, if there is only one node.
    pub snapshot: Option<Snapshot>,
}

#[derive(Serialize, JsonSchema)]
pub struct Launcher {
    pub name: String,
    #[serde(flatten)]
    pub state: LauncherState,
    /// The first of its own lines.
    pub said: Vec<String>,
}

pub fn run(args: Args) -> Result<Outcome> {
    let environment: Environment = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect();
    let us = Hello::new(Root::live().host().unwrap_or_default(), &environment);
    if args.answer {
        return via::answer(&args, &us);
    }
    let is_local = args.files.is_empty() && args.via.is_none();
    let is_one_of_many =
        is_local && args.pid.is_none() && us.ranks > Some(1) && !is_in_a_terminal();
    if is_one_of_many && !us.checks_node {
        return Ok(Outcome::Fine);
    }
    if let Some(file) = args.save.as_deref().filter(|_| !is_one_of_many) {
        files::may_replace(file)?;
    }
    let good = args
        .expect
        .as_deref()
        .map(pintop_record::snapshot::load)
        .transpose()?
        .unwrap_or_default();
    let (mut snapshots, absent, launcher) = match &args.via {
        Some(via) => via::gather(&args, via)?,
        None if is_local => (vec![take(&args, || {})?], Vec::new(), None),
        None => (files::load(&args.files)?, Vec::new(), None),
    };
    snapshots.sort_by(|a, b| a.host().cmp(b.host()));
    let fold = Fold::new(&snapshots, &good, &args.ignore);
    let snapshot = snapshots.first().filter(|_| snapshots.len() == 1).cloned();
    let answer = Answer {
        fold,
        absent,
        launcher,
        snapshot,
    };
    // The answer may have taken a long wait in the queue, so it is printed even if saving fails.
    let saved = args
        .save
        .as_deref()
        .map(|file| files::save(&snapshots, file, is_one_of_many));
    match args.json {
        true => output::print_json(&answer)?,
        false if is_one_of_many => output::print(&views::check::one_of_many(&answer))?,
        false => output::print(&views::check::answer(&answer, &snapshots, args.all))?,
    }
    saved.transpose()?;
    let is_lost = answer
        .absent
        .iter()
        .any(|absence| absence.kind != AbsenceKind::NotChecked);
    let is_cut_short = answer
        .launcher
        .as_ref()
        .is_some_and(|launcher| match launcher.state {
            LauncherState::Ended(ending) => ending.is_bad(),
            LauncherState::Lingered => false,
            LauncherState::Queued | LauncherState::TimedOut | LauncherState::Interrupted => true,
        });
    let found = answer.fold.has_error() || is_lost;
    if !found && (snapshots.is_empty() || is_cut_short) {
        bail!(if snapshots.is_empty() {
            "no node was checked"
        } else {
            "some nodes may not have been checked"
        });
    }
    if found && is_one_of_many && us.node_list.is_none() {
        thread::sleep(WAIT_FOR_OTHER_RANKS);
    }
    Ok(Outcome::problem_if(found))
}

/// A shell from `srun --pty` has a rank's variables, but what is typed into it runs once.
fn is_in_a_terminal() -> bool {
    std::io::IsTerminal::is_terminal(&std::io::stdin())
}

fn take(args: &Args, advanced: impl FnMut()) -> Result<Snapshot> {
    let loopback = !args.ignore.iter().any(|id| id == "loopback");
    let checks = Options {
        pid: args.pid.map(Pid),
        loopback,
        probe: args.probe,
        step_timeout: args.timeout,
    };
    pintop_node::snapshot::read(&Root::live(), checks, advanced).map_err(|error| match args.pid {
        Some(pid) if error.is_gone() => {
            anyhow::anyhow!("there is no process {pid}, or this user cannot see it")
        }
        _ => error.into(),
    })
}
