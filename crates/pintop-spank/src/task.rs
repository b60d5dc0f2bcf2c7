//! Gives a task the library.

use core::ffi::{c_char, c_int, c_void};

use pintop_abi::{
    link::{SANITIZER_OPTION, SANITIZER_VARIABLE, VARIABLE, is_library},
    program::{FileStart, can_take_library},
    text::Text,
};

use crate::slurm::{Number, Step};

unsafe extern "C" {
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn read(fd: c_int, buffer: *mut c_void, count: usize) -> isize;
    fn close(fd: c_int) -> c_int;
}

/// How the variables begin that ask for a container which the task has not entered yet: Slurm's own,
/// or that of pyxis where its plugin comes after this one.
const CONTAINER_REQUESTS: &[&[u8]] = &[
    b"SLURM_CONTAINER=",
    b"SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_image=",
    b"SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_name=",
    b"PYXIS_CONTAINER_IMAGE=",
    b"PYXIS_CONTAINER_NAME=",
];

pub fn prepare(step: &Step) -> Option<()> {
    if step.is_switched_off() || !can_load(step) {
        return None;
    }
    let mut preload = Text::<4096>::new();
    preload.push(step.library().to_bytes())?;
    let inherited = step.variable(c"LD_PRELOAD").unwrap_or_default();
    for other in inherited.split(|byte| matches!(byte, b':' | b' ')) {
        if !other.is_empty() && !is_library(other) {
            preload.push(b":")?;
            preload.push(other)?;
        }
    }

    let mut sanitizer = Text::<4096>::new();
    let options = step.variable(SANITIZER_VARIABLE).unwrap_or_default();
    if !options.starts_with(SANITIZER_OPTION.to_bytes()) {
        sanitizer.push(SANITIZER_OPTION.to_bytes())?;
        sanitizer.push(b":")?;
    }
    sanitizer.push(options)?;

    // One collector serves a step on a node.
    let mut collector = Text::<480>::new();
    collector.push(b"job")?;
    for item in [Number::Job, Number::Step, Number::Node] {
        collector.push(b".")?;
        collector.push_number(step.number(item)?)?;
    }
    collector.push(b" ")?;
    collector.push(step.program().to_bytes())?;

    // SAFETY: each value is a C string of our own.
    unsafe {
        if let Some(spool) = step.option(b"spool=") {
            step.set(c"PINTOP_SPOOL", spool.as_ptr());
        }
        step.set(SANITIZER_VARIABLE, sanitizer.as_ptr());
        step.set(VARIABLE, collector.as_ptr());
        step.set(c"LD_PRELOAD", preload.as_ptr());
    }
    Some(())
}

/// A plugin before this one may have moved the task into a container, which lacks our files.
fn can_load(step: &Step) -> bool {
    const R_OK: c_int = 4;
    const X_OK: c_int = 1;
    let asks_for_container =
        |entry: &[u8]| CONTAINER_REQUESTS.iter().any(|it| entry.starts_with(it));
    // SAFETY: both are C strings.
    let has_files = unsafe {
        access(step.library().as_ptr(), R_OK) == 0 && access(step.program().as_ptr(), X_OK) == 0
    };
    let (command, path) = (step.command().unwrap_or_default(), step.variable(c"PATH"));
    has_files
        && !step.variables().any(asks_for_container)
        && can_take_library(command, path, start_of)
}

fn start_of(file: *const c_char) -> Option<FileStart> {
    const RDONLY_NONBLOCK_NOCTTY_CLOEXEC: c_int = 0o4000 | 0o400 | 0o2000000;
    let mut start = FileStart::default();
    // SAFETY: the path is a C string, and `start` has that many bytes.
    unsafe {
        let fd = Some(open(file, RDONLY_NONBLOCK_NOCTTY_CLOEXEC)).filter(|fd| *fd >= 0)?;
        read(fd, start.as_mut_ptr().cast(), start.len());
        close(fd);
    }
    Some(start)
}
