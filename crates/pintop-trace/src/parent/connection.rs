//! The parent's connection to the collector, which the first parent of a job on a node starts.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{
            net::{UnixListener, UnixStream},
            process::CommandExt,
        },
    },
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use pintop_abi::link::{COLLECT, client};
use pintop_core::{evidence::Ending, units::Pid};
use pintop_node::Root;
use rustix::{
    event::{PollFd, PollFlags, poll},
    net::sockopt::socket_peercred,
    process::geteuid,
};

use super::{child, stderr::Stderr, witness::is_stopped};
use crate::{
    library,
    protocol::{CONFIRM, DONE, Hello, Settings, WELCOME, Word, address},
};

/// After this the command starts, whether or not the collector has answered yet.
const WELCOME_WAIT: Duration = Duration::from_secs(2);
/// The longest that the rank's exit waits for a collector that is running.
const END_WAIT: Duration = Duration::from_secs(10);

pub struct Connection {
    name: String,
    /// `None` once the collector has gone.
    socket: Option<UnixStream>,
    collector: Option<Pid>,
    /// This parent started the collector, and so is the one to say if it dies.
    is_starter: bool,
    is_done: bool,
}

impl Connection {
    pub fn open(settings: &Settings, hello: &Hello) -> io::Result<Self> {
        let greeting = [&[client::PARENT][..], &serde_json::to_vec(hello)?, b"\n"].concat();
        let mut name = shared_name(settings, hello);
        let mut starts = 0;
        for attempt in 0..200 {
            let is_starter = match UnixListener::bind_addr(&address(&name)?) {
                Ok(_) if starts == 2 => break,
                Ok(listener) => start_collector(listener, settings).map(|()| true)?,
                Err(error) if error.kind() == ErrorKind::AddrInUse => false,
                Err(error) => return Err(error),
            };
            starts += u32::from(is_starter);
            match greet(&name, &greeting) {
                Ok((socket, collector)) => {
                    let socket = Some(socket);
                    return Ok(Self {
                        name,
                        socket,
                        collector,
                        is_starter,
                        is_done: false,
                    });
                }
                // Another user has the name, so this rank gets a collector of its own.
                Err(error)
                    if attempt == 100
                        || matches!(
                            error.kind(),
                            ErrorKind::PermissionDenied | ErrorKind::WouldBlock
                        ) =>
                {
                    name = format!(
                        "{}.{:x}",
                        shared_name(settings, hello),
                        pintop_abi::ticks::ticks()
                    );
                }
                // The collector of an earlier launch is just leaving.
                Err(_) => std::thread::sleep(Duration::from_millis(5)),
            }
        }
        Err(io::Error::other(
            "the collector did not start; are the limits on memory or tasks very low?",
        ))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn socket(&self) -> Option<&UnixStream> {
        self.socket.as_ref()
    }

    pub fn send(&self, word: Word) {
        self.socket
            .iter()
            .for_each(|mut socket| _ = socket.write(&word.to_bytes()));
    }

    /// Prints what the collector has sent. It does not wait for more.
    pub fn pass_on(&mut self, stderr: &mut Stderr) {
        let mut buffer = [0; 4 << 10];
        let length = match self
            .socket
            .as_ref()
            .map(|mut socket| socket.read(&mut buffer))
        {
            None => return,
            Some(Ok(length)) => length,
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return,
            Some(Err(_)) => 0,
        };
        let mut received = &buffer[..length];
        if let [WELCOME, a, b, c, d, rest @ ..] = received {
            (self.collector, received) = (Some(Pid(u32::from_ne_bytes([*a, *b, *c, *d]))), rest);
        }
        for piece in received.split_inclusive(|byte| matches!(*byte, CONFIRM | DONE)) {
            match piece {
                [text @ .., CONFIRM] => {
                    stderr.print(text);
                    stderr.await_reader();
                    self.send(Word::Printed);
                }
                [.., DONE] => self.is_done = true,
                text => stderr.print(text),
            }
        }
        if length == 0 {
            self.socket = None;
            if self.is_starter && !self.is_done {
                stderr.print(b"pintop: the collector has gone; the job runs on untraced, and its record ends here\n");
            }
        }
    }

    /// Waits until the record is written and the last words are printed.
    pub fn finish(&mut self, ending: Ending, stderr: &mut Stderr) {
        self.send(Word::Ended(ending));
        let deadline = Instant::now() + END_WAIT;
        while !self.is_done
            && Instant::now() < deadline
            && let Some(socket) = &self.socket
        {
            let timeout = Duration::from_millis(200).try_into().ok();
            let is_silent =
                poll(&mut [PollFd::new(socket, PollFlags::IN)], timeout.as_ref()) == Ok(0);
            if is_silent && self.collector.is_some_and(is_stopped) {
                return;
            }
            self.pass_on(stderr);
        }
    }
}

/// The same for all ranks of one launch on this node.
fn shared_name(settings: &Settings, hello: &Hello) -> String {
    let (root, identity, mut key) = (Root::live(), &hello.identity, DefaultHasher::new());
    let directory = settings
        .directory()
        .and_then(|it| std::path::absolute(it).ok());
    let namespaces = ["pid", "mnt", "user"].map(|it| root.link(&format!("/proc/self/ns/{it}")));
    (
        settings,
        directory,
        &identity.job,
        &identity.launch,
        identity.ranks,
    )
        .hash(&mut key);
    (root.host(), namespaces, library::BYTES).hash(&mut key);
    format!("{}.{:016x}", geteuid().as_raw(), key.finish())
}

fn start_collector(listener: UnixListener, settings: &Settings) -> io::Result<()> {
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("pintop")
        .arg(&*COLLECT.to_string_lossy())
        // Not an argument, since every user can read those.
        .env(Settings::VARIABLE, serde_json::to_string(settings)?)
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    child::spawn_detached(&mut command)
}

/// Returns the socket, and the collector's process id if it has answered.
fn greet(name: &str, greeting: &[u8]) -> io::Result<(UnixStream, Option<Pid>)> {
    let mut socket = crate::protocol::connect(name)?;
    if socket_peercred(&socket)?.uid != geteuid() {
        return Err(ErrorKind::PermissionDenied.into());
    }
    socket.write_all(greeting)?;
    socket.set_read_timeout(Some(WELCOME_WAIT))?;
    let mut welcome = [0; 5];
    let collector = match socket.read_exact(&mut welcome) {
        Ok(()) => welcome
            .last_chunk()
            .map(|pid| Pid(u32::from_ne_bytes(*pid))),
        Err(error) if error.kind() == ErrorKind::WouldBlock => None,
        Err(error) => return Err(error),
    };
    socket.set_nonblocking(true)?;
    Ok((socket, collector))
}
