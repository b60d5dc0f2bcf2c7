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
use pintop_frames::symbols::Symbols;
use pintop_node::verbs;

use super::{
    clients::Listener,
    exits::Exits,
    news::{Gone, Inbox, News},
    setup,
    state::Collector,
    viewers::{self, Reply},
};
use crate::{
    clock::{monotonic, seconds_per_tick, wall_clock},
    process::Traced,
    protocol::Settings,
    reporter::{self, Draw, Message, Reason},
    shared::SharedFile,
    stderr::Stderr,
    threads::{self, lock},
};

/// While events keep coming, they are taken this often, and no process has to wake us for them.
const NAP: Duration = Duration::from_millis(50);
/// Whoever starts a collector connects to it at once.
const FIRST_CLIENT: Duration = Duration::from_secs(10);
/// How long the last record may take once the job has gone.
const LAST_SAVE: Duration = Duration::from_secs(120);

/// Where a bug in the collector is reported, since it has no stderr.
static LATEST_STDERR: Mutex<Option<Arc<Stderr>>> = Mutex::new(None);

/// Runs until the job has left the node. Stdin is the listening socket. `symbolizer` is the
/// argument that makes this program run [`pintop_frames::symbols::serve`].
pub fn serve(symbolizer: &'static str, draw: Draw) -> io::Result<()> {
    let settings = Settings::from_environment();
    // `pintop run` has checked this itself. The error has nowhere to go but /dev/null.
    let room = if settings.directory.is_none() {
        crate::room::check_room()
    } else {
        Ok(())
    };
    let listener = setup::detach()?;
    room?;
    std::panic::set_hook(Box::new(|panic| {
        let text = format!("pintop: the collector {panic}\n");
        (lock(&LATEST_STDERR).iter()).for_each(|it| _ = it.print(&text));
        std::process::abort();
    }));
    seconds_per_tick();
    let (shared, (to_main, news)) = (SharedFile::new()?, mpsc::channel());
    let (bell, inbox) = (shared.bell, Arc::new(Inbox::new(to_main, shared.bell)));
    let exits = Arc::new(Exits::new(inbox.clone()));
    let environment = pintop_node::Root::live()
        .process(Pid(std::process::id()))
        .environment();
    let job = Identity::from_environment(&environment.unwrap_or_default()).job;
    let (symbols, (to_viewers, replies)) = (Arc::new(Symbols::new(symbolizer)), mpsc::channel());
    let reporter = reporter::start(settings.clone(), job, symbols.clone(), draw)?;
    let clients = Listener {
        shared,
        inbox: inbox.clone(),
        exits: exits.clone(),
        library: None,
        symbols: symbols.clone(),
    };
    let (its_symbols, its_inbox) = (symbols.clone(), inbox.clone());
    threads::spawn("pintop-view", move || viewers::reply(&replies, &symbols))?;
    threads::spawn("pintop-exits", move || exits.await_all(bell))?;
    // The last, so that no rank is welcomed by a collector that then fails to start.
    threads::spawn("pintop-listen", move || clients.listen(&listener))?;

    let mut collector = Collector::new(settings, bell, reporter, wall_clock());
    let tell = move |seen| _ = its_inbox.send(News::Seen(seen));
    (collector.lookout).start(collector.settings.clone(), its_symbols, tell);
    let mut next = None;
    loop {
        collector.work(next, &news, &to_viewers);
        next = collector.await_last_save(&news);
        next = next.or_else(|| inbox.close_if_empty(&news));
        if next.is_none() {
            bell.close();
            return Ok(());
        }
    }
}

