//! The collector's main thread.

use std::{
    io,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use pintop_abi::{
    event::{Awaits, Event, What},
    ring::{Doorbell, SLOTS},
};
use pintop_core::{evidence::Ending, judge, launch::Identity, units::Pid};
use pintop_node::verbs;
use rustix::net::Shutdown;

use super::{
    clients::{self, News},
    setup,
    state::Collector,
    viewers::{self, Reply},
};
use crate::{
    clock::{monotonic, seconds_per_tick, wall_clock},
    process::Traced,
    protocol::{Settings, Word},
    reporter::{self, Audience, Draw, Message, Reason},
    shared::SharedFile,
    symbols::Symbols,
    threads::{self, lock},
};

/// While events keep coming, they are taken this often, and no process has to wake us for them.
const NAP: Duration = Duration::from_millis(50);
/// Whoever starts a collector connects to it at once.
const FIRST_CLIENT: Duration = Duration::from_secs(10);
/// How long the last record may take once the job has gone.
const LAST_SAVE: Duration = Duration::from_secs(120);

/// Where a bug in the collector is reported, since it has no stderr.
static LATEST_PARENT: Mutex<Option<Audience>> = Mutex::new(None);

/// Runs until the job has left the node. Stdin is the listening socket. `symbolizer` is the
/// argument that makes this program run [`crate::symbols::serve`].
pub fn serve(symbolizer: &'static str, draw: Draw) -> io::Result<()> {
    let settings = Settings::from_environment();
    // Where there is a parent, it has checked this. The error has nowhere to go but /dev/null.
    let room = if settings.directory.is_none() {
        crate::room::check_room()
    } else {
        Ok(())
    };
    let listener = setup::detach()?;
    room?;
    std::panic::set_hook(Box::new(|panic| {
        let text = format!("pintop: the collector {panic}\n");
        lock(&LATEST_PARENT)
            .iter()
            .for_each(|it| _ = it.tell(&text));
        std::process::abort();
    }));
    seconds_per_tick();
    let environment = pintop_node::Root::live()
        .process(Pid(std::process::id()))
        .environment();
    let job = Identity::from_environment(&environment.unwrap_or_default()).job;
    let (symbols, shared) = (Arc::new(Symbols::new(symbolizer)), SharedFile::new()?);
    let reporter = reporter::start(settings.clone(), job, symbols.clone(), draw)?;
    let ((to_main, news), (to_viewers, replies)) = (mpsc::channel(), mpsc::channel());
    let (bell, to_shut_down) = (shared.bell, listener.try_clone()?);
    threads::spawn("pintop-view", move || viewers::reply(&replies, &symbols))?;
    threads::spawn("pintop-listen", move || {
        clients::listen(listener, &to_main, bell)
    })?;

    let mut collector = Collector::new(settings, shared, reporter.clone(), wall_clock());
    collector.work(&news, &to_viewers);
    let _ = rustix::net::shutdown(&to_shut_down, Shutdown::Both);
    drop((to_shut_down, news));
    let (done, is_done) = mpsc::channel();
    let _ = reporter.send(Message::Finish(done));
    let _ = is_done.recv_timeout(LAST_SAVE);
    bell.close();
    Ok(())
}

impl Collector {
    fn work(&mut self, news: &Receiver<News>, to_viewers: &Sender<Reply>) {
        let give_up = monotonic() + FIRST_CLIENT;
        let mut next = None;
        loop {
            let was_busy = self.take_events();
            let hear_all = |this: &mut Self, first: Option<News>| {
                let mut all = first.into_iter().chain(news.try_iter());
                while !this.is_over()
                    && let Some(news) = all.next()
                {
                    this.hear(news, to_viewers);
                }
            };
            hear_all(self, next.take());
            if self.until_sample().is_zero() && !self.processes.is_empty() {
                self.sample_all(|this| {
                    this.take_events();
                    hear_all(this, None);
                });
                self.retire_gone();
            }
            if self.is_over() || self.ranks_so_far == 0 && monotonic() > give_up {
                return;
            }
            let until_sample = match self.processes.is_empty() {
                true => Duration::from_secs(1),
                false => self.until_sample(),
            };
            let (how, longest) = match was_busy {
                true => (Doorbell::NAPPING, NAP.min(until_sample)),
                false => (Doorbell::ASLEEP, until_sample),
            };
            self.shared.bell.sleep(how, longest, || {
                next = news.try_recv().ok();
                // An event that is still being written does not ring for a collector that was awake.
                let is_due = |it: &Traced| it.has_ready_event() || !was_busy && it.has_work();
                next.is_some() || self.processes.values().any(is_due)
            });
        }
    }

    fn is_over(&self) -> bool {
        self.ranks_so_far > 0 && self.ranks.is_empty()
    }

    /// True if there were any.
    fn take_events(&mut self) -> bool {
        let busy: Vec<Pid> = self
            .processes
            .values()
            .filter(|it| it.has_work())
            .map(|it| it.pid)
            .collect();
        busy.iter().for_each(|pid| _ = self.take_events_of(*pid));
        !busy.is_empty()
    }

    fn take_events_of(&mut self, pid: Pid) -> Option<()> {
        let now = wall_clock();
        // A process that fails in a loop has one such event after another.
        for _ in 0..SLOTS {
            let process = self.processes.get_mut(&pid)?;
            process.drain(&mut self.devices, &mut self.binaries, now);
            let event = process.take_pending()?;
            self.act_on(pid, &event);
            if event.awaits != Awaits::Nothing {
                break;
            }
        }
        Some(())
    }

    /// For a process that has ended, whose threads may have died in the middle of an event.
    fn take_last_events_of(&mut self, pid: Pid) {
        for _ in 0..SLOTS {
            self.take_events_of(pid);
            match self.processes.get(&pid).filter(|it| it.has_work()) {
                Some(process) if !process.has_ready_event() => {
                    process.ring.iter().for_each(|it| it.skip_unfinished())
                }
                Some(_) => {}
                None => return,
            }
        }
    }

    fn act_on(&mut self, pid: Pid, event: &Event) -> Option<()> {
        let (waiter, process) = (self.waiter(pid, event), self.processes.get_mut(&pid)?);
        let number = process.rank;
        match event.action.what {
            What::Failed => {
                self.failed(pid, event)?;
                return self.note(pid);
            }
            What::Queried => {
                let (told, device) = (event.action.maxima(), self.devices.get_mut(&event.device)?);
                (device.max, device.caps) =
                    verbs::maxima(told.tables, told.queues, told.region_size);
                return None;
            }
            What::Looked => {
                process.sample(None, wall_clock());
                self.read_fabric(pid, pid);
                let evidence = self.evidence(self.processes.get(&pid)?, None, None);
                if let Some(finding) = judge(judge::Starting(evidence)) {
                    self.send(number, Reason::Obstacle(Box::new(finding)), None);
                }
            }
            What::Carried => {
                process.sample(None, wall_clock());
                self.read_fabric(pid, pid);
            }
            What::Ending => {
                let ending = match event.action.values {
                    [status, 0, ..] => Ending::Exit(status as i32),
                    [_, signal, ..] => Ending::Signal(signal as i32),
                };
                process.ending = Some(ending);
                if ending.is_bad() {
                    process.is_active = true;
                    process.sample(None, wall_clock());
                    if process.network.has_looked || process.takes_part() {
                        self.read_fabric(pid, pid);
                    }
                }
                let rank = self.ranks.get(&number)?;
                if rank.parent.is_none() && rank.command == Some(pid) {
                    return self.announce_ending(number, ending, waiter);
                }
            }
            _ => _ = process.sample(None, wall_clock()),
        }
        waiter.iter().for_each(|it| it.ring.answer(it.position));
        if self.port_states.is_empty() {
            self.read_ports();
        }
        self.mark_unsaved(number);
        self.note(pid)
    }

    fn hear(&mut self, news: News, to_viewers: &Sender<Reply>) -> Option<()> {
        match news {
            News::Parent { pid, hello, socket } => {
                self.add_parent(pid, &hello, socket);
                *lock(&LATEST_PARENT) = self.ranks.get(&self.rank_under(pid)?)?.parent.clone();
            }
            News::Process {
                pid,
                parent,
                socket,
            } => {
                self.take_last_events_of(pid);
                self.add_process(pid, parent, &socket);
            }
            News::Word { parent, word } => {
                let rank = self.rank_under(parent)?;
                match word {
                    Word::Started(pid) => self.add_command(rank, pid)?,
                    Word::Printed => self.reporter.send(Message::Printed { rank }).ok()?,
                    Word::Ended(ending) => {
                        self.pids_of(rank)
                            .into_iter()
                            .for_each(|pid| self.take_last_events_of(pid));
                        self.end_rank(rank, Some(ending))?;
                    }
                }
            }
            News::Gone { pid, ending } => self.has_gone(pid, ending)?,
            News::Viewer { query, socket } => {
                self.take_events_of(query.pid);
                to_viewers
                    .send(Reply {
                        answer: self.answer(query)?,
                        socket,
                    })
                    .ok()?;
            }
            News::Epilog(socket) => {
                for process in self.processes.values_mut() {
                    let is_there = pintop_node::Root::live().process(process.pid).has_memory();
                    process.ended = process.ended.or((!is_there).then(wall_clock));
                }
                self.retire_gone();
                self.reporter.send(Message::Epilog(socket)).ok()?;
            }
        }
        Some(())
    }

    fn retire_gone(&mut self) {
        let gone = self.processes.values().filter(|it| it.ended.is_some());
        for pid in gone.map(|it| it.pid).collect::<Vec<_>>() {
            self.has_gone(pid, None);
        }
    }

    fn has_gone(&mut self, pid: Pid, ending: Option<Ending>) -> Option<()> {
        self.take_last_events_of(pid);
        let process = self.processes.get_mut(&pid)?;
        process.ended.get_or_insert_with(wall_clock);
        let (number, rank) = (process.rank, self.ranks.get(&process.rank)?);
        match (rank.command == Some(pid), &rank.parent) {
            (true, None) if ending.is_some() && ending != rank.header.ending => {
                self.end_rank(number, ending)
            }
            (true, None) if rank.header.ending.is_some() => self.drop_rank(number),
            (true, None) => self.end_rank(number, None),
            // Its parent is about to say how it ended.
            (true, Some(_)) => None,
            (false, _) => {
                // A process that was killed could not wait while we read its view of the network.
                if process.ending.is_none() && process.network.has_looked {
                    self.read_fabric(pid, super::records::witness_of(rank));
                }
                self.retire(pid, true)
            }
        }
    }
}
