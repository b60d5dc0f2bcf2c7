//! The thread that listens to the collector's sockets, and watches for processes that end.

use std::{
    io::{ErrorKind, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    sync::{Arc, mpsc::Sender},
    time::Duration,
};

use pintop_abi::link::{Greeting, client};
use pintop_core::{evidence::Ending, units::Pid};
use pintop_node::Root;
use rustix::{
    event::{PollFd, PollFlags, poll},
    net::sockopt::socket_peercred,
    process::{PidfdFlags, geteuid, pidfd_open},
};

use crate::{
    live::Query,
    protocol::{Hello, Word},
    shared::Bell,
};

/// Far above any real greeting.
const LONGEST_GREETING: usize = 64 << 10;

pub enum News {
    Process {
        pid: Pid,
        parent: Pid,
        socket: Arc<UnixStream>,
    },
    Parent {
        pid: Pid,
        hello: Hello,
        socket: Arc<UnixStream>,
    },
    /// A parent that hangs up without a word says that its rank was ended from outside.
    Word {
        parent: Pid,
        word: Word,
    },
    /// A traced process has ended. The kernel shows how only until its parent has waited for it.
    Gone {
        pid: Pid,
        ending: Option<Ending>,
    },
    Viewer {
        query: Query,
        socket: Arc<UnixStream>,
    },
    Epilog(Arc<UnixStream>),
}

struct Client {
    socket: Arc<UnixStream>,
    pid: Pid,
    /// It is root, and we are not. It may only ask.
    is_guest: bool,
    is_parent: bool,
    received: Vec<u8>,
}

struct Watched {
    pid: Pid,
    pidfd: OwnedFd,
}

struct Listener {
    clients: Vec<Client>,
    watched: Vec<Watched>,
    news: Vec<News>,
}

/// Ends when the listening socket is shut down, and lets go of its name at once.
pub fn listen(socket: UnixListener, out: &Sender<News>, bell: Bell) {
    let mut listener = Listener {
        clients: Vec::new(),
        watched: Vec::new(),
        news: Vec::new(),
    };
    loop {
        let clients = listener.clients.iter().map(|it| it.socket.as_fd());
        let watched = listener.watched.iter().map(|it| it.pidfd.as_fd());
        let all = [socket.as_fd()].into_iter().chain(clients).chain(watched);
        let mut entries: Vec<PollFd> = all
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        if poll(&mut entries, None).is_err() {
            std::thread::sleep(Duration::from_millis(10));
        }
        if entries[0].revents().contains(PollFlags::HUP) {
            return;
        }
        let ready: Vec<bool> = entries[1..]
            .iter()
            .map(|it| !it.revents().is_empty())
            .collect();
        let (of_clients, of_watched) = ready.split_at(listener.clients.len());
        listener.note_ended(of_watched);
        // In the order in which they came, so that a parent is known before its processes.
        let mut is_ready = of_clients.iter();
        for mut client in std::mem::take(&mut listener.clients) {
            if is_ready.next() != Some(&true) || listener.hear(&mut client) {
                listener.clients.push(client);
            }
        }
        listener.accept(&socket);
        listener.news.drain(..).for_each(|news| _ = out.send(news));
        bell.ring();
    }
}

impl Listener {
    fn accept(&mut self, listener: &UnixListener) {
        loop {
            let socket = match listener.accept() {
                Ok((socket, _)) => socket,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => return std::thread::sleep(Duration::from_millis(10)),
            };
            let peer = socket_peercred(&socket).ok();
            let peer = peer.filter(|peer| peer.uid == geteuid() || peer.uid.is_root());
            if let Some(peer) = peer.filter(|_| socket.set_nonblocking(true).is_ok()) {
                self.clients.push(Client {
                    socket: Arc::new(socket),
                    pid: Pid(peer.pid.as_raw_pid() as u32),
                    is_guest: peer.uid != geteuid(),
                    is_parent: false,
                    received: Vec::new(),
                });
            }
        }
    }

    fn note_ended(&mut self, ready: &[bool]) {
        let mut has_ended = ready.iter();
        for Watched { pid, .. } in self
            .watched
            .extract_if(.., |_| has_ended.next() == Some(&true))
        {
            self.news.push(News::Gone {
                pid,
                ending: ending_of(pid),
            });
        }
    }

    /// False when there is no more to hear from it.
    fn hear(&mut self, client: &mut Client) -> bool {
        let most = LONGEST_GREETING.saturating_sub(client.received.len()) as u64;
        let read = (&*client.socket)
            .take(most)
            .read_to_end(&mut client.received);
        let is_open = read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        if !client.is_parent && !self.greet(client) {
            return false;
        }
        while client.is_parent
            && let Some(bytes) = client.received.first_chunk()
        {
            self.news.push(News::Word {
                parent: client.pid,
                word: Word::from_bytes(*bytes),
            });
            client.received.drain(..Word::LENGTH);
        }
        if client.is_parent && !is_open {
            let word = Word::Ended(Ending::FromOutside);
            self.news.push(News::Word {
                parent: client.pid,
                word,
            });
        }
        is_open
    }

    /// False when its greeting was all that it had to say.
    fn greet(&mut self, client: &mut Client) -> bool {
        let (pid, socket) = (client.pid, client.socket.clone());
        let line =
            memchr::memchr(b'\n', &client.received).and_then(|end| client.received.get(1..end));
        match (client.received.first().copied(), line) {
            (Some(client::VIEWER), Some(line)) => {
                let query = serde_json::from_slice(line).ok();
                self.news
                    .extend(query.map(|query| News::Viewer { query, socket }));
            }
            (None | Some(client::VIEWER), _) => return true,
            _ if client.is_guest => {}
            (Some(client::EPILOG), _) => self.news.push(News::Epilog(socket)),
            (Some(client::PROCESS), _) => {
                let Some(Greeting { parent }) = Greeting::from_bytes(&client.received) else {
                    return true;
                };
                self.news.push(News::Process {
                    pid,
                    parent: Pid(parent),
                    socket,
                });
                // Before Linux 5.3, only a sample finds that a process has gone.
                let raw = rustix::process::Pid::from_raw(pid.0 as i32);
                let pidfd = raw.and_then(|raw| pidfd_open(raw, PidfdFlags::empty()).ok());
                self.watched.retain(|it| it.pid != pid);
                self.watched
                    .extend(pidfd.map(|pidfd| Watched { pid, pidfd }));
            }
            (Some(client::PARENT), None) => return true,
            (Some(client::PARENT), Some(line)) => {
                let (hello, length) = (serde_json::from_slice(line).ok(), line.len() + 2);
                client.is_parent = hello.is_some();
                client.received.drain(..length);
                self.news
                    .extend(hello.map(|hello| News::Parent { pid, hello, socket }));
                return client.is_parent;
            }
            _ => {}
        }
        false
    }
}

/// The last field of `/proc/PID/stat` is the status that `wait` would give. It also reads 0 for
/// those who may not know, so 0 says nothing.
fn ending_of(pid: Pid) -> Option<Ending> {
    let stat = Root::live().process(pid).text("stat").ok()?;
    let status: i32 = stat.split_whitespace().next_back()?.parse().ok()?;
    match (status, status & 0x7f) {
        (0, _) => None,
        (_, 0) => Some(Ending::Exit(status >> 8 & 0xff)),
        (_, signal) => Some(Ending::Signal(signal)),
    }
}
