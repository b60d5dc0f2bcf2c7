//! Runs a launcher, and listens to it until the nodes have answered or time is up.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read},
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use pintop_core::{evidence::Ending, text::shell_word, units::Pid};
use pintop_node::{Root, process::Life};
use rustix::process::{Signal, kill_process};
use schemars::JsonSchema;
use serde::Serialize;

use super::{hosts, replies::Replies};

const TICK: Duration = Duration::from_millis(50);
/// For a launcher to end by itself, or after it was told to.
const GRACE: Duration = Duration::from_secs(5);
const LONGEST_LINE: u64 = 1 << 16;
/// The variables of a step that we may be in, which would pass for those of the new one.
const STEP_VARIABLES: [&str; 4] = [
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_STEP_NODELIST",
    "SLURMD_NODENAME",
];

pub struct Launch<'a> {
    /// For `sh`.
    pub launcher: &'a str,
    /// What it is to run on each node.
    pub command: &'a [String],
    /// The longest silence, outside the queue.
    pub timeout: Duration,
    pub queue_timeout: Duration,
    /// Whether the command must run on every node at the same time.
    pub needs_all_at_once: bool,
    pub interrupted: &'a AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case", tag = "state", content = "ending")]
pub enum LauncherState {
    Ended(Ending),
    /// Every node had answered, and it was still running.
    Lingered,
    Queued,
    TimedOut,
    Interrupted,
}

/// Where pintop is on the nodes: at the path that the user gave, or else where it is here.
pub fn program(given: &Option<String>) -> anyhow::Result<String> {
    match given {
        Some(path) => Ok(path.clone()),
        None => Ok(std::env::current_exe()
            .context("cannot tell where pintop is; use --remote-path")?
            .display()
            .to_string()),
    }
}

/// A flag that SIGINT and SIGTERM set, so that the launcher is ended before we are.
pub fn interruption() -> io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [libc::SIGINT, libc::SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}

impl Launch<'_> {
    /// Tells `progress` about the replies several times a second. If nodes have sent
    /// invitations, calls `when_gathered` once no further node is worth waiting for.
    pub fn run(
        &self,
        replies: &mut Replies,
        mut progress: impl FnMut(&Replies),
        when_gathered: impl FnOnce(&mut Replies),
    ) -> io::Result<LauncherState> {
        let mut child = self.spawn()?;
        let (sender, lines) = mpsc::sync_channel(4096);
        forward(child.stdout.take(), sender.clone());
        forward(child.stderr.take(), sender);
        let (mut news, mut told, mut ended) = (Instant::now(), Instant::now(), None);
        let (mut when_gathered, mut timeout) = (Some(when_gathered), self.timeout);
        let state = loop {
            match lines.recv_timeout(TICK) {
                Ok(line) if replies.read_line(&line) => news = Instant::now(),
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => {
                    // A process that it left behind may keep the pipes open.
                    if let Some(ending) = ended.filter(|_| news.elapsed() > 10 * TICK) {
                        return Ok(LauncherState::Ended(ending));
                    }
                }
                Err(RecvTimeoutError::Disconnected) => match ending(&mut child)? {
                    Some(_) if self.interrupted.load(Ordering::Relaxed) => {
                        return Ok(LauncherState::Interrupted);
                    }
                    Some(ending) => return Ok(LauncherState::Ended(ending)),
                    None => thread::sleep(TICK / 10),
                },
            }
            if told.elapsed() < TICK {
                continue;
            }
            told = Instant::now();
            progress(replies);
            if ended.is_none() {
                ended = ending(&mut child)?.inspect(|_| news = Instant::now());
            }
            let (quiet, is_complete) = (news.elapsed(), replies.is_complete());
            let is_gathered =
                is_complete || quiet > timeout || quiet > GRACE && replies.may_be_complete();
            if is_gathered
                && !replies.invitations.is_empty()
                && let Some(call) = when_gathered.take()
            {
                call(replies);
                // Nodes that were missing have had their time.
                if quiet > timeout {
                    timeout = timeout.min(GRACE);
                }
                news = Instant::now();
            }
            match news.elapsed() {
                _ if self.interrupted.load(Ordering::Relaxed) => break LauncherState::Interrupted,
                quiet if replies.queued.is_some() && quiet > self.queue_timeout => {
                    break LauncherState::Queued;
                }
                _ if replies.queued.is_some() => {}
                quiet if quiet > timeout => {
                    break ended.map_or(LauncherState::TimedOut, LauncherState::Ended);
                }
                quiet if quiet > GRACE && replies.is_complete() => break LauncherState::Lingered,
                _ => {}
            }
        };
        if ending(&mut child)?.is_none() {
            stop(&mut child);
        }
        // A launcher that holds output back gives it up as it ends.
        let until = Instant::now() + GRACE;
        while let Some(line) = lines
            .recv_timeout(2 * TICK)
            .ok()
            .filter(|_| Instant::now() < until)
        {
            replies.read_late_line(&line);
        }
        Ok(state)
    }

    fn spawn(&self) -> io::Result<Child> {
        // These hand the command to another shell.
        let remote = ["ssh", "pdsh", "clush", "rsh"].contains(&hosts::launcher_in(self.launcher));
        let words = self.command.iter().map(|word| {
            if remote {
                shell_word(word).into_owned()
            } else {
                word.clone()
            }
        });
        // It stays in our process group, where it can ask for a password and gets Ctrl-C.
        let mut shell = Command::new("/bin/sh");
        shell
            .arg("-c")
            .arg(format!("{} \"$@\"", self.launcher.trim()))
            .arg("sh")
            .args(words);
        if self.needs_all_at_once {
            // pdsh runs only 32 commands at a time unless it is told otherwise.
            shell.env("FANOUT", hosts::MOST.to_string());
        }
        STEP_VARIABLES
            .iter()
            .for_each(|name| _ = shell.env_remove(name));
        shell
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }
}

