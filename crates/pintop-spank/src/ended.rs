//! Keeps the statuses of a step's tasks on this node, and hands them on after the last.

use core::{
    ffi::{c_char, c_int},
    ptr,
};

use pintop_abi::text::Text;

use crate::slurm::{FIRST_SPECIAL_STEP, List, Number, Step};

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [u64; 2]) -> c_int;
    fn fork() -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, flags: c_int) -> c_int;
    fn kill(pid: c_int, signal: c_int) -> c_int;
    fn usleep(microseconds: u32) -> c_int;
    fn setgroups(count: usize, groups: *const u32) -> c_int;
    fn setresgid(real: u32, effective: u32, saved: u32) -> c_int;
    fn setresuid(real: u32, effective: u32, saved: u32) -> c_int;
    fn geteuid() -> u32;
    fn getdtablesize() -> c_int;
    fn syscall(number: isize, ...) -> isize;
    fn close(fd: c_int) -> c_int;
    fn execve(path: *const c_char, arguments: List, environment: List) -> c_int;
    fn _exit(status: c_int) -> !;
}

const SIGKILL: c_int = 9;
/// The step's end waits this long at most, in units of 2 ms.
const MOST_PAUSES: u32 = 2500;

struct Tasks {
    /// `TASK:STATUS:SECONDS:MICROSECONDS,` for each. There is room for 2,000.
    list: Text<65536>,
    count: u32,
    has_failure: bool,
}

pub fn note(step: &Step) -> Option<()> {
    static mut TASKS: Tasks = Tasks {
        list: Text::new(),
        count: 0,
        has_failure: false,
    };
    // SAFETY: one slurmstepd serves one step, and reaps its tasks on one thread.
    let tasks = unsafe { &mut *ptr::addr_of_mut!(TASKS) };
    tasks.count = tasks.count.wrapping_add(1);
    tasks.add(step);
    // A batch script can end well after a step that did not, and only its output may say why.
    let is_of_interest = tasks.has_failure || step.number(Number::Step)? >= FIRST_SPECIAL_STEP;
    let is_last = tasks.count == step.number(Number::LocalTasks)?;
    if is_last && is_of_interest && !step.is_switched_off() {
        // It is in the step's cgroup, so a signal for the step can kill it.
        (0..3).find(|_| hand_on(step, tasks).is_none_or(|status| status & 0x7f == 0));
    }
    Some(())
}

impl Tasks {
    fn add(&mut self, step: &Step) -> Option<()> {
        let (task, status) = (step.number(Number::Task)?, step.number(Number::WaitStatus)?);
        let mut now = [0; 2];
        // SAFETY: `now` is a `struct timespec`.
        unsafe { clock_gettime(0, &raw mut now) };
        self.has_failure |= status != 0;
        let mut entry = Text::<48>::new();
        for number in [task, status, now[0] as u32] {
            entry.push_number(number)?;
            entry.push(b":")?;
        }
        entry.push_number((now[1] / 1000) as u32)?;
        entry.push(b",")?;
        self.list.push(entry.bytes())
    }
}

/// Runs `pintop site ended` as the job's user. Returns its wait status, unless it ran out of time.
fn hand_on(step: &Step, tasks: &Tasks) -> Option<c_int> {
    const WNOHANG: c_int = 1;
    let (mut job, mut number) = (Text::<12>::new(), Text::<12>::new());
    job.push_number(step.number(Number::Job)?)?;
    number.push_number(step.number(Number::Step)?)?;
    let arguments = [
        c"pintop".as_ptr(),
        c"site".as_ptr(),
        c"ended".as_ptr(),
        job.as_ptr(),
        number.as_ptr(),
        tasks.list.as_ptr(),
        step.option(b"spool=").map_or(ptr::null(), |it| it.as_ptr()),
        ptr::null(),
    ];
    let (user, group) = (step.number(Number::User)?, step.number(Number::Group)?);
    let ((groups, count), environment) = (step.groups(), step.environment()?);
    let program = step.program().as_ptr();
    // SAFETY: the child makes only system calls, and the lists end with null.
    unsafe {
        let child = Some(fork()).filter(|pid| *pid >= 0)?;
        if child == 0 {
            close_all();
            // A slurmd that is not root can only be running its own user's jobs.
            let is_the_user = (geteuid() == user || setgroups(count, groups) == 0)
                && setresgid(group, group, group) == 0
                && setresuid(user, user, user) == 0;
            if is_the_user {
                execve(program, arguments.as_ptr(), environment);
            }
            _exit(0);
        }
        let mut status = 0;
        for _ in 0..MOST_PAUSES {
            match waitpid(child, &raw mut status, WNOHANG) {
                0 => usleep(2000),
                result => return (result == child).then_some(status),
            };
        }
        kill(child, SIGKILL);
    }
    None
}

/// The user must get none of slurmstepd's descriptors.
///
/// # Safety
/// Only in a child that is about to call `execve`.
unsafe fn close_all() {
    const CLOSE_RANGE: isize = 436;
    // SAFETY: the caller's.
    unsafe {
        if syscall(CLOSE_RANGE, 0usize, u32::MAX as usize, 0usize) != 0 {
            (0..getdtablesize()).for_each(|fd| _ = close(fd));
        }
    }
}
