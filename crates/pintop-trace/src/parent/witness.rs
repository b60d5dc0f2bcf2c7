//! A second child of the parent that only notes the signals that it gets.
//!
//! A signal does not say whether it was sent to one process or to many. The witness is in the same
//! process group and cgroup as the command, so what it got too, the command has had already.
#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    io::{self, Write},
    mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr,
    time::Duration,
};

use libc::{c_char, c_int};
use pintop_core::units::Pid;
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{Mode, OFlags},
    net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType},
};

use super::child;

const NAME: &CStr = c"signal-witness";

unsafe extern "C" {
    /// The C library's `argv[0]`.
    static program_invocation_name: *mut c_char;
}

/// A signal, and who sent it with `kill`, or 0.
#[derive(Clone, Copy)]
pub struct Received {
    pub signal: c_int,
    pub sender: libc::pid_t,
}

/// All signals of this process, which stay blocked.
pub struct Signals(OwnedFd);

impl Signals {
    pub fn block_all() -> io::Result<Self> {
        // SAFETY: plain calls on a zeroed C struct, and a new descriptor.
        unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_BLOCK, &all, ptr::null_mut());
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            match libc::signalfd(-1, &all, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                ..0 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    pub fn next(&self) -> Option<Received> {
        // SAFETY: the struct is all integers, and the kernel fills it whole or not at all.
        unsafe {
            let mut info: libc::signalfd_siginfo = mem::zeroed();
            let read = libc::read(
                self.0.as_raw_fd(),
                (&raw mut info).cast(),
                size_of_val(&info),
            );
            (read > 0).then_some(Received {
                signal: info.ssi_signo as c_int,
                sender: if info.ssi_code <= libc::SI_USER {
                    info.ssi_pid as libc::pid_t
                } else {
                    0
                },
            })
        }
    }

    /// Takes that signal if it is pending, or comes within `longest`.
    pub fn take(&self, signal: c_int, longest: Duration) -> Option<Received> {
        let timeout = libc::timespec {
            tv_sec: 0,
            tv_nsec: longest.subsec_nanos().into(),
        };
        // SAFETY: the pointers are to live C structs.
        unsafe {
            let (mut only, mut info) = (mem::zeroed(), mem::zeroed::<libc::siginfo_t>());
            libc::sigaddset(&mut only, signal);
            (libc::sigtimedwait(&only, &mut info, &timeout) == signal).then(|| Received {
                signal,
                sender: if info.si_code <= libc::SI_USER {
                    info.si_pid()
                } else {
                    0
                },
            })
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// What the witness says: a signal that it got, or 0 once it has told all up to a question.
pub type Note = c_int;

pub struct Witness {
    socket: OwnedFd,
    pub pid: libc::pid_t,
}

impl Witness {
    /// `inherited` are the job's descriptors, which it closes.
    pub fn start(signals: &Signals, inherited: &[i32]) -> io::Result<Self> {
        let (socket, theirs) = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let line: usize = std::env::args_os().map(|word| word.len() + 1).sum();
        // SAFETY: this process has one thread. The kernel lays the arguments out back to back,
        // `line` bytes in all, and the child has no further use for its copy of them.
        unsafe {
            match libc::fork() {
                0 => {
                    // Under another name, so that `pkill pintop` counts as a signal to the parent
                    // alone.
                    libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
                    program_invocation_name.write_bytes(0, line);
                    program_invocation_name
                        .copy_from(NAME.as_ptr(), NAME.count_bytes().min(line - 1));
                    child::close_all(inherited);
                    child::close_all(&[2, socket.as_raw_fd()]);
                    watch(signals, &theirs);
                    libc::_exit(0)
                }
                ..0 => Err(io::Error::last_os_error()),
                pid => Ok(Self { socket, pid }),
            }
        }
    }

    /// Has it tell what it has got so far. Until the next question, it also continues the parent
    /// when `stopped` runs again or ends.
    pub fn ask(&self, stopped: Option<Pid>) {
        send(&self.socket, stopped.map_or(0, |pid| pid.0 as c_int));
    }

    /// `Err` if it has gone.
    pub fn next(&self, longest: Duration) -> io::Result<Option<Note>> {
        receive(&self.socket, Some(longest))
    }
}

impl AsFd for Witness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the witness is our child and not reaped yet.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, ptr::null_mut(), 0);
        }
    }
}

fn send(socket: &OwnedFd, number: c_int) {
    let _ = rustix::net::send(
        socket,
        &number.to_ne_bytes(),
        SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
    );
}

fn receive(socket: &OwnedFd, longest: Option<Duration>) -> io::Result<Option<c_int>> {
    let timeout = longest.and_then(|it| it.try_into().ok());
    let _ = poll(&mut [PollFd::new(socket, PollFlags::IN)], timeout.as_ref());
    let mut bytes = [0; 4];
    match rustix::net::recv(socket, &mut bytes, RecvFlags::DONTWAIT) {
        Ok((4, _)) => Ok(Some(c_int::from_ne_bytes(bytes))),
        Err(rustix::io::Errno::AGAIN) => Ok(None),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// The witness's life. It ends when the parent's end of the socket closes.
fn watch(signals: &Signals, socket: &OwnedFd) {
    let mut stopped = None;
    loop {
        let timeout = stopped.and_then(|_| Duration::from_millis(100).try_into().ok());
        let mut entries = [
            PollFd::new(signals, PollFlags::IN),
            PollFd::new(socket, PollFlags::IN),
        ];
        let _ = poll(&mut entries, timeout.as_ref());
        let Ok(question) = receive(socket, Some(Duration::ZERO)) else {
            return;
        };
        while let Some(received) = signals.next() {
            send(socket, received.signal);
        }
        if let Some(pid) = question {
            stopped = (pid != 0).then_some(Pid(pid as u32));
            send(socket, 0);
        }
        let parent = rustix::process::getppid();
        let is_left_stopped = |parent: &rustix::process::Pid| {
            stopped.is_some_and(|pid| !is_stopped(pid))
                && is_stopped(Pid(parent.as_raw_pid() as u32))
        };
        if let Some(parent) = parent.filter(is_left_stopped) {
            let _ = rustix::process::kill_process(parent, rustix::process::Signal::CONT);
        }
    }
}

/// `/proc/PID/FILE`, made without allocating.
pub fn path_in_proc<'a>(buffer: &'a mut [u8; 48], pid: Pid, file: &str) -> Option<&'a CStr> {
    write!(&mut buffer[..], "/proc/{}/{file}\0", pid.0).ok()?;
    CStr::from_bytes_until_nul(buffer).ok()
}

pub fn is_stopped(pid: Pid) -> bool {
    let state = || {
        let (mut path, mut stat) = ([0; 48], [0; 128]);
        let file = rustix::fs::open(
            path_in_proc(&mut path, pid, "stat")?,
            OFlags::CLOEXEC,
            Mode::empty(),
        )
        .ok()?;
        rustix::io::read(file, &mut stat).ok()?;
        stat.get(memchr::memrchr(b')', &stat)? + 2).copied()
    };
    matches!(state(), Some(b'T' | b't'))
}
