//! Starts the command with what it would have inherited without us.
#![allow(unsafe_code)]

use std::{io, mem, os::unix::process::CommandExt, process::Command, ptr, sync::OnceLock};

/// What our launcher gave us, and Rust's runtime has changed since.
#[derive(Clone, Copy)]
struct Inherited {
    mask: libc::sigset_t,
    on_broken_pipe: libc::sighandler_t,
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
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
            Inherited {
                mask,
                on_broken_pipe: action.sa_sigaction,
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
        on_broken_pipe,
        is_closed,
    }) = INHERITED.get()
    else {
        return;
    };
    // SAFETY: the closure makes only async-signal-safe calls, and the handler is SIG_DFL or
    // SIG_IGN.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGPIPE, on_broken_pipe);
            for (fd, _) in (0..).zip(is_closed).filter(|(_, is_closed)| *is_closed) {
                libc::close(fd);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
            Ok(())
        });
    }
}

/// Replaces this process with the command; returns only if that fails.
pub fn become_command(mut command: Command) -> io::Error {
    restore_inherited(&mut command);
    command.exec()
}
