//! How a process finds its collector.
//!
//! The collector listens on a Unix socket with an abstract name. A process connects and sends a
//! [`Greeting`]. It gets back a descriptor of shared memory and the offset of its own ring in it,
//! maps that, and closes both descriptors.

use core::ffi::CStr;

/// Holds the collector's name, a space, and one of two things. Under `pintop run` it is the
/// parent's process id. Where a site traces every job, it is the path of the pintop program, which
/// the first process to use RDMA starts as the collector. An empty value turns the library off.
pub const VARIABLE: &CStr = c"PINTOP_COLLECTOR";

/// A user sets `PINTOP=off` to opt out of a site's tracing.
pub const SWITCH: &CStr = c"PINTOP";

/// The subcommand that runs a collector. Its stdin is the listening socket.
pub const COLLECT: &CStr = c"collect";

/// The file name of every copy of the library begins so.
pub const LIBRARY_NAME: &str = "libpintop";

/// Where no directory can take the library, the parent keeps it in memory under this descriptor.
pub const LIBRARY_DESCRIPTOR: i32 = 993;

/// Whether an entry of LD_PRELOAD is a copy of the library.
pub fn is_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    name.starts_with(LIBRARY_NAME.as_bytes()) || path.starts_with(b"/proc/") && name == b"993"
}

/// Begins the socket's name. Its number changes with the layout of anything in this crate.
pub const SOCKET_PREFIX: &str = "pintop-3/";

/// The first byte that a client sends, which says what it is.
pub mod client {
    pub const PROCESS: u8 = b'p';
    pub const PARENT: u8 = b'r';
    pub const VIEWER: u8 = b'v';
    /// A scheduler's epilog, which waits until the record is written.
    pub const EPILOG: u8 = b'e';
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The `pintop run` that the process is under, or 0.
    pub parent: u32,
}

impl Greeting {
    pub const LENGTH: usize = 5;

    pub fn to_bytes(self) -> [u8; Self::LENGTH] {
        let [a, b, c, d] = self.parent.to_ne_bytes();
        [client::PROCESS, a, b, c, d]
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let parent = bytes.strip_prefix(&[client::PROCESS])?.try_into().ok()?;
        Some(Self {
            parent: u32::from_ne_bytes(parent),
        })
    }
}