fn forward(pipe: Option<impl Read + Send + 'static>, sender: SyncSender<String>) {
    let Some(mut pipe) = pipe.map(BufReader::new) else {
        return;
    };
    thread::spawn(move || {
        let mut line = Vec::new();
        while pipe
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .is_ok_and(|length| length > 0)
            && sender
                .send(String::from_utf8_lossy(&line).into_owned())
                .is_ok()
        {
            line.clear();
        }
    });
}

fn ending(child: &mut Child) -> io::Result<Option<Ending>> {
    Ok(child.try_wait()?.and_then(|status| {
        status
            .code()
            .map(Ending::Exit)
            .or(status.signal().map(Ending::Signal))
    }))
}

/// Ends the launcher and what it started, gently first, so that it cancels its job.
fn stop(child: &mut Child) {
    let root = Root::live();
    // The time of its start tells a process from a later one with the same pid.
    let life = |pid: Pid| root.process(pid).life().filter(|life| !life.is_zombie);
    let all: BTreeMap<Pid, Life> = root
        .pids()
        .into_iter()
        .filter_map(|pid| Some((pid, life(pid)?)))
        .collect();
    let (mut family, mut next) = (vec![Pid(child.id())], 0);
    while let Some(&parent) = family.get(next) {
        family.extend(
            all.iter()
                .filter(|(_, life)| life.parent == parent)
                .map(|(pid, _)| *pid),
        );
        next += 1;
    }
    let is_alive = |pid: &Pid| {
        life(*pid)
            .zip(all.get(pid))
            .is_some_and(|(now, then)| now.started == then.started)
    };
    for signal in [Signal::TERM, Signal::KILL] {
        let living = family.iter().filter(|pid| is_alive(pid));
        living
            .filter_map(|pid| rustix::process::Pid::from_raw(pid.0 as i32))
            .for_each(|pid| _ = kill_process(pid, signal));
        let told = Instant::now();
        while family.iter().any(is_alive) && told.elapsed() < GRACE {
            thread::sleep(TICK / 5);
        }
    }
    let _ = child.try_wait();
}