impl Collector {
    /// Returns when no rank is left.
    fn work(&mut self, mut next: Option<News>, news: &Receiver<News>, to_viewers: &Sender<Reply>) {
        let give_up = monotonic() + FIRST_CLIENT;
        loop {
            let was_busy = self.take_events();
            for news in next.take().into_iter().chain(news.try_iter()) {
                self.hear(news, to_viewers);
            }
            if self.until_sample().is_zero() && !self.ranks.is_empty() {
                self.sample_all(|this| {
                    this.take_events();
                    news.try_iter().for_each(|it| _ = this.hear(it, to_viewers));
                });
                self.retire_gone();
                self.close_ranks();
            } else if self.processes.is_empty() {
                self.close_ranks();
            }
            if self.ranks.is_empty() && (self.ranks_so_far > 0 || monotonic() > give_up) {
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
            self.bell.sleep(how, longest, || {
                next = news.try_recv().ok();
                // An event that is still being written does not ring for a collector that was awake.
                let is_due = |it: &Traced| it.has_ready_event() || !was_busy && it.has_work();
                next.is_some() || self.processes.values().any(is_due)
            });
        }
    }

    /// Returns early with any news, since another launch may join us meanwhile.
    fn await_last_save(&self, news: &Receiver<News>) -> Option<News> {
        let (pending, deadline) = (Arc::new(()), monotonic() + LAST_SAVE);
        let _ = (self.reporter).send(Message::Flush(Box::new(pending.clone())));
        while Arc::strong_count(&pending) > 1 && monotonic() < deadline {
            if let Ok(news) = news.recv_timeout(Duration::from_millis(5)) {
                return Some(news);
            }
        }
        None
    }

    /// True if there were any.
    fn take_events(&mut self) -> bool {
        self.bell.beat();
        let busy: Vec<Pid> = self
            .processes
            .values()
            .filter(|it| it.has_work())
            .map(|it| it.pid)
            .collect();
        for pid in &busy {
            self.take_events_of(*pid);
            self.watch_ports_of(*pid);
        }
        !busy.is_empty()
    }

    fn take_events_of(&mut self, pid: Pid) -> Option<()> {
        let now = wall_clock();
        // A process that fails in a loop has one such event after another.
        for _ in 0..SLOTS {
            let process = self.processes.get_mut(&pid)?;
            process.drain(&mut self.devices, &mut self.binaries, now);
            self.bell.beat();
            let (number, event) = (process.rank, process.take_pending());
            if now - self.last_save > 1.0 && std::mem::take(&mut process.has_failed_again) {
                self.last_save = now;
                self.send(number, Reason::Save, None);
            }
            let event = event?;
            self.act_on(pid, &event);
            if event.awaits != Awaits::Nothing {
                break;
            }
        }
        Some(())
    }

    /// For a process that has ended, whose threads may have died in the middle of an event.
    pub(super) fn take_last_events_of(&mut self, pid: Pid) {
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
        let (mut waiter, process) = (self.waiter(pid, event), self.processes.get_mut(&pid)?);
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
                // A port's GID table alone is up to 1,024 files. Only a communication library can be
                // warned before it fails, and any failure reads the network for itself.
                if !process.stacks(&[]).is_empty() {
                    self.read_fabric(pid, pid);
                }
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
                waiter = self.will_end(pid, ending, waiter);
                waiter.iter().for_each(|it| it.ring.answer(it.position));
                return None;
            }
            What::Launching => self.ranks.get_mut(&number)?.header.has_untraced_parts = true,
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
        self.bell.beat();
        match news {
            News::Run { pid, hello, stderr } => {
                lock(&LATEST_STDERR).clone_from(&stderr);
                self.add_run(pid, &hello, stderr)?;
            }
            News::Process { pid, command, ring } => {
                self.take_last_events_of(pid);
                self.add_process(pid, command, ring);
            }
            News::Gone(gone) => self.has_gone(gone)?,
            News::Seen(seen) => self.take_picture(seen),
            News::Viewer { query, socket } => {
                self.take_events_of(query.pid);
                to_viewers
                    .send(Reply {
                        answer: self.answer(query)?,
                        socket,
                    })
                    .ok()?;
            }
            News::Flush(socket) => {
                self.close_ranks();
                self.reporter.send(Message::Flush(Box::new(socket))).ok()?;
            }
        }
        Some(())
    }

    /// For the processes whose end only a sample has found. The kernel's word, which has the status,
    /// gets a moment to come first.
    fn retire_gone(&mut self) {
        let long_ago = Some(wall_clock() - 0.5);
        let gone = self.processes.values();
        let gone = gone.filter(|it| it.ended.is_some() && it.ended < long_ago);
        for (pid, time) in gone.map(|it| (it.pid, it.ended)).collect::<Vec<_>>() {
            self.has_gone(Gone {
                time: time.unwrap_or_default(),
                ..Gone::new(pid, None)
            });
        }
    }
}
