//! Speaks for the node, and releases the calls that wait for a diagnosis.

mod recorder;

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use pintop_abi::{
    event::{Awaits, PATIENCE},
    ring::Ring,
};
use pintop_core::{
    Cause,
    evidence::{Evidence, Process},
    finding::Subject,
    finding::{Confidence, Diagnosis, Finding},
    forecast::Forecast,
    judge,
    units::Pid,
};
use pintop_record::{Record, Tracing};
use recorder::{Order, Recorder};
use rustix::{
    fs::{FileType, fstat},
    io::ioctl_fionread,
};

use crate::{
    neighbours::Table,
    shared::{self, monotonic},
    symbols::Symbols,
};

/// Failed calls may wait this long in all, and then a twentieth of the time.
const FREE_WAITING: Duration = Duration::from_secs(1);
/// A failed call waits 2 s, and then the launcher may kill us. So by this time we speak, names or
/// no names.
const FAILURE_DEADLINE: Duration = Duration::from_millis(1800);
const RELEASE_DEADLINE: Duration = Duration::from_millis(1950);
const OTHER_DEADLINE: Duration = Duration::from_secs(8);
/// A diagnosis that is older than this when the job dies is lost in its output, and is given again.
const RECENT: Duration = Duration::from_secs(30);

/// Something for the job's stderr.
pub enum Notice {
    /// A call has just failed, and its process is waiting.
    Failed(Box<Evidence>, Diagnosis),
    /// The command ended badly, and the node has not just said why.
    Died(Box<judge::job::Event>),
    /// The command ended well; `warned` if we had printed a diagnosis.
    Finished {
        record: Box<Record>,
        warned: bool,
    },
    Forecast(Box<Finding>),
    Levelled {
        cause: Cause,
        subject: String,
    },
    /// The record could not be written. The reason comes only once on a node.
    Unsaved(Option<String>),
    /// Something of ours does not work.
    Trouble(String),
}

pub type Announce = Arc<dyn Fn(Notice) + Send + Sync>;

pub enum Errand {
    Save,
    Failure {
        pid: Pid,
        position: u64,
        since: Duration,
    },
    Forecast {
        cause: Cause,
        forecast: Option<Forecast>,
        evidence: Box<Evidence>,
    },
    End,
}

pub struct Draft {
    pub record: Record,
    pub files: BTreeMap<Pid, Vec<PathBuf>>,
    pub errand: Errand,
}

pub struct Scribe {
    table: Table,
    symbols: Arc<Symbols>,
    announce: Announce,
    recorder: Sender<Order>,
    has_warned: bool,
    forecasts: Vec<Cause>,
    /// When the waiting so far would have been earned at a twentieth of the time.
    waiting_earned: Duration,
}

impl Scribe {
    pub fn new(
        directory: PathBuf,
        table: Table,
        symbols: Arc<Symbols>,
        announce: Announce,
    ) -> io::Result<Self> {
        let (recorder, orders) = mpsc::channel();
        let (place, its_table, its_announce) = (
            directory.display().to_string(),
            table.clone(),
            announce.clone(),
        );
        let cannot_write = move |error| {
            let trouble = its_table.claim("unsaved").then(|| format!(
                "cannot write the record in {place}: {error}; the job runs on, and failures are still diagnosed here"
            ));
            its_announce(Notice::Unsaved(trouble));
        };
        let worker = Recorder::new(directory, symbols.clone());
        crate::spawn("pintop-record", move || worker.work(&orders, cannot_write))?;
        Ok(Self {
            table,
            symbols,
            announce,
            recorder,
            has_warned: false,
            forecasts: Vec::new(),
            waiting_earned: Duration::ZERO,
        })
    }

    /// `_done` is dropped when the last record is written.
    pub fn work(mut self, ring: &Ring, inbox: &Receiver<Draft>, _done: Sender<()>) {
        for Draft {
            record,
            files,
            errand,
        } in inbox
        {
            if let Some(caveat) = record
                .header
                .tracing
                .caveat()
                .filter(|_| self.table.claim("tracing"))
            {
                (self.announce)(Notice::Trouble(caveat.into()));
            }
            match errand {
                Errand::Save => {
                    _ = self.recorder.send(Order {
                        record,
                        files,
                        reply: None,
                    })
                }
                Errand::Failure {
                    pid,
                    position,
                    since,
                } => {
                    let record = self.recorded(
                        record,
                        files,
                        (since + FAILURE_DEADLINE).saturating_sub(monotonic()),
                    );
                    if self.say_failure(&record, pid) {
                        await_reader(since + RELEASE_DEADLINE);
                    }
                    let waited = (monotonic() - since).min(Duration::from_nanos(PATIENCE));
                    self.waiting_earned = self.waiting_earned.max(since) + waited * 20;
                    ring.quiet_until.store(
                        self.waiting_earned
                            .saturating_sub(FREE_WAITING * 20)
                            .as_nanos() as u64,
                        Ordering::Relaxed,
                    );
                    shared::answer(ring, Awaits::Diagnosis, position);
                }
                Errand::Forecast {
                    cause,
                    forecast,
                    evidence,
                } => {
                    let record = self.recorded(record, files, FAILURE_DEADLINE);
                    let named = record
                        .processes
                        .into_iter()
                        .map(|process| process.last)
                        .find(|last| last.process.pid == evidence.process.pid);
                    let Evidence {
                        sites,
                        process: Process { stacks, .. },
                        ..
                    } = named.unwrap_or_default();
                    self.say_forecast(
                        cause,
                        forecast,
                        &Evidence {
                            sites,
                            process: Process {
                                stacks,
                                ..evidence.process
                            },
                            ..*evidence
                        },
                    );
                }
                Errand::End => {
                    self.say_end(self.recorded(record, files, OTHER_DEADLINE));
                    return self.table.leave();
                }
            }
        }
    }

