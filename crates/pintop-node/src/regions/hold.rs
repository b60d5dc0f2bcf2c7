//! Holds every thread of a process still for a moment.
//!
//! The tracer is a thread that lives for one hold, and the kernel lets the process go when that
//! thread ends. So a hold that succeeds, one that gives up on a thread, and one whose pintop is
//! killed all end the same way. No stop is ever consumed, so a signal that a thread stopped for is
//! still delivered.
#![allow(unsafe_code)]

use std::{
    collections::BTreeSet,
    io, mem, ptr, thread,
    time::{Duration, Instant},
};

use pintop_core::units::Pid;

use crate::{
    process::Proc,
    root::{field, number},
};

/// How long the threads that have stopped wait for those that have not.
const PROMPTLY: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_micros(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("thread {0} did not stop within {ms} ms", ms = PROMPTLY.as_millis())]
    Slow(Pid),
    #[error("pid {0} is already tracing it")]
    Traced(u64),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Does the work while no thread of the process runs, or not at all.
pub fn held<T: Send>(
    process: Proc,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> Result<T, Error> {
    hold(process, || stop_all(process), work)
}

/// The same for one thread, unless `is_safe` says no. It is asked right before the thread is told to
/// stop.
pub fn held_alone<T: Send>(
    process: Proc,
    thread: Pid,
    is_safe: impl FnOnce() -> bool + Send,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> Result<T, Error> {
    let stop = || match interrupt(process, thread, is_safe)? {
        true => await_stop(thread, Instant::now()),
        false => Err(io::Error::from(io::ErrorKind::ResourceBusy).into()),
    };
    hold(process, stop, work)
}

fn hold<T: Send>(
    process: Proc,
    stop: impl FnOnce() -> Result<(), Error> + Send,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> Result<T, Error> {
    let _unstoppable = NoJobControl::new();
    let trace = || (rustix::thread::gettid(), stop().and_then(|()| Ok(work()?)));
    let (tracer, result) = thread::scope(|scope| {
        let tracer = thread::Builder::new().spawn_scoped(scope, trace)?;
        io::Result::Ok(
            tracer
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    })?;
    // A thread can be joined a little before the kernel has finished with it.
    let task = process
        .root
        .path(&format!("/proc/self/task/{}", tracer.as_raw_nonzero()));
    while task.exists() {
        thread::sleep(POLL);
    }
    result
}

/// A thread can start another before it stops, so this goes on until the kernel's count of threads
/// is met.
fn stop_all(process: Proc) -> Result<(), Error> {
    let (mut held, mut started) = (BTreeSet::new(), None);
    loop {
        let mut stopping = Vec::new();
        for thread in process.threads() {
            if !held.contains(&thread) && interrupt(process, thread, || true)? {
                stopping.push(thread);
            }
        }
        let started = *started.get_or_insert_with(Instant::now);
        for thread in stopping {
            await_stop(thread, started)?;
            held.insert(thread);
        }
        let status = process.text("status").map_err(|error| error.cause)?;
        let has_dead_leader = is_dead(&status) && !held.contains(&process.pid);
        if number(&status, "Threads") == Some(held.len() as u64 + u64::from(has_dead_leader)) {
            return Ok(());
        }
        if started.elapsed() > PROMPTLY {
            return Err(Error::Slow(process.pid));
        }
    }
}

fn await_stop(thread: Pid, started: Instant) -> Result<(), Error> {
    while !has_stopped(thread)? {
        if started.elapsed() > PROMPTLY {
            return Err(Error::Slow(thread));
        }
        // On a core that it shares with us, the thread needs time to run in order to stop.
        thread::sleep((started.elapsed() / 4).max(POLL));
    }
    Ok(())
}

fn is_dead(status: &str) -> bool {
    field(status, "State").is_some_and(|state| state.starts_with(['Z', 'X']))
}

/// False if the thread has exited, or `is_safe` says no. Attaching alone does nothing to a thread.
fn interrupt(process: Proc, thread: Pid, is_safe: impl FnOnce() -> bool) -> Result<bool, Error> {
    let none = ptr::null_mut::<libc::c_void>();
    // SAFETY: neither request reads or writes through its arguments.
    let request =
        |request| unsafe { libc::ptrace(request, thread.0 as libc::pid_t, none, none) == 0 };
    if request(libc::PTRACE_SEIZE) {
        if !is_safe() {
            return Ok(false);
        }
        // It fails only for a thread that is exiting, which waiting then reports.
        request(libc::PTRACE_INTERRUPT);
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    match process
        .text(&format!("task/{thread}/status"))
        .ok()
        .filter(|status| !is_dead(status))
    {
        None => Ok(false),
        Some(status) => Err(number(&status, "TracerPid")
            .filter(|pid| *pid > 0)
            .map_or(error.into(), Error::Traced)),
    }
}

/// Whether it has stopped or exited. WNOWAIT leaves a pending signal with the thread.
fn has_stopped(thread: Pid) -> io::Result<bool> {
    let options = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: a zeroed siginfo_t is valid, and waitid either leaves it so or fills in a child's
    // fields.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        match libc::waitid(libc::P_PID, thread.0, &mut info, options) {
            0 => Ok(info.si_pid() != 0),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Puts off Ctrl-Z, which would leave the process held for as long as pintop is suspended.
struct NoJobControl(libc::sigset_t);

impl NoJobControl {
    fn new() -> Self {
        // SAFETY: a zeroed sigset_t is valid, and the calls write only to these two.
        unsafe {
            let (mut stops, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigemptyset(&mut stops);
            for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                libc::sigaddset(&mut stops, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &stops, &mut before);
            Self(before)
        }
    }
}

impl Drop for NoJobControl {
    fn drop(&mut self) {
        // SAFETY: the set is the one that the kernel gave.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
