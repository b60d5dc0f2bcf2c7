//! Both ends of `check --via`.

use std::{
    env,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use pintop_core::evidence::Snapshot;

use super::{Args, Launcher, Outcome, take};
use crate::{
    fleet::{Absence, AbsenceKind, Hello, Launch, LauncherState, Message, Replies, hosts},
    output,
};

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
                node_list: None,
                ..us.clone()
            }));
            told = Instant::now();
        }
    };
    if us.checks_node {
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
    let (mut replies, spinner, mut was_queued) = (
        Replies::new(via, args.nodes.clone()),
        ProgressBar::new_spinner(),
        false,
    );
    let state = launch.run(&mut replies, |replies| {
        if let Some(words) = replies
            .queued
            .as_ref()
            .filter(|_| !std::mem::replace(&mut was_queued, true))
        {
            let most = humantime::format_duration(queue_timeout);
            spinner
                .suspend(|| output::warn(&format!("waiting up to {most} in the queue ({words})")));
        }
        // Until a node answers, the launcher may be asking for a password on this line.
        if !replies.snapshots.is_empty() {
            let of = replies
                .expected()
                .map(|nodes| format!(" of {nodes}"))
                .unwrap_or_default();
            spinner.set_message(format!("{}{of} answered", replies.snapshots.len()));
            spinner.tick();
        }
    });
    spinner.finish_and_clear();
    let state = state.context("cannot run the launcher")?;
    let mut absent = replies.absences();
    // Nothing is known of a node that we did not wait for, or that was never asked.
    let is_blameless = state == LauncherState::Interrupted
        || replies.snapshots.is_empty() && absent.iter().all(|it| it.detail.is_none());
    for absence in absent
        .iter_mut()
        .filter(|it| is_blameless && (it.hosts.len() > 1 || state != LauncherState::TimedOut))
    {
        absence.kind = AbsenceKind::NotChecked;
    }
    let said = replies
        .queued
        .into_iter()
        .chain(replies.said)
        .take(20)
        .collect();
    Ok((
        replies.snapshots,
        absent,
        Some(Launcher {
            name: hosts::launcher_in(via).to_owned(),
            state,
            said,
        }),
    ))
}
