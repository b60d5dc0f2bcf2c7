//! What a parent and its collector say to each other.
//!
//! The parent sends a [`Hello`] as a line of JSON, and from then on only [`Word`]s, which it can
//! make without allocating. The collector sends text for stderr, and a few control bytes.

use std::{
    ffi::OsString,
    io::{self, Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    path::PathBuf,
    time::Duration,
};

use pintop_abi::link::{SOCKET_PREFIX, client};
use pintop_core::{evidence::Ending, launch::Identity, units::Pid};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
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
}

impl Settings {
    /// How a parent hands them to the collector that it starts.
    pub(crate) const VARIABLE: &str = "PINTOP_COLLECTOR_SETTINGS";

    /// Those that a parent gave, or else those of a site that traces every job.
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
    /// Its stderr takes colours.
    pub is_coloured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Started(Pid),
    Ended(Ending),
    /// The answer to [`CONFIRM`].
    Printed,
}

impl Word {
    pub const LENGTH: usize = 5;

    pub fn to_bytes(self) -> [u8; Self::LENGTH] {
        let (tag, number) = match self {
            Self::Started(pid) => (b'c', pid.0 as i32),
            Self::Ended(Ending::Exit(status)) => (b'x', status),
            Self::Ended(Ending::Signal(signal)) => (b's', signal),
            Self::Ended(Ending::FromOutside | Ending::MpiAbort) => (b'o', 0),
            Self::Printed => (b'p', 0),
        };
        let [a, b, c, d] = number.to_ne_bytes();
        [tag, a, b, c, d]
    }

    pub fn from_bytes([tag, number @ ..]: [u8; Self::LENGTH]) -> Self {
        let number = i32::from_ne_bytes(number);
        match tag {
            b'c' => Self::Started(Pid(number as u32)),
            b'x' => Self::Ended(Ending::Exit(number)),
            b's' => Self::Ended(Ending::Signal(number)),
            b'p' => Self::Printed,
            _ => Self::Ended(Ending::FromOutside),
        }
    }
}

/// The collector has taken the rank on. Its own process id follows.
pub const WELCOME: u8 = 1;
/// The parent is to say when its launcher has read the text so far.
pub const CONFIRM: u8 = 2;
/// The parent may exit.
pub const DONE: u8 = 3;

pub fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{SOCKET_PREFIX}{name}"))
}

/// Fails with `WouldBlock` if the listener's queue is full, where a plain `connect` would wait for
/// good.
pub fn connect(name: &str) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    let name = format!("{SOCKET_PREFIX}{name}");
    rustix::net::connect(
        &socket,
        &SocketAddrUnix::new_abstract_name(name.as_bytes())?,
    )?;
    let socket = UnixStream::from(socket);
    socket.set_nonblocking(false)?;
    Ok(socket)
}

/// Has that collector, if it runs, write its record, and waits a few seconds at most for that.
pub fn await_record(name: &str) {
    let wait = || {
        let mut socket = connect(name)?;
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        socket.write_all(&[client::EPILOG])?;
        socket.read(&mut [0])
    };
    let _ = wait();
}
