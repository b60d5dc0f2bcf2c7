//! The thread that takes each request through its steps: look up, save, print, release.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use pintop_core::{
    Cause,
    evidence::Ending,
    finding::{Confidence, Severity},
    judge,
    units::{Pid, duration},
};
use pintop_frames::symbols::Symbols;
use pintop_record::Record;
use rustix::process::Signal;

use super::{
    hooks,
    lookups::{Lookups, Missing},
    messages::{Messages, latest_incident},
    request::{Audience, Message, Reason, Request, Waiter},
    saver::{Order, Saver},
    turns::Turns,
    waits::Waits,
};
use crate::{
    clock::monotonic,
    notice::{Notice, RecordLocation},
    protocol::Settings,
    threads,
};

/// Words a notice, with or without colours.
pub type Draw = fn(&Notice, &RecordLocation, bool) -> String;

/// A call waits 2 s, and then the launcher may kill the job. So print by this time, even if frames
/// have no names yet.
const PRINT_DEADLINE: Duration = Duration::from_millis(1700);
/// A file system that takes longer than this holds up nobody. The save goes on.
const SAVE_DEADLINE: Duration = Duration::from_secs(1);
/// For learning whether another node has said the same; and for that past `PRINT_DEADLINE`.
const MAX_TURN_WAIT: Duration = Duration::from_millis(300);
const LAST_TURN_WAIT: Duration = Duration::from_millis(50);
/// `--abort-on-error` ends a process whose calls have failed for this many seconds.
const HOPELESS_AFTER: f64 = 5.0;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// For the request with this number.
    LookingUp(u64),
    /// Until the save with this number is done.
    Saving(u64),
    Ready,
}

struct Task {
    rank: usize,
    reason: Reason,
    audience: Audience,
    waiter: Option<Waiter>,
    step: Step,
    /// When it goes on to print, done or not.
    deadline: Duration,
}

struct Reporter {
    settings: Settings,
    place: RecordLocation,
    draw: Draw,
    lookups: Arc<Lookups>,
    to_lookups: Sender<Missing>,
    to_saver: Sender<Order>,
    to_self: Sender<Message>,
    /// The latest of each rank that has a lookup or a task under way.
    records: BTreeMap<usize, Record>,
    /// The number of each rank's latest lookup, while it is under way.
    looking_up: BTreeMap<usize, u64>,
    tasks: Vec<Task>,
    messages: Messages,
    last_number: u64,
    last_save: u64,
    saved: u64,
    /// Why the record is not where it was asked for, until that has been said.
    save_remark: Option<String>,
    flushes: Vec<Box<dyn Send>>,
    /// The ranks that will send nothing more, and that the saver has yet to hear of.
    closed: BTreeSet<usize>,
    running: BTreeSet<usize>,
    turns: Turns,
    waits: Waits,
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
        (Some(directory), _) => RecordLocation::Directory(directory.clone()),
        (None, Some(job)) => RecordLocation::Spool(job.clone()),
        (None, None) => RecordLocation::Nowhere,
    };
    let lookups = Arc::new(Lookups::new(symbols));
    let (its_lookups, results) = (lookups.clone(), to_self.clone());
    threads::spawn("pintop-lookup", move || its_lookups.work(&orders, &results))?;
    let results = to_self.clone();
    let saver = Saver {
        directory,
        spooled_as,
    };
    threads::spawn("pintop-save", move || saver.work(&saves, &results))?;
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
        messages: Messages::default(),
        last_number: 0,
        last_save: 0,
        saved: 0,
        save_remark: None,
        flushes: Vec::new(),
        closed: BTreeSet::new(),
        running: BTreeSet::new(),
        turns: Turns::default(),
        waits: Waits::default(),
        hooked_errors: BTreeSet::new(),
        aborted: BTreeSet::new(),
    };
    threads::spawn("pintop-report", move || reporter.work(&inbox))?;
    Ok(to_self)
}

