//! The thread that takes each request through its steps: look up, save, print, release.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use pintop_abi::event::MAX_WAIT;
use pintop_core::{
    Cause,
    evidence::Ending,
    finding::{Confidence, Severity},
    judge,
    units::{Pid, duration},
};
use pintop_record::Record;
use rustix::process::Signal;

use super::{
    hooks,
    lookups::{Lookups, Missing},
    request::{Audience, Message, Reason, Request, Waiter},
    saver::{self, Save},
    speech::{Speech, latest_incident},
};
use crate::{
    clock::monotonic,
    notice::{Notice, Place},
    protocol::{DONE, Settings},
    symbols::Symbols,
    threads,
};

/// Words a notice, with or without colours.
pub type Draw = fn(&Notice, &Place, bool) -> String;

/// A call waits 2 s, and then the launcher may kill the job. So print by this time, even if frames
/// have no names yet.
const PRINT_DEADLINE: Duration = Duration::from_millis(1700);
/// How long a rank's exit may wait for the names of its frames.
const END_DEADLINE: Duration = Duration::from_secs(8);
/// A file system that takes longer than this holds up nobody. The save goes on.
const SAVE_DEADLINE: Duration = Duration::from_secs(1);
const CONFIRM_DEADLINE: Duration = Duration::from_millis(250);
/// A process's failed calls may wait this long in all, and then 5% of the time.
const FREE_WAITING: Duration = Duration::from_secs(1);
/// `--abort-on-error` ends a process whose calls have failed for this many seconds.
const HOPELESS_AFTER: f64 = 5.0;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// For the request with this number.
    LookingUp(u64),
    /// Until the save with this number is done.
    Saving(u64),
    Ready,
    /// Until the parent confirms that the launcher has the text.
    Printing,
    Printed,
}

struct Task {
    rank: usize,
    reason: Reason,
    audience: Audience,
    waiter: Option<Waiter>,
    step: Step,
    /// When it goes on to print, or from printing to release, done or not.
    deadline: Duration,
}

struct Reporter {
    settings: Settings,
    place: Place,
    draw: Draw,
    lookups: Arc<Lookups>,
    to_lookups: Sender<Missing>,
    to_saver: Sender<Save>,
    to_self: Sender<Message>,
    /// The latest of each rank that has a lookup or a task under way.
    records: BTreeMap<usize, Record>,
    /// The number of each rank's latest lookup, while it is under way.
    looking_up: BTreeMap<usize, u64>,
    tasks: Vec<Task>,
    speech: Speech,
    last_number: u64,
    last_save: u64,
    saved: u64,
    /// Why the record cannot be written, until that has been said.
    save_error: Option<String>,
    epilogs: Vec<Arc<UnixStream>>,
    /// For each rank, when its waiting so far would have been 5% of the time.
    waiting_earned: BTreeMap<usize, Duration>,
    hooked_errors: BTreeSet<Cause>,
    aborted: BTreeSet<Pid>,
}

/// `job` is the scheduler's id of the job.
pub fn start(
    settings: Settings,
    job: Option<String>,
    symbols: Arc<Symbols>,
    draw: Draw,
) -> io::Result<Sender<Message>> {
    let (to_self, inbox) = mpsc::channel();
    let ((to_lookups, orders), (to_saver, saves)) = (mpsc::channel(), mpsc::channel());
    let (directory, spooled_as) = (settings.directory(), job.filter(|_| settings.is_spooled));
    let place = match (&directory, &spooled_as) {
        (Some(directory), _) => Place::Directory(directory.clone()),
        (None, Some(job)) => Place::Spool(job.clone()),
        (None, None) => Place::Nowhere,
    };
    let lookups = Arc::new(Lookups::new(symbols));
    let (its_lookups, results) = (lookups.clone(), to_self.clone());
    threads::spawn("pintop-lookup", move || its_lookups.work(&orders, &results))?;
    let results = to_self.clone();
    threads::spawn("pintop-save", move || {
        saver::work(directory, spooled_as, &saves, &results)
    })?;
    let reporter = Reporter {
        settings,
        place,
        draw,
        lookups,
        to_lookups,
        to_saver,
        to_self: to_self.clone(),
        records: BTreeMap::new(),
        looking_up: BTreeMap::new(),
        tasks: Vec::new(),
        speech: Speech::default(),
        last_number: 0,
        last_save: 0,
        saved: 0,
        save_error: None,
        epilogs: Vec::new(),
        waiting_earned: BTreeMap::new(),
        hooked_errors: BTreeSet::new(),
        aborted: BTreeSet::new(),
    };
    threads::spawn("pintop-report", move || reporter.work(&inbox))?;
    Ok(to_self)
}

