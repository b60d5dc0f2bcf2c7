//! Keeps the statuses of a step's tasks on this node, and hands them on after the last.

use core::{
    ffi::{CStr, c_char, c_int},
    ptr,
};

use pintop_abi::text::Text;

use crate::slurm::{FIRST_SPECIAL_STEP, List, Number, Step};

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [u64; 2]) -> c_int;
    fn fork() -> c_int;
    fn setsid() -> c_int;
    fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize;
    fn getenv(name: *const c_char) -> *const c_char;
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
        // Slurm sets this for the task that has exited. Unlike the item, it counts through all parts
        // of a heterogeneous step, as ranks do.
        let rank = step
            .variable(c"SLURM_PROCID")
            .and_then(|it| str::from_utf8(it).ok()?.parse().ok());
        let (task, status) = (
            rank.or(step.number(Number::Task))?,
            step.number(Number::WaitStatus)?,
        );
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
    let [job, attempt, number] = [Number::Job, Number::Restarts, Number::Step].map(|item| {
        let mut text = Text::<12>::new();
        text.push_number(step.number(item).unwrap_or(0));
        text
    });
    let arguments = [
        c"pintop".as_ptr(),
        c"site".as_ptr(),
        c"ended".as_ptr(),
        job.as_ptr(),
        attempt.as_ptr(),
        number.as_ptr(),
        tasks.list.as_ptr(),
        ptr::null(),
    ];
    let (user, group) = (step.number(Number::User)?, step.number(Number::Group)?);
    let ((groups, count), program) = (step.groups(), step.program().as_ptr());
    let variables = Variables::of(step)?;
    let environment = variables.list();
    // SAFETY: the child makes only system calls, and the lists end with null.
    unsafe {
        let child = Some(fork()).filter(|pid| *pid >= 0)?;
        if child == 0 {
            setsid();
            close_all();
            // A slurmd that is not root can only be running its own user's jobs.
            let is_the_user = (geteuid() == user || setgroups(count, groups) == 0)
                && setresgid(group, group, group) == 0
                && setresuid(user, user, user) == 0;
            if is_the_user {
                execve(program, arguments.as_ptr(), environment.as_ptr());
            }
            _exit(0);
        }
        let mut status = 0;
        let has_ended = (0..MOST_PAUSES)
            .any(|_| usleep(2000) == 0 && waitpid(child, &raw mut status, WNOHANG) != 0);
        // With whatever it has started.
        kill(-child, SIGKILL);
        has_ended.then_some(status)
    }
}

/// All that `pintop` is given. It runs outside the step's tracking, so no variable of the job's may
/// choose its code.
struct Variables {
    path: Text<1024>,
    configuration: Text<1024>,
    spool: Text<1024>,
}

impl Variables {
    fn of(step: &Step) -> Option<Self> {
        let mut all = Self {
            path: Text::new(),
            configuration: Text::new(),
            spool: Text::new(),
        };
        let mut buffer = [0u8; 900];
        // SAFETY: the buffer has that many bytes, and the rest are C strings.
        let (length, configuration) = unsafe {
            let length = readlink(
                c"/proc/self/exe".as_ptr(),
                buffer.as_mut_ptr(),
                buffer.len(),
            );
            let value = getenv(c"SLURM_CONF".as_ptr());
            (
                length,
                (!value.is_null()).then(|| CStr::from_ptr(value).to_bytes()),
            )
        };
        // Slurm's commands are in the `bin` beside slurmstepd's `sbin`.
        let own = buffer.get(..length as usize).unwrap_or_default();
        let prefix = own.strip_suffix(b"/sbin/slurmstepd").unwrap_or_default();
        for piece in [b"PATH=", prefix, b"/bin:/usr/local/bin:/usr/bin"] {
            all.path.push(piece)?;
        }
        if let Some(file) = configuration {
            all.configuration.push(b"SLURM_CONF=")?;
            all.configuration.push(file)?;
        }
        let spool = step.option(b"spool=").map(CStr::to_bytes);
        all.spool.push(b"PINTOP_SPOOL=")?;
        all.spool
            .push(spool.or(step.variable(c"PINTOP_SPOOL")).unwrap_or_default())?;
        Some(all)
    }

    /// As `execve` takes it.
    fn list(&self) -> [*const c_char; 4] {
        let is_set = !self.configuration.bytes().is_empty();
        let configuration = if is_set {
            self.configuration.as_ptr()
        } else {
            ptr::null()
        };
        [
            self.path.as_ptr(),
            self.spool.as_ptr(),
            configuration,
            ptr::null(),
        ]
    }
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
