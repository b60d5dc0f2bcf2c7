//! The job's stderr, which the parent keeps for the collector's messages.
//!
//! Whoever reads a pipe learns of its end only when every writer has closed it. So when the command
//! closes its stderr and runs on, the parent closes it too.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use pintop_core::units::Pid;
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{FileType, Mode, OFlags, RawDir, Stat},
};

use super::{child, witness::path_in_proc};

/// A pipe that polls as writable takes this much without blocking.
const PIPE_BUF: usize = 4096;
const LONGEST_WAIT: Duration = Duration::from_millis(200);

pub struct Stderr {
    is_open: bool,
    /// What it is, if it is a pipe or a socket.
    pipe: Option<Stat>,
    started: Instant,
    next_check: Instant,
}

impl Stderr {
    pub fn new() -> Self {
        let has_reader = |about: &Stat| {
            matches!(
                FileType::from_raw_mode(about.st_mode),
                FileType::Fifo | FileType::Socket
            )
        };
        Self {
            is_open: true,
            pipe: rustix::fs::fstat(io::stderr()).ok().filter(has_reader),
            started: Instant::now(),
            next_check: Instant::now() + LONGEST_WAIT,
        }
    }

    /// Text that nobody reads in time is dropped, since signals have to be passed on meanwhile.
    pub fn print(&mut self, text: &[u8]) {
        let (mut stderr, timeout) = (io::stderr(), LONGEST_WAIT.try_into().ok());
        for piece in text.chunks(PIPE_BUF).filter(|_| self.is_open) {
            if poll(
                &mut [PollFd::new(&stderr, PollFlags::OUT)],
                timeout.as_ref(),
            ) != Ok(1)
            {
                return;
            }
            let _ = stderr.write_all(piece);
        }
    }

    /// Waits briefly until the launcher has taken what is in the pipe.
    pub fn await_reader(&self) {
        let deadline = Instant::now() + LONGEST_WAIT;
        let is_pipe = self
            .pipe
            .is_some_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo);
        let is_unread = || rustix::io::ioctl_fionread(io::stderr()).is_ok_and(|bytes| bytes > 0);
        while is_pipe && is_unread() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn until_check(&self) -> Option<Duration> {
        self.pipe
            .map(|_| self.next_check.saturating_duration_since(Instant::now()))
    }

    /// Closes the pipe if the command has. The checks thin out as the job ages.
    pub fn follow(&mut self, command: Pid) {
        let Some(pipe) = self.pipe.filter(|_| Instant::now() >= self.next_check) else {
            return;
        };
        let pause = (self.started.elapsed() / 10).clamp(LONGEST_WAIT, Duration::from_secs(5));
        self.next_check = Instant::now() + pause;
        if holds(command, &pipe) == Some(false) {
            (self.is_open, self.pipe) = (false, None);
            child::close_all(&[2]);
        }
    }
}

/// Whether any of its descriptors is that pipe; `None` if they cannot be read, as while it exits.
fn holds(pid: Pid, pipe: &Stat) -> Option<bool> {
    let mut path = [0; 48];
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let directory =
        rustix::fs::open(path_in_proc(&mut path, pid, "fd")?, flags, Mode::empty()).ok()?;
    let is_pipe = |name: &std::ffi::CStr| {
        let about = rustix::fs::statat(&directory, name, rustix::fs::AtFlags::empty());
        about.is_ok_and(|it| (it.st_dev, it.st_ino) == (pipe.st_dev, pipe.st_ino))
    };
    if is_pipe(c"2") {
        return Some(true);
    }
    let mut buffer = [std::mem::MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(&directory, &mut buffer);
    while let Some(entry) = entries.next() {
        if is_pipe(entry.ok()?.file_name()) {
            return Some(true);
        }
    }
    // A process that is exiting loses its program before its descriptors.
    let program = rustix::fs::stat(path_in_proc(&mut path, pid, "exe")?);
    program.ok().map(|_| false)
}