impl Reporter {
    fn work(mut self, inbox: &Receiver<Message>) {
        let mut finish = None;
        loop {
            let next = self.tasks.iter().map(|task| task.deadline).min();
            let longest = next.map_or(Duration::from_secs(3600), |it| {
                it.saturating_sub(monotonic())
            });
            match inbox.recv_timeout(longest) {
                Ok(Message::Request(request)) => self.take(*request),
                Ok(Message::LookedUp { rank, number }) => self.looked_up(rank, number),
                Ok(Message::Saved { number, result }) => self.was_saved(number, result),
                Ok(Message::Printed { rank }) => {
                    let tasks = self.tasks.iter_mut();
                    let printing = tasks.filter(|it| it.rank == rank && it.step == Step::Printing);
                    printing.for_each(|task| task.step = Step::Printed);
                }
                Ok(Message::Epilog(socket)) => self.epilogs.push(socket),
                Ok(Message::HookOutput(audience, text)) => {
                    _ = text.is_empty() || audience.tell(&text)
                }
                Ok(Message::Finish(done)) => finish = Some(done),
                Err(_) => {}
            }
            self.advance();
            if self.looking_up.is_empty() && self.saved == self.last_save {
                self.epilogs.clear();
                if finish.is_some() && self.tasks.is_empty() {
                    return;
                }
            }
        }
    }

    fn take(&mut self, request: Request) {
        let Request {
            rank,
            mut record,
            files,
            reason,
            audience,
            waiter,
        } = request;
        self.last_number += 1;
        let missing = self
            .lookups
            .missing(rank, self.last_number, &mut record, &files);
        // A rank that has ended well and has nothing to say need not wait for the record.
        let is_quiet = matches!(reason, Reason::End { is_last: false })
            && record.header.ending == Some(Ending::Exit(0))
            && !self.speech.speaks_at_finish(rank, &record);
        let is_urgent = !is_quiet && !matches!(reason, Reason::Save | Reason::Obstacle(_));
        self.records.insert(rank, record);
        let longest = match (&waiter, &reason) {
            (None, Reason::End { .. }) => END_DEADLINE,
            _ => PRINT_DEADLINE,
        };
        let mut deadline = waiter.as_ref().map_or(monotonic(), |it| it.since) + longest;
        let step = match missing {
            Some(missing) => {
                // Naming can outlast the job, so the facts go to disk first.
                if is_urgent {
                    self.save(rank);
                }
                self.looking_up.insert(rank, missing.number);
                let _ = self.to_lookups.send(missing);
                Step::LookingUp(self.last_number)
            }
            None => {
                deadline = deadline.min(monotonic() + SAVE_DEADLINE);
                Step::Saving(self.save(rank))
            }
        };
        let step = if is_urgent { step } else { Step::Ready };
        self.tasks.push(Task {
            rank,
            reason,
            audience,
            waiter,
            step,
            deadline,
        });
    }

    /// Returns the save's number.
    fn save(&mut self, rank: usize) -> u64 {
        if let Some(record) = self.records.get(&rank) {
            self.last_save += 1;
            let record = self.lookups.complete(record.clone());
            let _ = self.to_saver.send(Save {
                number: self.last_save,
                rank,
                record,
            });
        }
        self.last_save
    }

    fn looked_up(&mut self, rank: usize, number: u64) {
        let save = self.save(rank);
        if self.looking_up.get(&rank) == Some(&number) {
            self.looking_up.remove(&rank);
        }
        for task in self
            .tasks
            .iter_mut()
            .filter(|it| it.step == Step::LookingUp(number))
        {
            task.step = Step::Saving(save);
            task.deadline = task.deadline.min(monotonic() + SAVE_DEADLINE);
        }
    }

    fn was_saved(&mut self, number: u64, result: io::Result<()>) {
        self.saved = number;
        let Err(error) = result else { return };
        if let Place::Directory(directory) = std::mem::replace(&mut self.place, Place::Nowhere) {
            self.save_error = Some(format!(
                "cannot write the record in {}: {error}; the job runs on, and failures are still diagnosed here",
                directory.display()
            ));
        }
    }

    fn advance(&mut self) {
        for mut task in std::mem::take(&mut self.tasks) {
            let is_late = monotonic() >= task.deadline;
            let may_print = match task.step {
                Step::LookingUp(_) => is_late,
                Step::Saving(number) => is_late || number <= self.saved,
                Step::Ready => true,
                Step::Printing | Step::Printed => false,
            };
            if may_print {
                // Hydra drops whatever is still in a rank's pipe when that rank aborts.
                let must_confirm = self.print(&mut task)
                    && task.waiter.is_some()
                    && matches!(task.audience, Audience::Parent { .. });
                task.step = if must_confirm {
                    Step::Printing
                } else {
                    Step::Printed
                };
                task.deadline = monotonic() + CONFIRM_DEADLINE;
            }
            match task.step {
                Step::Printed => self.release(task),
                Step::Printing if monotonic() >= task.deadline => self.release(task),
                _ => self.tasks.push(task),
            }
        }
        let (tasks, looking_up) = (&self.tasks, &self.looking_up);
        (self.records).retain(|rank, _| {
            looking_up.contains_key(rank) || tasks.iter().any(|it| it.rank == *rank)
        });
    }

