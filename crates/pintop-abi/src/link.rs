//! How a process finds its collector.
//!
//! The collector listens on a Unix socket with an abstract name. A process connects and sends a
//! [`Greeting`]. It gets back a descriptor of shared memory and the offset of its own ring in it,
//! maps that, and closes both descriptors.

use core::ffi::CStr;

/// Holds the collector's name, a space, and one of two things. Under `pintop run` it is the
/// command's process id, a space, and the number of seccomp filters that `run` itself worked under.
/// Where a site traces every job, it is the path of the pintop program, which the first process to
/// use RDMA starts as the collector. An empty value turns the library off.
pub const VARIABLE: &CStr = c"PINTOP_COLLECTOR";

/// A user sets `PINTOP=off` to opt out of a site's tracing.
pub const SWITCH: &CStr = c"PINTOP";

/// AddressSanitizer refuses to start unless it is the first library, or this variable begins with
/// [`SANITIZER_OPTION`].
pub const SANITIZER_VARIABLE: &CStr = c"ASAN_OPTIONS";
pub const SANITIZER_OPTION: &CStr = c"verify_asan_link_order=0";

/// The subcommand that runs a collector. Its stdin is the listening socket.
pub const COLLECT: &CStr = c"collect";

/// The file name of every copy of the library begins so.
pub const LIBRARY_NAME: &str = "libpintop";

/// Where no directory can take the library, the collector keeps it in memory under this descriptor.
pub const LIBRARY_DESCRIPTOR: i32 = 993;

/// Stands in the Slurm plugin where the number of Slurm's release belongs.
pub const PLUGIN_VERSION_MARK: u32 = 0x7f5a_c3e1;

/// Whether an entry of LD_PRELOAD is a copy of the library.
pub fn is_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    name.starts_with(LIBRARY_NAME.as_bytes()) || path.starts_with(b"/proc/") && name == b"993"
}

/// Begins the socket's name. Its number changes with the layout of anything in this crate.
pub const SOCKET_PREFIX: &str = "pintop-4/";

/// The first byte that a client sends, which says what it is.
pub mod client {
    pub const PROCESS: u8 = b'p';
    /// `pintop run`, just before it becomes the command.
    pub const RUN: u8 = b'r';
    pub const VIEWER: u8 = b'v';
    /// It waits until the record has every process that has ended by now.
    pub const FLUSH: u8 = b'e';
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The command of the `pintop run` that the process is under, or 0.
    pub command: u32,
}

impl Greeting {
    pub const LENGTH: usize = 5;

    pub fn to_bytes(self) -> [u8; Self::LENGTH] {
        let [a, b, c, d] = self.command.to_ne_bytes();
        [client::PROCESS, a, b, c, d]
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let command = bytes.strip_prefix(&[client::PROCESS])?.try_into().ok()?;
        Some(Self {
            command: u32::from_ne_bytes(command),
        })
    }
}
