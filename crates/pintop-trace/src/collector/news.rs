//! What the other threads tell the collector's main thread.

use std::{
    fs::File,
    os::unix::net::UnixStream,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, Sender},
    },
};

use pintop_core::{evidence::Ending, units::Pid};

use crate::{
    live::Query,
    lookout::Seen,
    protocol::Hello,
    shared::{Bell, SharedRing},
    stderr::Stderr,
    threads::lock,
};

pub enum News {
    /// `pintop run` is about to become a rank's command.
    Run {
        pid: Pid,
        hello: Hello,
        stderr: Option<Arc<Stderr>>,
    },
    /// A process has asked for a ring. `command` is that of its `pintop run`, or 0.
    Process {
        pid: Pid,
        command: Pid,
        ring: Option<Arc<SharedRing>>,
    },
    Gone(Gone),
    Seen(Seen),
    Viewer {
        query: Query,
        socket: UnixStream,
    },
    /// The socket is to be closed once the record has all the news before this.
    Flush(UnixStream),
}

/// A process that has ended, or is in the middle of its exit.
pub struct Gone {
    pub pid: Pid,
    /// As the kernel showed it.
    pub ending: Option<Ending>,
    /// Seconds since 1970.
    pub time: f64,
    /// Keeps the reader of the rank's stderr from going away before a crash has been told.
    pub open_stderr: Option<File>,
}

impl Gone {
    /// Just now.
    pub fn new(pid: Pid, ending: Option<Ending>) -> Self {
        Self {
            pid,
            ending,
            time: crate::clock::wall_clock(),
            open_stderr: None,
        }
    }
}

/// The way to the main thread. Once that has closed it, no new client is taken on.
pub struct Inbox {
    sender: Mutex<Option<Sender<News>>>,
    bell: Bell,
}

impl Inbox {
    pub fn new(sender: Sender<News>, bell: Bell) -> Self {
        Self {
            sender: Mutex::new(Some(sender)),
            bell,
        }
    }

    /// False if it is closed.
    pub fn send(&self, news: News) -> bool {
        let is_sent = (lock(&self.sender).as_ref()).is_some_and(|it| it.send(news).is_ok());
        self.bell.ring();
        is_sent
    }

    /// Closes it, unless there is news, which is returned.
    pub fn close_if_empty(&self, receiver: &Receiver<News>) -> Option<News> {
        let mut sender = lock(&self.sender);
        let news = receiver.try_recv().ok();
        sender.take_if(|_| news.is_none());
        news
    }
}
