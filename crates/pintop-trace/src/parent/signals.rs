//! Gives the command each signal once, whether it was sent to us or to everybody.
//!
//! A signal does not say which. So a witness, a second child that only blocks signals, stays in our
//! process group and cgroup: what it got too, the command has had already.
#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    io::{self, Read, Write},
    mem,
    os::{fd::AsRawFd, unix::net::UnixStream},
    ptr,
    thread::sleep,
    time::{Duration, Instant},
};

use libc::{c_char, c_int};
use pintop_core::{evidence::Ending, units::Pid};

/// Slurm signals a job's processes one after another.
const STRAGGLERS: Duration = Duration::from_millis(50);

/// How long a command may take to handle a request to stop.
const HANDLING: Duration = Duration::from_secs(2);

const WITNESS: &CStr = c"signal-witness";

unsafe extern "C" {
    /// The C library's `argv[0]`.
    static program_invocation_name: *mut c_char;
}

pub struct Relay {
    witness: UnixStream,
    witness_pid: libc::pid_t,
}

fn set_of(signal: Option<c_int>) -> libc::sigset_t {
    // SAFETY: plain calls on a zeroed C struct.
    unsafe {
        let mut set = mem::zeroed();
        match signal {
            Some(signal) => libc::sigaddset(&mut set, signal),
            None => libc::sigfillset(&mut set),
        };
        set
    }
}

/// Takes a blocked signal if it is pending. Async-signal-safe.
fn take(signal: c_int) -> bool {
    // SAFETY: the pointers are to live C structs.
    unsafe {
        libc::sigtimedwait(
            &set_of(Some(signal)),
            ptr::null_mut(),
            &libc::timespec {
                tv_sec: 0,
                tv_nsec: 0,
            },
        ) == signal
    }
}

impl Relay {
    /// Blocks all signals, in this thread and every later one.
    pub fn start() -> io::Result<Self> {
        let (witness, theirs) = UnixStream::pair()?;
        witness.set_read_timeout(Some(Duration::from_secs(2)))?;
        let line: usize = std::env::args_os().map(|word| word.len() + 1).sum();
        // SAFETY: the child makes only async-signal-safe calls on its own descriptors, and never
        // returns. It ends when our end of the socket closes. The kernel lays the arguments
        // out back to back, `line` bytes in all, and the child has no further use for its
        // copy of them.
        let witness_pid = unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &set_of(None), ptr::null_mut());
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let pid = libc::fork();
            if pid == 0 {
                // Under another name, so that `pkill pintop` counts as a signal to the parent
                // alone.
                libc::prctl(libc::PR_SET_NAME, WITNESS.as_ptr());
                program_invocation_name.write_bytes(0, line);
                program_invocation_name
                    .copy_from(WITNESS.as_ptr(), WITNESS.count_bytes().min(line - 1));
                libc::close(witness.as_raw_fd());
                let (fd, mut question) = (theirs.as_raw_fd(), [0u8; 2]);
                while libc::read(fd, question.as_mut_ptr().cast(), 2) == 2 {
                    question[0] = take(question[0].into()).into();
                    libc::write(fd, question.as_ptr().cast(), 2);
                }
                libc::_exit(0);
            }
            pid
        };
        if witness_pid < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(Self {
                witness,
                witness_pid,
            })
        }
    }

    /// Questions are numbered, so that a late answer is not taken for the next one's.
    fn witness_got(&self, signal: c_int, asked: &mut u8) -> bool {
        *asked = asked.wrapping_add(1);
        let (mut socket, mut answer) = (&self.witness, [0; 2]);
        let mut ask = || {
            socket.write_all(&[signal as u8, *asked])?;
            loop {
                socket.read_exact(&mut answer)?;
                if answer[1] == *asked {
                    return io::Result::Ok(answer[0] == 1);
                }
            }
        };
        ask().unwrap_or(false)
    }

    fn reached_everybody(&self, signal: c_int, asked: &mut u8) -> bool {
        let got = self.witness_got(signal, asked) || {
            sleep(STRAGGLERS);
            self.witness_got(signal, asked)
        };
        // Signals of one kind merge while they are pending, so the witness cannot count a burst of
        // them.
        while got && signal < libc::SIGRTMIN() && take(signal) {
            self.witness_got(signal, asked);
        }
        got
    }

    pub fn until_end_of(self, child: Pid) -> Ending {
        let child = child.0 as libc::pid_t;
        let (mut asked, mut told_to_stop, mut stopped_by) = (0, None::<Instant>, None);
        loop {
            let mut status = 0;
            // SAFETY: `status` is a live int.
            while unsafe {
                libc::waitpid(
                    child,
                    &mut status,
                    libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED,
                )
            } == child
            {
                if libc::WIFEXITED(status) {
                    return Ending::Exit(libc::WEXITSTATUS(status));
                } else if libc::WIFSIGNALED(status) {
                    return Ending::Signal(libc::WTERMSIG(status));
                }
                stopped_by = libc::WIFSTOPPED(status).then(|| libc::WSTOPSIG(status));
            }
            // A shell waits for us to stop. If only the command was stopped, nobody would continue
            // us; and a command that handles the request stops itself at once or not at
            // all.
            let stops = told_to_stop
                .zip(stopped_by)
                .is_some_and(|(when, by)| by != libc::SIGSTOP || when.elapsed() < HANDLING);
            let (signal, sender) = match stops {
                true if take(libc::SIGCONT) => (libc::SIGCONT, 0),
                true => {
                    // SAFETY: a plain call.
                    unsafe { libc::raise(libc::SIGSTOP) };
                    next_signal()
                }
                false => next_signal(),
            };
            match signal {
                libc::SIGCHLD => continue,
                libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => {
                    told_to_stop = Some(Instant::now())
                }
                libc::SIGCONT => told_to_stop = None,
                _ => {}
            }
            let reached_everybody = self.reached_everybody(signal, &mut asked);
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
}

/// The next signal that we did not cause ourselves, as by writing to a closed pipe, and who sent
/// it.
fn next_signal() -> (c_int, libc::pid_t) {
    loop {
        // SAFETY: the pointers are to live C structs, and `si_pid` is set for SI_USER.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let signal = libc::sigwaitinfo(&set_of(None), &mut info);
            let sender = if info.si_code == libc::SI_USER {
                info.si_pid()
            } else {
                0
            };
            if signal > 0 && sender != libc::getpid() {
                return (signal, sender);
            }
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // SAFETY: the witness is our child and not reaped yet.
        unsafe {
            libc::kill(self.witness_pid, libc::SIGKILL);
            libc::waitpid(self.witness_pid, ptr::null_mut(), 0);
        }
    }
}
