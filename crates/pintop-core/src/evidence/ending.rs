//! How a process ended.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    /// The scheduler or the launcher ended it, along with the other ranks.
    FromOutside,
    /// The launcher often kills such a rank before it can exit, so only the job's output tells.
    MpiAbort,
    /// It exited with status 0 while MPI was still running, and the launcher ended the others.
    WithoutFinalize,
}

impl Ending {
    pub const ABORT: Self = Self::Signal(6);
    pub const KILL: Self = Self::Signal(9);

    /// From a status as `wait` gives it.
    pub fn from_wait_status(status: i32) -> Self {
        match status & 0x7f {
            0 => Self::Exit(status >> 8 & 0xff),
            signal => Self::Signal(signal),
        }
    }

    pub fn is_bad(self) -> bool {
        self != Self::Exit(0)
    }

    /// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE or SIGSEGV: a fault of the program's own.
    pub fn is_crash(self) -> bool {
        matches!(self, Self::Signal(4..=8 | 11))
    }

    /// Whether somebody told it to end, as a launcher does to the other ranks when one dies.
    pub fn was_told_to(self) -> bool {
        matches!(self, Self::FromOutside | Self::Signal(1 | 2 | 15))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";
        match *self {
            Self::Exit(0) => f.write_str("finished"),
            Self::Exit(status) => write!(f, "exited with status {status}"),
            Self::Signal(number) => match NAMES.split(' ').nth((number as usize).wrapping_sub(1)) {
                Some(name) => write!(f, "was killed by SIG{name}"),
                None => write!(f, "was killed by signal {number}"),
            },
            Self::FromOutside => f.write_str("was ended from outside"),
            Self::MpiAbort => f.write_str("called MPI_Abort"),
            Self::WithoutFinalize => f.write_str("exited without calling MPI_Finalize"),
        }
    }
}
