//! Starts the command with what it would have inherited without us, and ends as it ended.
#![allow(unsafe_code)]

use std::{
    io, mem,
    os::unix::process::CommandExt,
    process::{Child, Command},
    ptr,
    sync::OnceLock,
};

use pintop_core::{evidence::Ending, units::Bytes};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};

/// What our launcher gave us, and Rust's runtime or we ourselves have changed since.
#[derive(Clone, Copy)]
struct Inherited {
    mask: libc::sigset_t,
    handlers: [(libc::c_int, libc::sighandler_t); 2],
    is_closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Runs before `main`, which ignores SIGPIPE and opens /dev/null on closed standard descriptors.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: these calls only read the process's state into zeroed C structs.
        let inherited = unsafe {
            let mut mask = mem::zeroed();
            libc::sigprocmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            let handlers = [libc::SIGPIPE, libc::SIGCHLD].map(|signal| {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                (signal, action.sa_sigaction)
            });
            Inherited {
                mask,
                handlers,
                is_closed: [0, 1, 2].map(|fd| libc::fcntl(fd, libc::F_GETFD) < 0),
            }
        };
        let _ = INHERITED.set(inherited);
    }
    remember
};

/// Gives a command the signal mask, ignored signals and closed descriptors that we were started
/// with.
fn restore_inherited(command: &mut Command) {
    let Some(&Inherited {
        mask,
        handlers,
        is_closed,
    }) = INHERITED.get()
    else {
        return;
    };
    // SAFETY: the closure makes only async-signal-safe calls, and the handlers are SIG_DFL or
    // SIG_IGN.
    unsafe {
        command.pre_exec(move || {
            for (signal, handler) in handlers {
                libc::signal(signal, handler);
            }
            for (fd, _) in (0..).zip(is_closed).filter(|(_, is_closed)| *is_closed) {
                libc::close(fd);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
            Ok(())
        });
    }
}

pub fn limit_memlock(command: &mut Command, soft: Option<Option<Bytes>>) {
    let Some(soft) = soft else { return };
    let limit = Rlimit {
        current: soft.map(|bytes| bytes.0),
        ..process::getrlimit(Resource::Memlock)
    };
    // SAFETY: one system call. If it is refused, the command runs under the limit that it had.
    unsafe { command.pre_exec(move || process::setrlimit(Resource::Memlock, limit).or(Ok(()))) };
}

/// The command dies with us, as it would have died of whatever kills us.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let parent = process::getpid();
    // SAFETY: the closure makes only system calls.
    unsafe {
        command.pre_exec(move || {
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            if process::getppid() == Some(parent) {
                Ok(())
            } else {
                Err(io::ErrorKind::Interrupted.into())
            }
        });
    }
    restore_inherited(command);
    command.spawn()
}

/// Starts a program that is nobody's child, in a session of its own.
pub fn spawn_detached(command: &mut Command) -> io::Result<()> {
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe {
        command.pre_exec(|| match libc::fork() {
            0 => process::setsid().map(drop).map_err(Into::into),
            ..0 => Err(io::Error::last_os_error()),
            _ => libc::_exit(0),
        });
    }
    command.spawn()?.wait().map(drop)
}

/// Closes descriptors that nothing in this program owns.
pub fn close_all(descriptors: &[i32]) {
    for fd in descriptors {
        // SAFETY: as the caller promises.
        unsafe { libc::close(*fd) };
    }
}

/// Replaces this process with the command; returns only if that fails.
pub fn become_command(mut command: Command) -> io::Error {
    restore_inherited(&mut command);
    command.exec()
}

/// Exits with the command's status, or dies of its signal without a core file of our own.
pub fn end_as(ending: Ending) -> ! {
    let status = match ending {
        Ending::Exit(status) => status,
        Ending::Signal(signal) => {
            let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
            // SAFETY: plain calls on a zeroed C struct; the process ends here or just below.
            unsafe {
                let mut only = mem::zeroed();
                libc::sigaddset(&mut only, signal);
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
            }
            128 + signal
        }
        Ending::FromOutside | Ending::MpiAbort => 2,
    };
    std::process::exit(status)
}
