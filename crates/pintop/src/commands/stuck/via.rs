//! Both ends of `stuck --via` and `stuck --job`.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, anyhow, ensure};
use pintop_core::{evidence::NodeLook, text::shell_word};
use pintop_node::{Root, slurm};

use super::{args::Args, local};
use crate::{
    fleet::{
        Absence, Hello, Launch, LauncherState, Message, Replies, hosts, interruption, program,
    },
    output,
};

/// A node may take this many timeouts for its names, beyond the time of the looks.
const MOST_TIMEOUTS: u32 = 8;

pub struct Gathered {
    pub looks: Vec<NodeLook>,
    pub absent: Vec<Absence>,
    /// Every node of the job has answered.
    pub has_all_nodes: bool,
}

fn send(message: Message) -> Result<()> {
    message
        .lines()
        .iter()
        .try_for_each(|line| output::print(line))
}

/// The part on each node.
pub fn answer(args: &Args) -> Result<()> {
    let (root, own) = (Root::live(), pintop_core::units::Pid(std::process::id()));
    let us = Hello::new(
        root.host().unwrap_or_default(),
        &root.process(own).environment()?,
    );
    send(Message::Hello(us.clone()))?;
    if !us.checks_node {
        return Ok(());
    }
    let (launches, began, (sender, done)) =
        (local::launches(args)?, Instant::now(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || sender.send(local::look_at(launches, args)));
        loop {
            match done.recv_timeout(args.timeout / 3) {
                Ok(looks) => {
                    return send(Message::Looks {
                        host: us.host,
                        looks,
                    });
                }
                Err(RecvTimeoutError::Disconnected) => return Err(anyhow!("the look has failed")),
                // A look at a process that is stuck in the kernel can hang too.
                Err(_)
                    if began.elapsed().saturating_sub(args.time) / MOST_TIMEOUTS > args.timeout => {
                }
                Err(_) => send(Message::Hello(Hello {
                    node_list: None,
                    ..us.clone()
                }))?,
            }
        }
    })
}

/// One task on each of the job's nodes, beside the job's own, and untraced.
fn srun(job: &str, nodes: usize) -> String {
    format!(
        "PINTOP=off srun --jobid={} --overlap --nodes={nodes} --ntasks={nodes} --ntasks-per-node=1 \
         --cpus-per-task=1 --cpu-bind=none --mpi=none --kill-on-bad-exit=0 --wait=0 --job-name=pintop-stuck",
        shell_word(job)
    )
}

pub fn gather(args: &Args) -> Result<Gathered> {
    let (launcher, job, nodes) = match (&args.via, &args.job) {
        (Some(launcher), job) => (launcher.clone(), job.clone(), None),
        (None, job) => {
            let job = job.as_deref().unwrap_or_default();
            // A busy controller misses a question now and then.
            let answer = (0..3).find_map(|_| slurm::running_job(job));
            let (id, list) = answer.ok_or_else(|| {
                anyhow!(
                    "Slurm knows no running job {job}, or does not answer; without Slurm, add --via LAUNCHER"
                )
            })?;
            let nodes = hosts::expand(&list)?;
            (srun(&id, nodes.len()), Some(id), Some(nodes))
        }
    };
    let mut command = vec![
        program(&args.remote_path)?,
        "stuck".into(),
        "--answer".into(),
    ];
    command.push(format!("--for={}ms", args.time.as_millis()));
    command.push(format!("--timeout={}ms", args.timeout.as_millis().max(1)));
    command.extend(job.map(|it| format!("--job={it}")));
    let launch = Launch {
        launcher: &launcher,
        command: &command,
        timeout: args.timeout,
        queue_timeout: args.timeout,
        needs_all_at_once: true,
        interrupted: &*interruption()?,
    };
    let (knows_nodes, mut replies) = (nodes.is_some(), Replies::new(&launcher, nodes));
    let state = launch
        .run(&mut replies, |_| {}, |_| {})
        .context("cannot run the launcher")?;
    ensure!(state != LauncherState::Interrupted, "interrupted");
    let said = replies.queued.iter().chain(&replies.said).next();
    let said = said.map(|line| format!("; the launcher said: {line}"));
    ensure!(
        replies.has_an_answer(),
        "no node answered{}",
        said.unwrap_or_default()
    );
    let absent = replies.absences();
    Ok(Gathered {
        has_all_nodes: knows_nodes && absent.is_empty(),
        absent,
        looks: replies.looks,
    })
}
