//! Both ends of `check --via`.

use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use super::{args::Args, local};
use crate::{
    fleet::{
        AbsenceKind, Gathered, Hello, Launch, Launcher, LauncherState, Message, Replies, hosts,
        interruption,
        pairs::{self, Agent, Extent},
        program,
    },
    output,
};

/// The launcher's own lines that are kept.
const MOST_SAID: usize = 20;

/// The part on each node. It never fails for what it finds, or the launcher would end the others.
pub fn answer(args: &Args, us: &Hello) -> Result<()> {
    let send = |message: Message| {
        message
            .lines()
            .iter()
            .try_for_each(|line| output::print(line))
    };
    send(Message::Hello(us.clone()))?;
    if !us.checks_node {
        return Ok(());
    }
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
    let snapshot = local::snapshot(args, still_at_work)?;
    let agent = (args.listen && pairs::takes_part(&snapshot)).then(|| Agent::listen(&snapshot));
    let agent = agent.and_then(|it| {
        it.inspect_err(|error| output::warn(&format!("cannot listen: {error}")))
            .ok()
    });
    // The invitation goes first, so that a node which has answered has said everything.
    if let Some(agent) = &agent {
        send(Message::Invitation(agent.invitation.clone()))?;
    }
    send(Message::Snapshot(Box::new(snapshot)))?;
    // It ends with an error when the coordinator hangs up, and the coordinator reports any other.
    let _ = agent.map(Agent::serve);
    Ok(())
}

/// What the launcher runs on each node.
fn remote_command(args: &Args) -> Result<Vec<String>> {
    let program = program(&args.remote_path)?;
    // A node gives up on a step in time to say which one hung.
    let step_timeout = format!("--timeout={}ms", (args.timeout / 2).as_millis().max(1));
    let mut command = vec![program, "check".into(), "--answer".into(), step_timeout];
    command.extend(args.probe.map(|size| format!("--probe={}", size.0)));
    command.extend(args.skips_loopback().then(|| "--ignore=loopback".into()));
    command.extend(args.pairs.then(|| "--listen".into()));
    Ok(command)
}

pub fn gather(args: &Args, launcher: &str) -> Result<Gathered> {
    let interrupted = interruption()?;
    let launch = Launch {
        launcher,
        command: &remote_command(args)?,
        timeout: args.timeout,
        queue_timeout: args.queue_timeout,
        needs_all_at_once: args.pairs,
        interrupted: &interrupted,
    };
    let (mut replies, spinner) = (
        Replies::new(launcher, args.nodes.clone()),
        ProgressBar::new_spinner(),
    );
    let (mut was_queued, mut tested) = (false, None);
    let progress = |replies: &Replies| {
        if let Some(words) = replies.queued.as_ref().filter(|_| !was_queued) {
            let most = humantime::format_duration(args.queue_timeout);
            spinner
                .suspend(|| output::warn(&format!("waiting up to {most} in the queue ({words})")));
            was_queued = true;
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
    };
    let test_pairs = |replies: &mut Replies| {
        replies.snapshots.sort_by(|a, b| a.host().cmp(b.host()));
        let show = |round| spinner.set_message(format!("moving data between nodes, round {round}"));
        tested = Some(pairs::test(
            &replies.snapshots,
            &replies.invitations,
            if args.bandwidth {
                Extent::Speed
            } else {
                Extent::Reach
            },
            args.timeout,
            &interrupted,
            show,
        ));
    };
    let state = launch.run(&mut replies, progress, test_pairs);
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
    let mut tested = tested
        .transpose()
        .context("cannot test pairs")?
        .unwrap_or_default();
    tested.add_latecomers(&mut replies.snapshots);
    Ok(Gathered {
        snapshots: replies.snapshots,
        absent,
        launcher: Some(Launcher {
            name: hosts::launcher_in(launcher).to_owned(),
            state,
            said: replies
                .queued
                .into_iter()
                .chain(replies.said)
                .take(MOST_SAID)
                .collect(),
        }),
        pairs: args.pairs.then_some(tested),
    })
}
