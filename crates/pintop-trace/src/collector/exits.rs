//! Learns from the kernel how a process ended, without being its parent.
//!
//! `/proc/PID/stat` has the status from the start of a process's exit until its parent reaps it. The
//! library has the kernel wake us at that start, which is nearly always early enough. A pidfd fires
//! only when the parent is told; from Linux 6.15 it keeps the status afterwards.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    fs::File,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    sync::{Arc, Mutex},
};

use pintop_core::{evidence::Ending, units::Pid};
use rustix::process::{PidfdFlags, pidfd_open};

use super::news::{Gone, Inbox, News};
use crate::{shared::Bell, stderr::Stderr, threads::lock};

pub struct Exits {
    watched: Mutex<BTreeMap<Pid, Watched>>,
    inbox: Arc<Inbox>,
}

struct Watched {
    /// Both stay with this process if its number is used again.
    stat: Option<File>,
    /// `None` before Linux 5.3, where only a sample finds that a process has gone.
    pidfd: Option<Arc<OwnedFd>>,
    stderr: Option<Arc<Stderr>>,
}

enum Life {
    Running,
    Over(Option<Ending>),
}

impl Exits {
    pub fn new(inbox: Arc<Inbox>) -> Self {
        Self {
            watched: Mutex::default(),
            inbox,
        }
    }

    /// Call [`Self::look_at`] first, in case an earlier process had that number.
    pub fn watch(&self, pid: Pid, stderr: Option<Arc<Stderr>>) {
        let raw = rustix::process::Pid::from_raw(pid.0 as i32);
        let pidfd = || raw.and_then(|raw| pidfd_open(raw, PidfdFlags::empty()).ok());
        lock(&self.watched).entry(pid).or_insert_with(|| Watched {
            stat: File::open(format!("/proc/{pid}/stat")).ok(),
            pidfd: pidfd().map(Arc::new),
            stderr,
        });
    }

    /// Each becomes readable when its process has ended.
    pub fn pidfds(&self) -> Vec<(Pid, Arc<OwnedFd>)> {
        let of = |(pid, it): (&Pid, &Watched)| Some((*pid, it.pidfd.clone()?));
        lock(&self.watched).iter().filter_map(of).collect()
    }

    /// The thread that the kernel wakes. It does not say for whom.
    pub fn await_all(&self, bell: Bell) {
        loop {
            bell.await_exit();
            // Ranks often die together, and we are not woken while we look.
            while self.look_at_all() {}
        }
    }

    /// True if any has ended.
    pub fn look_at_all(&self) -> bool {
        let pids: Vec<Pid> = lock(&self.watched).keys().copied().collect();
        let ended = pids.into_iter().filter(|pid| self.look_at(*pid, false));
        ended.count() > 0
    }

    /// Tells the main thread if the process has ended, and returns whether it has.
    pub fn look_at(&self, pid: Pid, has_pidfd_fired: bool) -> bool {
        let mut watched = lock(&self.watched);
        let ending = match watched.get(&pid).map(Watched::life) {
            Some(Life::Over(ending)) => ending,
            Some(Life::Running) if has_pidfd_fired => None,
            _ => return false,
        };
        let is_crash = matches!(ending, Some(it @ Ending::Signal(_)) if !it.was_told_to());
        let stderr = watched.remove(&pid).and_then(|it| it.stderr);
        self.inbox.send(News::Gone(Gone {
            open_stderr: stderr.filter(|_| is_crash).and_then(|it| it.open()),
            ..Gone::new(pid, ending)
        }));
        true
    }
}

impl Watched {
    fn life(&self) -> Life {
        let Some(stat) = &self.stat else {
            return Life::Running;
        };
        let mut buffer = [0; 1024];
        match stat.read_at(&mut buffer, 0) {
            Ok(length) => life_in(&String::from_utf8_lossy(&buffer[..length])),
            Err(_) => Life::Over(self.pidfd.as_deref().and_then(kept_ending)),
        }
    }
}

/// From the text of `/proc/PID/stat`, whose fields proc(5) numbers.
fn life_in(stat: &str) -> Life {
    const PF_EXITING: u64 = 4;
    let fields: Vec<&str> = stat
        .rsplit(") ")
        .next()
        .unwrap_or_default()
        .split(' ')
        .collect();
    let field = |number: usize| fields.get(number - 3)?.trim().parse::<u64>().ok();
    let (flags, threads, wchan, status) = (field(9), field(20), field(35), field(52));
    // A first thread that has left by itself shows the signal that has stopped the others.
    let is_stop = matches!(status, Some(19..=22));
    match status.filter(|_| flags.is_some_and(|it| it & PF_EXITING != 0) && !is_stop) {
        Some(status @ 1..) => Life::Over(Some(Ending::from_wait_status(status as i32))),
        // The status also reads 0 for those who may not know it, and then so does `wchan`.
        Some(0) if fields[0] == "Z" && threads == Some(1) => {
            Life::Over((wchan == Some(1)).then_some(Ending::Exit(0)))
        }
        _ => Life::Running,
    }
}

/// What Linux 6.15 and later keep of a process that has been reaped.
fn kept_ending(pidfd: &OwnedFd) -> Option<Ending> {
    const PIDFD_GET_INFO: u32 = 0xc040_ff0b;
    const PIDFD_INFO_EXIT: u64 = 8;
    #[repr(C)]
    struct Information {
        mask: u64,
        ids: [u32; 13],
        status: i32,
    }
    let mut information = Information {
        mask: PIDFD_INFO_EXIT,
        ids: [0; 13],
        status: 0,
    };
    // SAFETY: it is the first version of `struct pidfd_info`, whose size the request states.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), PIDFD_GET_INFO as _, &mut information) };
    (result == 0 && information.mask & PIDFD_INFO_EXIT != 0)
        .then(|| Ending::from_wait_status(information.status))
}
