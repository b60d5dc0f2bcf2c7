//! `/proc/PID/task/TID`. Reading it disturbs nothing.

use pintop_core::units::Pid;

use crate::{
    process::Proc,
    root::{field, number},
};

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub process: Proc<'a>,
    pub id: Pid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadState {
    /// As `ps` shows it.
    pub letter: u8,
    /// How often it has gone to sleep, and how often it had to give way.
    pub sleeps: u64,
    pub preemptions: u64,
    /// The size of the process's code and first stack, which changes with their mappings.
    pub layout: u64,
}

impl ThreadState {
    pub fn is_running(self) -> bool {
        self.letter == b'R'
    }

    pub fn is_stopped(self) -> bool {
        matches!(self.letter, b'T' | b't')
    }

    /// It sleeps and takes no signals, as during I/O.
    pub fn is_in_io(self) -> bool {
        self.letter == b'D'
    }
}

/// Where a thread that does not run has entered the kernel.
#[derive(Clone, Copy, Debug)]
pub struct Sleep {
    /// It only lets time pass.
    pub is_a_nap: bool,
    pub sp: u64,
    pub ip: u64,
}

impl<'a> Proc<'a> {
    pub fn thread(self, id: Pid) -> Thread<'a> {
        Thread { process: self, id }
    }

    /// Those that its first thread has started.
    pub fn children(self) -> Vec<Pid> {
        let list = self.thread(self.pid).text("children").unwrap_or_default();
        list.split_whitespace()
            .flat_map(|it| it.parse().map(Pid))
            .collect()
    }
}

impl Thread<'_> {
    fn text(self, name: &str) -> Option<String> {
        self.process.text(&format!("task/{}/{name}", self.id)).ok()
    }

    /// `None` once it has exited.
    pub fn state(self) -> Option<ThreadState> {
        let status = self.text("status")?;
        Some(ThreadState {
            letter: field(&status, "State")?
                .bytes()
                .next()
                .filter(|it| !b"ZX".contains(it))?,
            sleeps: number(&status, "voluntary_ctxt_switches").unwrap_or(0),
            preemptions: number(&status, "nonvoluntary_ctxt_switches").unwrap_or(0),
            layout: ["VmExe", "VmLib", "VmStk"]
                .iter()
                .filter_map(|it| number(&status, it))
                .sum(),
        })
    }

    /// `None` if it runs, or if we may not attach to it.
    pub fn sleep(self) -> Option<Sleep> {
        let text = self.text("syscall")?;
        let words: Vec<&str> = text.split_whitespace().collect();
        let [call, .., sp, ip] = words[..] else {
            return None;
        };
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        Some(Sleep {
            is_a_nap: [libc::SYS_nanosleep, libc::SYS_clock_nanosleep]
                .contains(&call.parse().ok()?),
            sp: hex(sp)?,
            ip: hex(ip)?,
        })
    }

    /// The kernel's function in which it sleeps.
    pub fn wait_channel(self) -> Option<String> {
        let name = self.text("wchan")?;
        // The compiler appends to the names of its copies, as in `.constprop.0`.
        name.split('.')
            .next()
            .filter(|it| !["", "0"].contains(it))
            .map(Into::into)
    }

    /// The seconds for which it has run.
    pub fn processor_time(self) -> Option<f64> {
        let stat = self.text("stat")?;
        let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u64 = times.flat_map(str::parse::<u64>).sum();
        Some(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// The bytes that it has read and written.
    pub fn transferred(self) -> Option<u64> {
        transferred(&self.text("io")?)
    }
}

/// The bytes in the file `io` of a process or a thread.
pub fn transferred(io: &str) -> Option<u64> {
    let counts = ["rchar", "wchar", "read_bytes", "write_bytes"].map(|it| number(io, it));
    counts.into_iter().flatten().reduce(u64::wrapping_add)
}