    /// The record once it is complete and on disk, or as it is if that takes too long.
    fn recorded(
        &self,
        mut record: Record,
        files: BTreeMap<Pid, Vec<PathBuf>>,
        patience: Duration,
    ) -> Record {
        let (reply, written) = mpsc::channel();
        let _ = self.recorder.send(Order {
            record: record.clone(),
            files,
            reply: Some(reply),
        });
        written.recv_timeout(patience).unwrap_or_else(|_| {
            record
                .stacks_mut()
                .for_each(|stack| self.symbols.name(stack));
            record
        })
    }

    /// One diagnosis of a cause for the node, and again after 1, 4, 16 ... minutes if calls keep
    /// failing. True if it spoke.
    fn say_failure(&mut self, record: &Record, pid: Pid) -> bool {
        let of_process = record
            .incidents
            .iter()
            .filter(|incident| incident.evidence.process.pid == Some(pid));
        let Some(incident) = of_process.max_by(|a, b| a.last.total_cmp(&b.last)) else {
            return false;
        };
        let diagnosis = judge(&incident.dated_evidence());
        let best = diagnosis.findings.first();
        let topic = format!(
            "error-{}-",
            best.map_or("unknown", |finding| finding.cause.id())
        );
        // A parent that read the node after others had died can only guess, which adds nothing to
        // what was said.
        let is_sure = best.is_some_and(|finding| finding.confidence > Confidence::Possible);
        let (ages, said) = (
            self.table.claims(if is_sure { &topic } else { "error-" }),
            self.table.claims(&topic).len(),
        );
        // The pause grows only for a process that keeps failing; another's first failure may be the
        // fatal one.
        let is_repeat = incident.last > incident.first;
        let pause = Duration::from_secs(15 << (2 * if is_repeat { ages.len().min(8) } else { 1 }));
        let is_due = ages.iter().all(|age| *age > pause);
        let speaks = is_due
            && !incident.may_be_a_probe(&diagnosis)
            && self.table.claim(&format!("{topic}{said}"));
        if speaks {
            self.has_warned = true;
            (self.announce)(Notice::Failed(
                Box::new(incident.dated_evidence()),
                diagnosis,
            ));
        }
        speaks
    }

    fn say_forecast(&mut self, cause: Cause, forecast: Option<Forecast>, evidence: &Evidence) {
        let topic = format!("forecast-{cause}");
        let is_ours = self.forecasts.contains(&cause);
        match forecast {
            Some(forecast) if !is_ours && self.table.claim(&topic) => {
                self.forecasts.push(cause);
                (self.announce)(Notice::Forecast(Box::new(judge(judge::Growth {
                    cause,
                    forecast,
                    evidence,
                }))));
            }
            None if is_ours => {
                self.forecasts.retain(|other| *other != cause);
                self.table.retract(&topic);
                (self.announce)(Notice::Levelled {
                    cause,
                    subject: Subject::new((cause.rule().subject)(evidence), evidence).to_string(),
                });
            }
            _ => {}
        }
    }

    fn say_end(&self, record: Record) {
        let Some(ending) = record.header.ending.filter(|ending| ending.is_bad()) else {
            let is_first = record.header.identity.rank.is_none_or(|rank| rank == 0);
            if self.has_warned || is_first && record.header.tracing != Tracing::SamplesOnly {
                (self.announce)(Notice::Finished {
                    record: Box::new(record),
                    warned: self.has_warned,
                });
            }
            return;
        };
        let account = judge(record.history()).best().cloned().unwrap_or_default();
        let topic = match account
            .diagnosis
            .findings
            .first()
            .filter(|_| account.diagnosis.has_error())
        {
            Some(finding) => format!("error-{}-", finding.cause),
            None if ending.was_told_to() => return,
            // Once one rank has died, the others follow it.
            None => "error-".into(),
        };
        if self.table.claims(&topic).iter().all(|age| *age > RECENT)
            && self.table.claim(&format!("{topic}end"))
        {
            (self.announce)(Notice::Died(Box::new(account)));
        }
    }
}

/// Hydra drops whatever is still in a rank's pipe when that rank aborts, so the launcher has to
/// take the diagnosis before the failed call returns.
fn await_reader(deadline: Duration) {
    let stderr = io::stderr();
    let is_pipe =
        fstat(&stderr).is_ok_and(|about| FileType::from_raw_mode(about.st_mode) == FileType::Fifo);
    while is_pipe
        && ioctl_fionread(&stderr).is_ok_and(|unread| unread > 0)
        && monotonic() < deadline
    {
        std::thread::sleep(Duration::from_millis(2));
    }
}
