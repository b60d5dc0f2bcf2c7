//! How a client reaches a collector, and what `pintop run` and its collector say to each other.
//!
//! `run` sends a [`Hello`] as a line of JSON, along with its stderr, and gets a [`Welcome`]. If the
//! command then cannot be started, `run` sends its exit status as one byte.

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Read},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    path::PathBuf,
    time::{Duration, Instant},
};

use pintop_abi::link::SOCKET_PREFIX;
use pintop_core::{launch::Identity, units::Pid};
use pintop_node::Root;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt::socket_peercred,
};
use serde::{Deserialize, Serialize};

/// What all ranks of one collector have in common.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Settings {
    /// Where the record goes; `None` for only the site's spool.
    pub directory: Option<OsString>,
    /// Whether the site's spool gets the record.
    pub is_spooled: bool,
    /// How long use must keep growing before a warning.
    pub warn_after: Duration,
    /// Shell commands.
    pub on_warning: Option<OsString>,
    pub on_error: Option<OsString>,
    pub aborts_on_error: bool,
    /// How long the ranks must stand still before that is diagnosed.
    pub stuck_after: Option<Duration>,
}

impl Settings {
    /// How `run` hands them to the collector that it starts.
    pub(crate) const VARIABLE: &str = "PINTOP_COLLECTOR_SETTINGS";

    /// Those that `run` gave, or else those of a site that traces every job.
    pub(crate) fn from_environment() -> Self {
        let given = std::env::var(Self::VARIABLE).ok();
        given
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or(Self {
                directory: None,
                is_spooled: true,
                warn_after: Duration::from_secs(60),
                on_warning: None,
                on_error: None,
                aborts_on_error: false,
                stuck_after: None,
            })
    }

    pub fn directory(&self) -> Option<PathBuf> {
        self.directory.clone().map(PathBuf::from)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub program: OsString,
    pub identity: Identity,
    /// The program is static or setuid, so the loader will not give it the library.
    pub lacks_library: bool,
    /// No directory can take the library, so the collector is to hold it.
    pub needs_library: bool,
    /// Its stderr takes colours.
    pub is_coloured: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Welcome {
    /// Where the collector holds the library, if it was asked to.
    pub library: Option<PathBuf>,
}

pub fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{SOCKET_PREFIX}{name}"))
}

/// Connects to a collector of the user `owner`; anybody can take an abstract name. Fails with
/// `PermissionDenied` if another user has, and with `WouldBlock` if the listener's queue is full.
pub fn connect(name: &str, owner: u32) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    let name = format!("{SOCKET_PREFIX}{name}");
    rustix::net::connect(
        &socket,
        &SocketAddrUnix::new_abstract_name(name.as_bytes())?,
    )?;
    if socket_peercred(&socket)?.uid.as_raw() != owner {
        return Err(ErrorKind::PermissionDenied.into());
    }
    let socket = UnixStream::from(socket);
    socket.set_nonblocking(false)?;
    Ok(socket)
}

/// Reads a collector's answer. It fails with `TimedOut` past the deadline, however slowly the bytes
/// trickle in, and at once if the collector is stopped.
pub struct Answer<'a> {
    pub socket: &'a UnixStream,
    pub deadline: Instant,
}

impl Read for Answer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut pause = Duration::from_millis(2);
        loop {
            let left = self.deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(ErrorKind::TimedOut.into());
            }
            self.socket.set_read_timeout(Some(pause.min(left)))?;
            match self.socket.read(buffer) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if is_stopped(self.socket) => return Err(ErrorKind::TimedOut.into()),
                Err(_) => pause = Duration::from_millis(100),
                read => return read,
            }
        }
    }
}

fn is_stopped(peer: &UnixStream) -> bool {
    let status = |pid: i32| Root::live().process(Pid(pid as u32)).text("status").ok();
    let status = socket_peercred(peer)
        .ok()
        .and_then(|it| status(it.pid.as_raw_pid()));
    status.is_some_and(|text| text.contains("\nState:\tT"))
}