    /// True if anything was sent.
    fn print(&mut self, task: &mut Task) -> bool {
        let Some(record) = self.records.get(&task.rank) else {
            return false;
        };
        let mut notices = Vec::new();
        if matches!(task.audience, Audience::Parent { .. }) {
            notices.extend(self.save_error.take().map(Notice::Remark));
            notices.extend(self.speech.caveat(record));
        }
        let named = || self.lookups.complete(record.clone());
        match &mut task.reason {
            Reason::Save
            | Reason::Failure {
                may_fall_back: true,
                ..
            } => {}
            &mut Reason::Failure {
                pid, failing_for, ..
            } => {
                let record = named();
                notices.extend(self.speech.failure(task.rank, &record, pid));
                notices.extend(self.abort_if_hopeless(&record, pid, failing_for));
            }
            Reason::Forecast(change, evidence) => {
                let evidence = std::mem::take(&mut **evidence);
                notices.extend(self.speech.forecast(task.rank, &named(), *change, evidence));
            }
            Reason::Obstacle(finding) => notices.extend(self.speech.obstacle(finding)),
            Reason::End { .. } => notices.extend(self.speech.end(task.rank, named())),
        }
        let is_coloured = task.audience.is_coloured();
        let draw = |notice| (self.draw)(notice, &self.place, is_coloured);
        let text: String = notices.iter().map(draw).collect();
        let was_sent = !text.is_empty() && task.audience.tell(&text);
        notices
            .iter()
            .for_each(|notice| self.run_hook(notice, &task.audience));
        was_sent
    }

    fn run_hook(&mut self, notice: &Notice, audience: &Audience) {
        match (notice, &self.settings.on_warning, &self.settings.on_error) {
            (Notice::Forecast(finding), Some(script), _) => {
                hooks::run("--on-warning", script, finding, audience, &self.to_self);
            }
            (Notice::Failed(_, diagnosis), _, Some(script)) => {
                let error = diagnosis
                    .findings
                    .iter()
                    .find(|it| it.severity == Severity::Error);
                if let Some(error) = error.filter(|it| self.hooked_errors.insert(it.cause)) {
                    hooks::run("--on-error", script, error, audience, &self.to_self);
                }
            }
            _ => {}
        }
    }

    /// A process that outlives SIGTERM and fails again gets SIGKILL.
    fn abort_if_hopeless(&mut self, record: &Record, pid: Pid, failing_for: f64) -> Option<Notice> {
        if !self.settings.aborts_on_error || failing_for < HOPELESS_AFTER {
            return None;
        }
        let evidence = &latest_incident(record, pid)?.evidence;
        let diagnosis = judge(evidence);
        let best = diagnosis.findings.first()?;
        let is_a_limit = best.cause.rule().is_limit();
        if (best.severity, best.confidence) != (Severity::Error, Confidence::Confirmed)
            || !is_a_limit
        {
            return None;
        }
        let is_first = self.aborted.insert(pid);
        let signal = if is_first { Signal::TERM } else { Signal::KILL };
        rustix::process::kill_process(rustix::process::Pid::from_raw(pid.0 as i32)?, signal)
            .ok()?;
        is_first.then(|| {
            Notice::Remark(format!(
                "--abort-on-error: ending {}, whose calls have failed on {} for {}",
                evidence.who(),
                best.cause,
                duration(failing_for)
            ))
        })
    }

    fn release(&mut self, task: Task) {
        if let Some(Waiter {
            ring,
            position,
            since,
        }) = task.waiter
        {
            let waited = (monotonic() - since).min(Duration::from_nanos(MAX_WAIT));
            let earned = self.waiting_earned.entry(task.rank).or_default();
            *earned = (*earned).max(since) + waited * 20;
            let quiet_until = earned.saturating_sub(FREE_WAITING * 20).as_nanos() as u64;
            ring.quiet_until.store(quiet_until, Ordering::Relaxed);
            ring.answer(position);
        }
        if let (Reason::End { .. }, Audience::Parent { socket, .. }) = (task.reason, task.audience)
        {
            let _ = (&*socket).write_all(&[DONE]);
        }
    }
}
