//! `pintop check`: this node, many through a launcher, or saved snapshots.

use std::{
    collections::HashMap,
    env,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use indicatif::ProgressBar;
use pintop_core::{
    launch::Environment,
    units::{Bytes, Pid},
};
use pintop_node::{
    Root,
    checkup::{
        self, Absence, AbsenceKind, Checks, Fold, Hello, Launch, LauncherState, Message, Roll, Snapshot,
        Unreadable, hosts,
    },
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Outcome;
use crate::{output, views};

/// mpirun kills every rank as soon as one fails, so a rank with bad news lets the others finish first.
const FOR_THE_OTHERS: Duration = Duration::from_secs(3);

/// Whether nodes are fit for an RDMA job, and alike
///
/// Shows the limits that ranks really get and who set them, and tests each adapter below MPI. A rank has
/// its limits from its launcher and not from your shell, so go through the one that the job will use:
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
    #[arg(long, value_name = "CAUSE", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(checkup::check_ids()))]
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
    if command.trim().is_empty() { Err("name a launcher, such as 'srun -N 4'") } else { Ok(command.into()) }
}

fn time(text: &str) -> Result<Duration, &'static str> {
    super::duration(text).ok().filter(|time| !time.is_zero()).ok_or("write a time above zero, like 30s or 5m")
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
        return answer(&args, &us);
    }
    let is_local = args.files.is_empty() && args.via.is_none();
    let is_one_of_many = is_local && args.pid.is_none() && us.ranks > Some(1) && !is_in_a_terminal();
    if is_one_of_many && !us.speaks {
        return Ok(Outcome::Fine);
    }
    if let Some(file) = args.save.as_deref().filter(|_| !is_one_of_many) {
        let has_text = file.metadata().is_ok_and(|about| about.is_file() && about.len() > 0);
        let is_foreign =
            || Snapshot::load(file).is_err_and(|error| matches!(error.problem, Unreadable::NotOne));
        ensure!(
            !(has_text && is_foreign()),
            "{} is not a snapshot; --save would overwrite it",
            file.display()
        );
    }
    let good = args.expect.as_deref().map(Snapshot::load).transpose()?.unwrap_or_default();
    let (mut snapshots, absent, launcher) = match &args.via {
        Some(via) => gather(&args, via)?,
        None if is_local => (vec![take(&args, || {})?], Vec::new(), None),
        None => (load(&args.files)?, Vec::new(), None),
    };
    snapshots.sort_by(|a, b| a.host().cmp(b.host()));
    let fold = Fold::new(&snapshots, &good, &args.ignore);
    let snapshot = snapshots.first().filter(|_| snapshots.len() == 1).cloned();
    let answer = Answer { fold, absent, launcher, snapshot };
    // The answer may have taken a long wait in the queue, so it is printed even if saving fails.
    let saved = args.save.as_deref().map(|file| save(&snapshots, file, is_one_of_many));
    match args.json {
        true => output::print_json(&answer)?,
        false if is_one_of_many => output::print(&views::check::one_of_many(&answer))?,
        false => output::print(&views::check::answer(&answer, &snapshots, args.all))?,
    }
    saved.transpose()?;
    let is_lost = answer.absent.iter().any(|absence| absence.kind != AbsenceKind::NotChecked);
    let is_cut_short = answer.launcher.as_ref().is_some_and(|launcher| match launcher.state {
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
    if found && is_one_of_many && us.roster.is_none() {
        thread::sleep(FOR_THE_OTHERS);
    }
    Ok(Outcome::problem_if(found))
}

/// A shell from `srun --pty` has a rank's variables, but what is typed into it runs once.
fn is_in_a_terminal() -> bool {
    std::io::IsTerminal::is_terminal(&std::io::stdin())
}

fn take(args: &Args, advanced: impl FnMut()) -> Result<Snapshot> {
    let loopback = !args.ignore.iter().any(|id| id == "loopback");
    let checks = Checks { pid: args.pid.map(Pid), loopback, probe: args.probe, patience: args.timeout };
    checkup::take(&Root::live(), checks, advanced).map_err(|error| match args.pid {
        Some(pid) if error.is_gone() => {
            anyhow::anyhow!("there is no process {pid}, or this user cannot see it")
        }
        _ => error.into(),
    })
}

/// The part on each node. It never fails for what it finds, or the launcher would end the others.
fn answer(args: &Args, us: &Hello) -> Result<Outcome> {
    let send = |message: Message| message.lines().iter().try_for_each(|line| output::print(line));
    send(Message::Hello(us.clone()))?;
    let mut told = Instant::now();
    let still_at_work = || {
        if told.elapsed() > args.timeout / 2 {
            let _ = send(Message::Hello(Hello { roster: None, ..us.clone() }));
            told = Instant::now();
        }
    };
    if us.speaks {
        send(Message::Snapshot(Box::new(take(args, still_at_work)?)))?;
    }
    Ok(Outcome::Fine)
}

fn gather(args: &Args, via: &str) -> Result<(Vec<Snapshot>, Vec<Absence>, Option<Launcher>)> {
    let program = match &args.remote_path {
        Some(path) => path.clone(),
        None => env::current_exe()
            .context("cannot tell where pintop is; use --remote-path")?
            .display()
            .to_string(),
    };
    // A node gives up on a step in time to say which one hung.
    let patience = format!("--timeout={}ms", (args.timeout / 2).as_millis().max(1));
    let mut command = vec![program, "check".into(), "--answer".into(), patience];
    command.extend(args.probe.map(|size| format!("--probe={}", size.0)));
    command.extend(args.ignore.iter().find(|id| *id == "loopback").map(|id| format!("--ignore={id}")));
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [libc::SIGINT, libc::SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let (timeout, queue_timeout) = (args.timeout, args.queue_timeout);
    let launch =
        Launch { launcher: via, command: &command, timeout, queue_timeout, interrupted: &interrupted };
    let (mut roll, spinner, mut was_queued) =
        (Roll::new(via, args.nodes.clone()), ProgressBar::new_spinner(), false);
    let state = launch.run(&mut roll, |roll| {
        if let Some(words) = roll.queued.as_ref().filter(|_| !std::mem::replace(&mut was_queued, true)) {
            let most = humantime::format_duration(queue_timeout);
            spinner.suspend(|| output::warn(&format!("waiting up to {most} in the queue ({words})")));
        }
        // Until a node answers, the launcher may be asking for a password on this line.
        if !roll.snapshots.is_empty() {
            let of = roll.expected().map(|nodes| format!(" of {nodes}")).unwrap_or_default();
            spinner.set_message(format!("{}{of} answered", roll.snapshots.len()));
            spinner.tick();
        }
    });
    spinner.finish_and_clear();
    let state = state.context("cannot run the launcher")?;
    let mut absent = roll.absences();
    // Nothing is known of a node that we did not wait for, or that was never asked.
    let is_blameless = state == LauncherState::Interrupted
        || roll.snapshots.is_empty() && absent.iter().all(|it| it.detail.is_none());
    for absence in absent
        .iter_mut()
        .filter(|it| is_blameless && (it.hosts.len() > 1 || state != LauncherState::TimedOut))
    {
        absence.kind = AbsenceKind::NotChecked;
    }
    let said = roll.queued.into_iter().chain(roll.said).take(20).collect();
    Ok((roll.snapshots, absent, Some(Launcher { name: hosts::launcher_in(via).to_owned(), state, said })))
}

/// A node that is in several files goes by its name and the file's.
fn load(files: &[PathBuf]) -> Result<Vec<Snapshot>> {
    let (mut all, mut times) = (Vec::new(), HashMap::<String, usize>::new());
    for file in files {
        for snapshot in Snapshot::load(file)? {
            *times.entry(snapshot.host().to_owned()).or_default() += 1;
            all.push((snapshot, file));
        }
    }
    for (snapshot, file) in
        all.iter_mut().filter(|(snapshot, _)| times[snapshot.host()] > 1 && files.len() > 1)
    {
        snapshot.node.host = Some(format!("{} ({})", snapshot.host(), file.display()));
    }
    Ok(all.into_iter().map(|(snapshot, _)| snapshot).collect())
}

/// Nodes that each run for themselves would overwrite one another's file, so each adds its name.
fn save(snapshots: &[Snapshot], file: &Path, is_one_of_many: bool) -> Result<()> {
    let Some(first) = snapshots.first() else { return Ok(()) };
    let file = if is_one_of_many { file.with_added_extension(first.host()) } else { file.to_owned() };
    let text: String = snapshots.iter().map(|snapshot| snapshot.to_line() + "\n").collect();
    crate::file::replace(&file, &text, crate::file::Readers::AsUmaskSays)
}