impl Reporter {
    fn work(mut self, inbox: &Receiver<Message>) {
        loop {
            let next = self.tasks.iter().map(|task| task.deadline).min();
            let longest = next.map_or(Duration::from_secs(3600), |it| {
                it.saturating_sub(monotonic())
            });
            match inbox.recv_timeout(longest) {
                Ok(Message::Request(request)) => self.take(*request),
                Ok(Message::LookedUp { rank, number }) => self.looked_up(rank, number),
                Ok(Message::Saved { number, result }) => self.was_saved(number, result),
                Ok(Message::Closed { rank }) => _ = self.closed.insert(rank),
                Ok(Message::HookOutput(audience, text)) => audience.tell(&text),
                Ok(Message::Flush(held)) => self.flushes.push(held),
                Err(_) => {}
            }
            self.advance();
            let is_unsaved = self.saved < self.last_save;
            let is_awaited = |task: &Task| matches!(task.step, Step::Saving(_));
            if is_unsaved && (!self.flushes.is_empty() || self.tasks.iter().any(is_awaited)) {
                let _ = self.to_saver.send(Order::Hurry);
            }
            if !is_unsaved && self.looking_up.is_empty() && self.tasks.is_empty() {
                self.flushes.clear();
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
        let is_quiet = matches!(reason, Reason::End { is_last: false, .. })
            && record.header.ending == Some(Ending::Exit(0))
            && !self.messages.speaks_at_finish(rank, &record);
        let is_routine = matches!(
            reason,
            Reason::Start { .. } | Reason::Save | Reason::Obstacle(_)
        );
        let is_urgent = !is_quiet && !is_routine;
        self.follow_launch(rank, &reason, &record);
        self.records.insert(rank, record);
        // The job is about to fail, and its launcher may kill us with it.
        if matches!(reason, Reason::Obstacle(_)) {
            self.save(rank);
            let _ = self.to_saver.send(Order::Hurry);
        }
        let mut deadline = waiter.as_ref().map_or(monotonic(), |it| it.since) + PRINT_DEADLINE;
        let step = match missing {
            Some(missing) => {
                // Naming can outlast the job, so the facts go to disk first.
                if is_urgent {
                    self.save(rank);
                    let _ = self.to_saver.send(Order::Hurry);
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

    /// A launch that joins us after all ranks of another have ended is told everything anew.
    fn follow_launch(&mut self, rank: usize, reason: &Reason, record: &Record) {
        match reason {
            Reason::Start { was_warned } => {
                if self.running.is_empty() {
                    (self.messages, self.hooked_errors) = Default::default();
                }
                self.running.insert(rank);
                if *was_warned {
                    self.messages.caveat(record);
                }
            }
            Reason::End { .. } => _ = self.running.remove(&rank),
            _ => {}
        }
    }

    /// Returns the save's number.
    fn save(&mut self, rank: usize) -> u64 {
        if let Some(record) = self.records.get(&rank) {
            self.last_save += 1;
            let record = Box::new(self.lookups.complete(record.clone()));
            let _ = self.to_saver.send(Order::Save {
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

    fn was_saved(&mut self, number: u64, result: io::Result<Option<PathBuf>>) {
        self.saved = number;
        let RecordLocation::Directory(wanted) = &self.place else {
            if result.is_err() {
                self.place = RecordLocation::Nowhere;
            }
            return;
        };
        let (remark, place) = match result {
            Ok(Some(used)) if used != *wanted => {
                let (wanted, shown) = (wanted.display(), used.display());
                let remark = format!("{wanted} is another user's, so the record goes to {shown}");
                (remark, RecordLocation::Directory(used))
            }
            Ok(_) => return,
            Err(error) => {
                let remark = format!(
                    "cannot write the record in {}: {error}; the job runs on, and failures are \
                     still diagnosed here",
                    wanted.display()
                );
                (remark, RecordLocation::Nowhere)
            }
        };
        (self.save_remark, self.place) = (Some(remark), place);
    }

    fn advance(&mut self) {
        for mut task in std::mem::take(&mut self.tasks) {
            let is_late = monotonic() >= task.deadline;
            let may_print = match task.step {
                Step::LookingUp(_) => is_late,
                Step::Saving(number) => is_late || number <= self.saved,
                Step::Ready => true,
            };
            if !may_print {
                self.tasks.push(task);
                continue;
            }
            self.print(&mut task);
            if let Some(waiter) = task.waiter {
                self.waits.release(task.rank, waiter);
            }
        }
        let (tasks, looking_up) = (&self.tasks, &self.looking_up);
        let is_busy =
            |rank| looking_up.contains_key(&rank) || tasks.iter().any(|it| it.rank == rank);
        self.records.retain(|rank, _| is_busy(*rank));
        for rank in self.closed.extract_if(.., |rank| !is_busy(*rank)) {
            self.waits.forget(rank);
            let _ = self.to_saver.send(Order::Close { rank });
        }
    }

    fn print(&mut self, task: &mut Task) {
        let Some(record) = self.records.get(&task.rank) else {
            return;
        };
        let mut notices = Vec::new();
        if task.audience.stderr.is_some() {
            notices.extend(self.save_remark.take().map(Notice::Remark));
            notices.extend(self.messages.caveat(record));
        }
        let named = || self.lookups.complete(record.clone());
        let mut to_abort = None;
        match &mut task.reason {
            Reason::Start { .. }
            | Reason::Save
            | Reason::Death
            | Reason::Failure {
                may_fall_back: true,
                ..
            } => {}
            &mut Reason::Failure {
                pid, failing_for, ..
            } => {
                let record = named();
                notices.extend(self.messages.failure(task.rank, &record, pid));
                if let Some(why) = self.why_abort(&record, pid, failing_for) {
                    // A process that outlives SIGTERM and fails again gets SIGKILL.
                    let is_first = self.aborted.insert(pid);
                    notices.extend(is_first.then_some(why));
                    to_abort = Some((pid, if is_first { Signal::TERM } else { Signal::KILL }));
                }
            }
            Reason::Forecast(change, evidence) => {
                let evidence = std::mem::take(&mut **evidence);
                notices.extend(
                    self.messages
                        .forecast(task.rank, &named(), *change, evidence),
                );
            }
            Reason::Obstacle(finding) => notices.extend(self.messages.obstacle(finding)),
            Reason::Stuck(finding) => notices.push(Notice::Stuck(finding.clone())),
            Reason::End { .. } => notices.extend(self.messages.end(task.rank, named())),
        }
        let is_coloured = task.audience.is_coloured();
        let mut text = String::new();
        for notice in &notices {
            let shorter = self.as_a_repeat(notice, task);
            text += &(self.draw)(shorter.as_ref().unwrap_or(notice), &self.place, is_coloured);
        }
        task.audience.tell(&text);
        // Only now: once the process has ended, its launcher may no longer read what we print.
        if let Some((pid, signal)) = to_abort
            && let Some(pid) = rustix::process::Pid::from_raw(pid.0 as i32)
        {
            let _ = rustix::process::kill_process(pid, signal);
        }
        notices
            .iter()
            .for_each(|notice| self.run_hook(notice, &task.audience));
    }

    /// One line in its place, if another node has printed it. Until a save has returned, it is not
    /// known that the directory answers, or that it is the user's own.
    fn as_a_repeat(&mut self, notice: &Notice, task: &Task) -> Option<Notice> {
        let header = &self
            .records
            .get(&task.rank)
            .filter(|_| self.saved > 0)?
            .header;
        let since = task.waiter.as_ref().map_or(monotonic(), |it| it.since);
        let left = (since + PRINT_DEADLINE + LAST_TURN_WAIT).checked_sub(monotonic())?;
        let max_wait = left.min(MAX_TURN_WAIT);
        let first_host = (self.turns).taken_by(notice, header, &self.place, max_wait)?;
        let finding = Box::new(notice.best_finding()?);
        Some(Notice::AlsoHere {
            finding,
            first_host,
        })
    }

    fn run_hook(&mut self, notice: &Notice, audience: &Audience) {
        match (notice, &self.settings.on_warning, &self.settings.on_error) {
            (Notice::Forecast(finding), Some(script), _) => {
                hooks::run("--on-warning", script, finding, audience, &self.to_self);
            }
            (_, _, Some(script)) => {
                if let Some(error) = notice
                    .error()
                    .filter(|it| self.hooked_errors.insert(it.cause))
                {
                    hooks::run("--on-error", script, error, audience, &self.to_self);
                }
            }
            _ => {}
        }
    }

    fn why_abort(&self, record: &Record, pid: Pid, failing_for: f64) -> Option<Notice> {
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
        Some(Notice::Remark(format!(
            "--abort-on-error: ending {}, whose calls have failed on {} for {}",
            evidence.who(),
            best.cause,
            duration(failing_for)
        )))
    }
}
