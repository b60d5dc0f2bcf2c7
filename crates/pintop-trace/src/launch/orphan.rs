//! Starts the collector so that the command, which this process is about to become, never knows of
//! it: it gets no SIGCHLD, and its `wait` finds no such child.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_char, c_int, c_void},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::ffi::OsStringExt,
    },
    ptr,
};

use pintop_abi::link::COLLECT;
use pintop_node::Root;
use rustix::process;

/// All that the children need, made ready so that they only make system calls.
struct Plan {
    listener: c_int,
    environment: Vec<*const c_char>,
    /// The descriptors to close, if the process in between stays as the collector's parent.
    to_close: Option<Vec<c_int>>,
    second_stack: *mut c_void,
}

const STACK_WORDS: usize = 4096;

/// `listener` becomes the collector's stdin, and `variable` is added to its environment.
///
/// A process in between starts it and exits. Process 1 or a subreaper would then adopt the
/// collector, so under those the process in between stays. It is a "clone child", one that has no
/// exit signal, which a plain `wait` does not see.
pub fn start_collector(listener: BorrowedFd, variable: (&str, &str)) -> io::Result<()> {
    let others = std::env::vars_os().filter(|(name, _)| name != variable.0);
    let entries = others.chain([(variable.0.into(), variable.1.into())]);
    let entries = entries.map(|(name, value)| [name.into_vec(), value.into_vec()].join(&b'='));
    let entries = entries.map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let pointers = entries.iter().map(|entry| entry.as_ptr());

    let stays = process::getpid().is_init() || process::child_subreaper()?.is_some();
    let open = || Root::live().names("/proc/self/fd").into_iter();
    let mut stacks = vec![0u128; 2 * STACK_WORDS];
    let first_stack = stacks.as_mut_ptr_range().end;
    let mut plan = Plan {
        listener: listener.as_raw_fd(),
        environment: pointers.chain([ptr::null()]).collect(),
        to_close: stays.then(|| open().filter_map(|name| name.parse().ok()).collect()),
        second_stack: first_stack.wrapping_sub(STACK_WORDS).cast(),
    };
    let flags = if stays { 0 } else { SHARE_AND_WAIT };
    // SAFETY: this process has one thread. A child has either its own copy of the plan and the
    // stacks, or ours while we are suspended.
    unsafe {
        let child = libc::clone(between, first_stack.cast(), flags, (&raw mut plan).cast());
        if child < 0 {
            return Err(io::Error::last_os_error());
        }
        if !stays {
            libc::waitpid(child, ptr::null_mut(), libc::__WCLONE);
        }
    }
    Ok(())
}

const SHARE_AND_WAIT: c_int = libc::CLONE_VM | libc::CLONE_VFORK;

extern "C" fn between(plan: *mut c_void) -> c_int {
    // SAFETY: `start_collector` passes a `Plan`; the rest are plain system calls.
    unsafe {
        // Signals to the whole job must leave the collector to record how it ended.
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
        libc::setsid();
        let Plan {
            to_close,
            second_stack,
            ..
        } = &*plan.cast::<Plan>();
        let flags = SHARE_AND_WAIT | libc::SIGCHLD;
        let collector = libc::clone(become_collector, *second_stack, flags, plan);
        if let Some(descriptors) = to_close.as_ref().filter(|_| collector > 0) {
            descriptors.iter().for_each(|fd| _ = libc::close(*fd));
            libc::waitpid(collector, ptr::null_mut(), 0);
        }
    }
    0
}

extern "C" fn become_collector(plan: *mut c_void) -> c_int {
    // SAFETY: `between` passes a `Plan`, and the lists end with null.
    unsafe {
        let plan = &*plan.cast::<Plan>();
        libc::dup2(plan.listener, 0);
        // The job's pipes must not wait for the collector's start.
        libc::close(1);
        libc::close(2);
        let arguments = [c"pintop".as_ptr(), COLLECT.as_ptr(), ptr::null()];
        libc::execve(
            c"/proc/self/exe".as_ptr(),
            arguments.as_ptr(),
            plan.environment.as_ptr(),
        );
    }
    127
}
