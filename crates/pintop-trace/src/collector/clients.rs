//! The thread that listens to the collector's socket. It takes a process on by itself, so that no
//! rank's start waits for whatever the main thread is reading.

use std::{
    fs::File,
    io::{IoSliceMut, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    sync::Arc,
    time::Duration,
};

use pintop_abi::link::{Greeting, client};
use pintop_core::{evidence::Ending, units::Pid};
use pintop_frames::{memory, symbols::Symbols, unwind::path_for_others};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, sockopt::socket_peercred},
    process::geteuid,
};

use super::{
    exits::Exits,
    news::{Gone, Inbox, News},
};
use crate::{
    library,
    live::{Query, Topic},
    protocol::{Hello, Welcome},
    remote_look,
    shared::SharedFile,
    stderr::Stderr,
};

/// Far above any real greeting.
const LONGEST_GREETING: usize = 64 << 10;

struct Client {
    socket: UnixStream,
    pid: Pid,
    /// It is root, and we are not. It may only ask.
    is_guest: bool,
    /// It is a `pintop run` that has had its welcome.
    is_welcomed: bool,
    received: Vec<u8>,
    descriptor: Option<OwnedFd>,
}

pub struct Listener {
    pub shared: SharedFile,
    pub inbox: Arc<Inbox>,
    pub exits: Arc<Exits>,
    /// The library, once a rank has found no directory for it.
    pub library: Option<File>,
    pub symbols: Arc<Symbols>,
}

impl Listener {
    pub fn listen(mut self, socket: &UnixListener) {
        let mut clients: Vec<Client> = Vec::new();
        loop {
            let pidfds = self.exits.pidfds();
            let all = (pidfds.iter().map(|(_, pidfd)| pidfd.as_fd()))
                .chain(clients.iter().map(|it| it.socket.as_fd()))
                .chain([socket.as_fd()]);
            let mut entries: Vec<PollFd> = all
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .collect();
            if poll(&mut entries, None).is_err() {
                std::thread::sleep(Duration::from_millis(10));
            }
            let ready: Vec<bool> = entries.iter().map(|it| !it.revents().is_empty()).collect();
            for ((pid, _), _) in pidfds.iter().zip(&ready).filter(|(_, is_ready)| **is_ready) {
                self.exits.look_at(*pid, true);
            }
            for (client, is_ready) in std::mem::take(&mut clients)
                .into_iter()
                .zip(&ready[pidfds.len()..])
            {
                clients.extend(if *is_ready {
                    self.hear(client)
                } else {
                    Some(client)
                });
            }
            if ready.last() == Some(&true) {
                clients.extend(accept(socket).filter_map(|client| self.hear(client)));
            }
        }
    }

    /// Gives the client back if there is more to hear from it.
    fn hear(&mut self, mut client: Client) -> Option<Client> {
        let (is_open, pid) = (client.receive(), client.pid);
        let end = memchr::memchr(b'\n', &client.received);
        let line = end.and_then(|end| client.received.get(1..end));
        match (client.received.first().copied(), line) {
            (Some(status), _) if client.is_welcomed => {
                let ending = Some(Ending::Exit(status.into()));
                self.inbox.send(News::Gone(Gone::new(pid, ending)));
                self.inbox.send(News::Flush(client.socket));
            }
            (Some(client::VIEWER), Some(line)) => {
                let (query, socket) = (serde_json::from_slice(line).ok()?, client.socket);
                match query {
                    Query {
                        pid,
                        topic: Topic::Look { time, asks_nccl },
                    } => remote_look::serve(pid, time, asks_nccl, socket, self.symbols.clone()),
                    query => _ = self.inbox.send(News::Viewer { query, socket }),
                }
            }
            (Some(client::FLUSH), _) => {
                self.exits.look_at_all();
                self.inbox.send(News::Flush(client.socket));
            }
            (Some(client::PROCESS | client::RUN), _) if client.is_guest => {}
            (Some(client::PROCESS), _) if client.received.len() >= Greeting::LENGTH => {
                let lent = client.descriptor.take();
                lent.into_iter().for_each(|it| memory::lend(pid, it.into()));
                self.welcome_process(&client, Greeting::from_bytes(&client.received)?);
            }
            (Some(client::RUN), Some(line)) => {
                let hello = serde_json::from_slice(line).ok()?;
                self.welcome_run(&mut client, hello)?;
                return Some(client);
            }
            _ => return is_open.then_some(client),
        }
        None
    }

    fn welcome_process(&mut self, client: &Client, greeting: Greeting) {
        let (ring, offset) = self.shared.new_ring().ok().unzip();
        let (pid, command) = (client.pid, Pid(greeting.command));
        self.exits.look_at(pid, false);
        if self.inbox.send(News::Process { pid, command, ring }) {
            self.exits.watch(pid, None);
            (offset.into_iter()).for_each(|offset| self.shared.send_ring(offset, &client.socket));
        }
    }

    fn welcome_run(&mut self, client: &mut Client, hello: Hello) -> Option<()> {
        if hello.needs_library && self.library.is_none() {
            self.library = library::in_memory().ok();
        }
        let library = self
            .library
            .as_ref()
            .and_then(|it| path_for_others(it).ok());
        let library = library.map(Into::into);
        let stderr = client.descriptor.take().map(|descriptor| Stderr {
            descriptor,
            is_coloured: hello.is_coloured,
        });
        let (pid, stderr) = (client.pid, stderr.map(Arc::new));
        self.exits.look_at(pid, false);
        let news = News::Run {
            pid,
            hello,
            stderr: stderr.clone(),
        };
        self.inbox.send(news).then_some(())?;
        self.exits.watch(pid, stderr);
        client.received.clear();
        client.is_welcomed = true;
        let line = serde_json::to_string(&Welcome { library }).ok()? + "\n";
        client.socket.write_all(line.as_bytes()).ok()
    }
}

/// The clients that are waiting, if they are our user's or root's.
fn accept(listener: &UnixListener) -> impl Iterator<Item = Client> {
    let next = || match listener.accept() {
        Ok((socket, _)) => Some(socket),
        Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => None,
        // Out of descriptors; the listener stays ready, so do not spin on it.
        Err(_) => {
            std::thread::sleep(Duration::from_millis(10));
            None
        }
    };
    std::iter::from_fn(next).take(64).filter_map(|socket| {
        let peer = socket_peercred(&socket).ok()?;
        (peer.uid == geteuid() || peer.uid.is_root()).then(|| Client {
            socket,
            pid: Pid(peer.pid.as_raw_pid() as u32),
            is_guest: peer.uid != geteuid(),
            is_welcomed: false,
            received: Vec::new(),
            descriptor: None,
        })
    })
}

impl Client {
    /// Takes what it has sent so far. False once it has hung up, or has sent too much.
    fn receive(&mut self) -> bool {
        let mut buffer = [0; 4096];
        while self.received.len() < LONGEST_GREETING {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let (pieces, flags) = (
                &mut [IoSliceMut::new(&mut buffer)],
                RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC,
            );
            match rustix::net::recvmsg(&self.socket, pieces, &mut control, flags) {
                Ok(message) if message.bytes > 0 => self.received.extend(&buffer[..message.bytes]),
                result => return matches!(result, Err(Errno::AGAIN)),
            }
            if let Some(RecvAncillaryMessage::ScmRights(mut sent)) = control.drain().next() {
                self.descriptor = sent.next();
            }
        }
        false
    }
}
