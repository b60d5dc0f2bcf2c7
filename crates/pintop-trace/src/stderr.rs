//! The way to a rank's stderr, for a collector that must not hold it open.
//!
//! Whoever reads a pipe or a terminal learns of its end only when every writer has closed it. So
//! the collector keeps only a reference (`O_PATH`), and opens that for the moment of a message. A
//! regular file keeps nobody waiting. Its descriptor is shared, so that a message gets its place
//! among the job's own.

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::FileTypeExt,
    },
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{FileType, Mode, OFlags},
};

/// A pipe that polls as writable takes this much whole.
const PIPE_BUF: usize = 4096;
const MAX_WAIT: Duration = Duration::from_millis(200);

pub struct Stderr {
    pub descriptor: OwnedFd,
    pub is_coloured: bool,
}

/// What `run` sends the collector of its own stderr.
pub fn reference() -> io::Result<OwnedFd> {
    if is_regular(io::stderr()) {
        return io::stderr().as_fd().try_clone_to_owned();
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::open("/proc/self/fd/2", flags, Mode::empty())?)
}

fn is_regular(file: impl AsFd) -> bool {
    rustix::fs::fstat(file).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file())
}

impl Stderr {
    /// `None` for a socket, for another user's pipe, and once the reader has gone.
    pub fn open(&self) -> Option<File> {
        if is_regular(&self.descriptor) {
            return self.descriptor.try_clone().ok().map(File::from);
        }
        let path = format!("/proc/self/fd/{}", self.descriptor.as_raw_fd());
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let opened = rustix::fs::open(path, flags, Mode::empty());
        opened.ok().map(File::from)
    }

    /// False if it cannot be opened. Text that nobody reads in time is dropped.
    pub fn print(&self, text: &str) -> bool {
        let Some(mut file) = self.open() else {
            return false;
        };
        let (deadline, timeout) = (Instant::now() + MAX_WAIT, MAX_WAIT.try_into().ok());
        for piece in text.as_bytes().chunks(PIPE_BUF) {
            let has_room = poll(&mut [PollFd::new(&file, PollFlags::OUT)], timeout.as_ref());
            if has_room != Ok(1) || file.write_all(piece).is_err() {
                return true;
            }
        }
        // Hydra drops whatever is still in a rank's pipe when that rank aborts.
        let is_pipe = file.metadata().is_ok_and(|it| it.file_type().is_fifo());
        let is_unread = || rustix::io::ioctl_fionread(&file).is_ok_and(|bytes| bytes > 0);
        while is_pipe && is_unread() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }
}
