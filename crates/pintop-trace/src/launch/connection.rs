//! Introduces a rank to its collector, which the first rank of a job on a node starts.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, ErrorKind, IoSlice, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    time::{Duration, Instant},
};

use pintop_abi::link::client;
use pintop_node::Root;
use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    process::geteuid,
};

use super::orphan;
use crate::{
    protocol::{Answer, Hello, Settings, Welcome, address, connect},
    stderr,
};

/// Only a node that is very busy makes a collector take long.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// `exec` closes it.
pub struct Connection {
    /// The collector's.
    pub name: String,
    pub welcome: Welcome,
    socket: UnixStream,
}

impl Connection {
    pub fn open(settings: &Settings, hello: &Hello) -> io::Result<Self> {
        let greeting = [&[client::RUN][..], &serde_json::to_vec(hello)?, b"\n"].concat();
        let shared = shared_name(settings, hello);
        let (mut name, mut starts) = (shared.clone(), 0);
        for attempt in 0..200 {
            match UnixListener::bind_addr(&address(&name)?) {
                Ok(_) if starts == 2 => break,
                Ok(listener) => {
                    // Not an argument, since every user can read those.
                    let variable = (Settings::VARIABLE, &*serde_json::to_string(settings)?);
                    orphan::start_collector(listener.as_fd(), variable)?;
                    starts += 1;
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                Err(error) => return Err(error),
            }
            let error = match Self::greet(&name, &greeting) {
                Ok(connection) => return Ok(connection),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::TimedOut => {
                    return Err(io::Error::other("the collector does not answer"));
                }
                // The collector of an earlier launch is just leaving, or its queue is full.
                kind if kind != ErrorKind::PermissionDenied && attempt != 100 => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                // Another user has the name, so this rank gets a collector of its own.
                _ => name = format!("{shared}.{:x}", pintop_abi::ticks::ticks()),
            }
        }
        Err(io::Error::other(
            "the collector did not start; are the limits on memory or tasks very low?",
        ))
    }

    fn greet(name: &str, greeting: &[u8]) -> io::Result<Self> {
        let socket = connect(name, geteuid().as_raw())?;
        let stderr = stderr::reference();
        let descriptors: Vec<_> = stderr.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let pieces = [IoSlice::new(greeting)];
        rustix::net::sendmsg(&socket, &pieces, &mut control, SendFlags::NOSIGNAL)?;
        let mut line = String::new();
        BufReader::new(answer(&socket)).read_line(&mut line)?;
        Ok(Self {
            name: name.into(),
            welcome: serde_json::from_str(&line)?,
            socket,
        })
    }

    /// Waits for the record, which keeps `report` from showing the run before this one.
    pub fn report_unstarted(&self, status: u8) {
        let sent = (&self.socket).write_all(&[status]);
        let _ = sent.and_then(|()| answer(&self.socket).read(&mut [0]));
    }
}

fn answer(socket: &UnixStream) -> Answer<'_> {
    let deadline = Instant::now() + MAX_WAIT;
    Answer { socket, deadline }
}

/// The same for all ranks of one launch on this node.
fn shared_name(settings: &Settings, hello: &Hello) -> String {
    let (root, identity, mut key) = (Root::live(), &hello.identity, DefaultHasher::new());
    let directory = settings.directory().map(|it| std::path::absolute(it).ok());
    let namespaces = ["pid", "mnt", "user"].map(|it| root.link(&format!("/proc/self/ns/{it}")));
    (settings, directory, root.host(), namespaces).hash(&mut key);
    (&identity.job, &identity.launch, identity.ranks).hash(&mut key);
    env!("CARGO_PKG_VERSION").hash(&mut key);
    format!("{}.{:016x}", geteuid().as_raw(), key.finish())
}
