//! Both ends of `check --via`.

use std::{
    env,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use pintop_node::checkup::{
    Absence, AbsenceKind, Hello, Launch, LauncherState, Message, Roll, Snapshot, hosts,
};

use super::{Args, Launcher, Outcome, take};
use crate::output;

/// The part on each node. It never fails for what it finds, or the launcher would end the others.
pub fn answer(args: &Args, us: &Hello) -> Result<Outcome> {
    let send = |message: Message| {
        message
            .lines()
            .iter()
            .try_for_each(|line| output::print(line))
    };
    send(Message::Hello(us.clone()))?;
    let mut told = Instant::now();
    let still_at_work = || {
        if told.elapsed() > args.timeout / 2 {
            let _ = send(Message::Hello(Hello {
                roster: None,
                ..us.clone()
            }));
            told = Instant::now();
        }
    };
    if us.speaks {
        send(Message::Snapshot(Box::new(take(args, still_at_work)?)))?;
    }
    Ok(Outcome::Fine)
}

pub fn gather(args: &Args, via: &str) -> Result<(Vec<Snapshot>, Vec<Absence>, Option<Launcher>)> {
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
    command.extend(
        args.ignore
            .iter()
            .find(|id| *id == "loopback")
            .map(|id| format!("--ignore={id}")),
    );
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [libc::SIGINT, libc::SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let (timeout, queue_timeout) = (args.timeout, args.queue_timeout);
    let launch = Launch {
        launcher: via,
        command: &command,
        timeout,
        queue_timeout,
        interrupted: &interrupted,
    };
    let (mut roll, spinner, mut was_queued) = (
        Roll::new(via, args.nodes.clone()),
        ProgressBar::new_spinner(),
        false,
    );
    let state = launch.run(&mut roll, |roll| {
        if let Some(words) = roll
            .queued
            .as_ref()
            .filter(|_| !std::mem::replace(&mut was_queued, true))
        {
            let most = humantime::format_duration(queue_timeout);
            spinner
                .suspend(|| output::warn(&format!("waiting up to {most} in the queue ({words})")));
        }
        // Until a node answers, the launcher may be asking for a password on this line.
        if !roll.snapshots.is_empty() {
            let of = roll
                .expected()
                .map(|nodes| format!(" of {nodes}"))
                .unwrap_or_default();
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
    Ok((
        roll.snapshots,
        absent,
        Some(Launcher {
            name: hosts::launcher_in(via).to_owned(),
            state,
            said,
        }),
    ))
}
