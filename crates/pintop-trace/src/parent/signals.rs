//! Gives the command each signal once, whether it was sent to the parent or to everybody.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use libc::c_int;
use pintop_core::{evidence::Ending, units::Pid};
use pintop_node::Root;

use super::witness::{Received, Signals, Witness};

/// Slurm signals a job's processes one after another.
const STRAGGLERS: Duration = Duration::from_millis(50);
const WITNESS_WAIT: Duration = Duration::from_secs(2);

/// These launchers signal a rank's whole process group, or all of its processes. Under them the
/// sender tells all that a witness would, and a node is spared a task for each rank.
const SIGNAL_EVERYBODY: &[&str] = &[
    "slurmstepd",
    "orted",
    "orterun",
    "prted",
    "prterun",
    "prte",
    "hydra_pmi_proxy",
];

pub struct Relay {
    signals: Signals,
    witness: Option<Witness>,
    /// The launcher, if it is one of those.
    launcher: Option<libc::pid_t>,
    /// A bit for each signal that the witness has got and we have not yet.
    witnessed: u64,
}

fn bit(signal: c_int) -> u64 {
    1 << ((signal - 1) & 63)
}

impl Relay {
    /// `inherited` are the job's descriptors.
    pub fn start(inherited: &[i32]) -> io::Result<Self> {
        let signals = Signals::block_all()?;
        let launcher = rustix::process::getppid()
            .map(|pid| pid.as_raw_pid())
            .filter(|pid| {
                let root = Root::live();
                let program = root
                    .link(&format!("/proc/{pid}/exe"))
                    .or(root.line(&format!("/proc/{pid}/comm")));
                program.is_some_and(|path| {
                    SIGNAL_EVERYBODY.contains(&path.rsplit('/').next().unwrap_or_default())
                })
            });
        // Slurm signals only the script of a batch job, when it is asked to (`--signal=B:USR1`).
        let launcher = launcher.filter(|pid| {
            let title = Root::live()
                .text(&format!("/proc/{pid}/cmdline"))
                .unwrap_or_default();
            let is_in_a_step =
                std::env::var_os("SLURM_STEP_ID").is_some() && !title.contains(".batch]");
            is_in_a_step || !title.contains("slurmstepd")
        });
        let witness = launcher
            .is_none()
            .then(|| Witness::start(&signals, inherited))
            .transpose()?;
        Ok(Self {
            signals,
            witness,
            launcher,
            witnessed: 0,
        })
    }

    pub fn signals(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    pub fn witness(&self) -> Option<BorrowedFd<'_>> {
        self.witness.as_ref().map(AsFd::as_fd)
    }

    /// Deals with all that has happened. Returns how the command ended, if it has.
    pub fn work(&mut self, child: Pid) -> Option<Ending> {
        loop {
            self.hear_witness(false);
            let witnessed =
                (self.witnessed != 0).then(|| self.witnessed.trailing_zeros() as c_int + 1);
            let received = match witnessed {
                Some(signal) => self.signals.take(signal, STRAGGLERS),
                None => self.signals.next(),
            };
            match (received, witnessed) {
                (Some(received), _) => self.pass_on(received, child),
                // It went to our children only, and says nothing of the next one that we get.
                (None, Some(signal)) => self.witnessed &= !bit(signal),
                (None, None) => {}
            }
            let mut status = 0;
            // SAFETY: `status` is a live int.
            let changed = unsafe {
                libc::waitpid(child.0 as i32, &mut status, libc::WNOHANG | libc::WUNTRACED)
            };
            match changed {
                1.. if libc::WIFEXITED(status) => {
                    return Some(Ending::Exit(libc::WEXITSTATUS(status)));
                }
                1.. if libc::WIFSIGNALED(status) => {
                    return Some(Ending::Signal(libc::WTERMSIG(status)));
                }
                1.. => self.stop_with(child),
                _ if received.is_none() && witnessed.is_none() => return None,
                _ => {}
            }
        }
    }

    /// A shell waits for us to stop when the command does. The witness continues us if only the
    /// command is continued.
    fn stop_with(&mut self, child: Pid) {
        let Some(witness) = &self.witness else { return };
        witness.ask(Some(child));
        self.hear_witness(true);
        // SAFETY: a plain call.
        unsafe { libc::raise(libc::SIGSTOP) };
        self.ask_witness();
    }

    fn ask_witness(&mut self) {
        self.witness.iter().for_each(|witness| witness.ask(None));
        self.hear_witness(true);
    }

    fn hear_witness(&mut self, until_answer: bool) {
        let longest = if until_answer {
            WITNESS_WAIT
        } else {
            Duration::ZERO
        };
        while let Some(witness) = &self.witness {
            match witness.next(longest) {
                Ok(None) => return,
                Ok(Some(0)) if until_answer => return,
                Ok(Some(0)) => {}
                Ok(Some(signal)) => self.witnessed |= bit(signal),
                Err(_) => self.witness = None,
            }
        }
    }

    fn reached_everybody(&mut self, Received { signal, sender }: Received) -> bool {
        if let Some(launcher) = self.launcher {
            return sender == launcher || sender == 0 && signal != libc::SIGALRM;
        }
        for pause in [Duration::ZERO, STRAGGLERS] {
            if self.witnessed & bit(signal) == 0 {
                std::thread::sleep(pause);
                self.ask_witness();
            }
        }
        let was_witnessed = self.witnessed & bit(signal) != 0;
        // Signals of one kind merge while they are pending, so the witness cannot count a burst.
        while was_witnessed && self.signals.take(signal, Duration::ZERO).is_some() {
            self.ask_witness();
        }
        self.witnessed &= !bit(signal);
        was_witnessed
    }

    fn pass_on(&mut self, received: Received, child: Pid) {
        let (Received { signal, sender }, child) = (received, child.0 as libc::pid_t);
        // We cause some ourselves, as by writing to a closed pipe.
        let is_our_own = sender == std::process::id() as libc::pid_t
            || self
                .witness
                .as_ref()
                .is_some_and(|witness| witness.pid == sender);
        if signal == libc::SIGCHLD || is_our_own {
            self.witnessed &= !bit(signal);
            return;
        }
        // With no witness, a rank's `kill(0, ...)` must not be taken for a signal to its launcher.
        let reached_everybody =
            self.launcher.is_some() && sender == child || self.reached_everybody(received);
        // SAFETY: plain calls. The child is not reaped yet, so its id is still its own.
        unsafe {
            // In our place as the group's leader, the command could not have left the group.
            let has_left =
                libc::getpgid(child) != libc::getpgrp() && libc::getpgrp() == libc::getpid();
            match (reached_everybody, sender == child) {
                (false, true) => libc::kill(libc::getppid(), signal),
                (false, false) => libc::kill(child, signal),
                (true, false) if has_left => libc::kill(child, signal),
                (true, _) => 0,
            };
        }
    }
}
