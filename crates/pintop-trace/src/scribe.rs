//! Whatever can be slow: naming call sites, writing the record, and speaking for the node.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::Ordering,
        mpsc::{Receiver, Sender},
    },
    time::Duration,
};

use pintop_abi::{event::Awaits, ring::Ring};
use pintop_core::{
    Cause,
    evidence::{Evidence, Frame},
    finding::{Diagnosis, Finding},
    forecast::Forecast,
    judge,
    stacks::{StackId, Version},
    units::Pid,
};
use pintop_node::libraries;

use crate::{
    job::{Account, account},
    lock,
    neighbours::Table,
    record::{Record, Tracing},
    shared::{self, monotonic},
    symbols::Symbols,
};

/// Failed calls may wait this long in all, and then a twentieth of the time.
const FREE_WAITING: Duration = Duration::from_secs(1);
/// A diagnosis that is older than this when the job dies is lost in its output, and is given again.
const RECENT: Duration = Duration::from_secs(30);

/// Something for the job's stderr.
pub enum Notice {
    /// A call has just failed, and its process is waiting.
    Failed(Box<Evidence>, Diagnosis),
    /// The command ended badly, and the node has not just said why.
    Died(Box<Account>),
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
    /// Something of ours does not work.
    Trouble(String),
}

pub enum Errand {
    Save,
    Failure { pid: Pid, position: u64, since: Duration },
    Forecast { cause: Cause, forecast: Option<Forecast>, evidence: Box<Evidence> },
    End,
}

pub struct Draft {
    pub record: Record,
    /// Each process's binaries, which state the stacks' versions.
    pub files: BTreeMap<Pid, Vec<PathBuf>>,
    pub errand: Errand,
}

pub struct Scribe {
    directory: PathBuf,
    table: Table,
    symbols: Arc<Mutex<Symbols>>,
    announce: Arc<dyn Fn(Notice) + Send + Sync>,
    versions: HashMap<(Pid, StackId), Option<Version>>,
    /// How often each topic has come up here, and when it last did.
    spoken: HashMap<String, (u32, Duration)>,
    has_warned: bool,
    forecasts: Vec<Cause>,
    /// When the waiting so far would have been earned at a twentieth of the time.
    waiting_earned: Duration,
}

impl Scribe {
    pub fn new(
        directory: PathBuf,
        table: Table,
        symbols: Arc<Mutex<Symbols>>,
        announce: Arc<dyn Fn(Notice) + Send + Sync>,
    ) -> Self {
        let (versions, spoken) = Default::default();
        Self {
            directory,
            table,
            symbols,
            announce,
            versions,
            spoken,
            has_warned: false,
            forecasts: Vec::new(),
            waiting_earned: Duration::ZERO,
        }
    }

    /// `_done` is dropped when the last record is written.
    pub fn work(mut self, ring: &Ring, inbox: &Receiver<Draft>, _done: Sender<()>) {
        while let Ok(first) = inbox.recv() {
            // Only the newest record is worth writing, but every errand is run.
            let (mut record, mut files, mut errands) = (first.record, first.files, vec![first.errand]);
            for draft in inbox.try_iter() {
                (record, files) = (draft.record, draft.files);
                errands.push(draft.errand);
            }
            let is_urgent =
                errands.iter().any(|errand| matches!(errand, Errand::Failure { .. } | Errand::End));
            let unknown =
                lock(&self.symbols).unknown(stacks_of(&mut record, &mut errands).map(|stack| &*stack));
            if is_urgent && !unknown.is_empty() {
                // Naming can outlast the job, so the facts go to disk first.
                let mut unnamed = record.clone();
                stacks_of(&mut unnamed, &mut []).for_each(|stack| lock(&self.symbols).name(stack));
                self.save(&unnamed);
            }
            lock(&self.symbols).learn(unknown);
            stacks_of(&mut record, &mut errands).for_each(|stack| lock(&self.symbols).name(stack));
            evidence_of(&mut record, &mut errands).for_each(|evidence| self.add_versions(evidence, &files));
            self.save(&record);
            self.say_how_tracing_goes(record.header.tracing);
            for errand in errands {
                match errand {
                    Errand::Save => {}
                    Errand::Failure { pid, position, since } => {
                        self.say_failure(&record, pid);
                        let now = monotonic();
                        self.waiting_earned = self.waiting_earned.max(since) + (now - since) * 20;
                        ring.quiet_until.store(
                            self.waiting_earned.saturating_sub(FREE_WAITING * 20).as_nanos() as u64,
                            Ordering::Relaxed,
                        );
                        shared::answer(ring, Awaits::Diagnosis, position);
                    }
                    Errand::Forecast { cause, forecast, evidence } => {
                        self.say_forecast(cause, forecast, &evidence)
                    }
                    Errand::End => {
                        self.say_end(record);
                        return self.table.leave();
                    }
                }
            }
        }
    }

    fn add_versions(&mut self, evidence: &mut Evidence, files: &BTreeMap<Pid, Vec<PathBuf>>) {
        let Some((pid, files)) = evidence.process.pid.and_then(|pid| files.get_key_value(&pid)) else {
            return;
        };
        for stack in &mut evidence.process.stacks {
            stack.version =
                *self.versions.entry((*pid, stack.id)).or_insert_with(|| libraries::version(stack.id, files));
        }
    }

    fn save(&mut self, record: &Record) {
        if let Err(error) = record.save(&self.directory) {
            let directory = self.directory.display();
            self.say_once("unsaved", format!("cannot write the record in {directory}: {error}; the job runs on, and failures are still diagnosed here"));
        }
    }

    fn say_once(&mut self, topic: &str, trouble: String) {
        if self.spoken.insert(topic.into(), (1, monotonic())).is_none() && self.table.claim(topic) {
            (self.announce)(Notice::Trouble(trouble));
        }
    }

    fn say_how_tracing_goes(&mut self, tracing: Tracing) {
        if let Some(caveat) = tracing.caveat() {
            self.say_once("tracing", caveat.into());
        }
    }

    /// One diagnosis of a cause for the node, and again after 1, 4, 16 ... minutes if calls keep failing.
    fn say_failure(&mut self, record: &Record, pid: Pid) {
        let of_process =
            record.incidents.iter().filter(|incident| incident.evidence.process.pid == Some(pid));
        let Some(incident) = of_process.max_by(|a, b| a.last.total_cmp(&b.last)) else { return };
        let diagnosis = judge(&incident.evidence);
        if incident.may_be_a_probe(&diagnosis) {
            return;
        }
        let topic =
            format!("error-{}", diagnosis.findings.first().map_or("unknown", |finding| finding.cause.id()));
        let (times, last) = self.spoken.entry(topic.clone()).or_default();
        if *times > 0 && monotonic() - *last < Duration::from_secs(15 << (2 * (*times).min(8))) {
            return;
        }
        (*times, *last) = (*times + 1, monotonic());
        if self.table.claim(&format!("{topic}-{times}")) {
            self.has_warned = true;
            (self.announce)(Notice::Failed(Box::new(incident.evidence.clone()), diagnosis));
        }
    }

    fn say_forecast(&mut self, cause: Cause, forecast: Option<Forecast>, evidence: &Evidence) {
        let topic = format!("forecast-{cause}");
        let is_ours = self.forecasts.contains(&cause);
        match forecast {
            Some(forecast) if !is_ours && self.table.claim(&topic) => {
                self.forecasts.push(cause);
                (self.announce)(Notice::Forecast(Box::new(forecast.finding(cause, evidence))));
            }
            None if is_ours => {
                self.forecasts.retain(|other| *other != cause);
                self.table.retract(&topic);
                (self.announce)(Notice::Levelled { cause, subject: (cause.limit().subject)(evidence) });
            }
            _ => {}
        }
    }

    fn say_end(&mut self, record: Record) {
        let Some(ending) = record.header.ending.filter(|ending| ending.is_bad()) else {
            if self.has_warned
                || record.header.identity.rank.is_none_or(|rank| rank == 0)
                    && record.header.tracing != Tracing::SamplesOnly
            {
                (self.announce)(Notice::Finished { record: Box::new(record), warned: self.has_warned });
            }
            return;
        };
        let account = account(&record);
        let topic = match account.diagnosis.findings.first().filter(|_| account.diagnosis.has_error()) {
            Some(finding) => format!("error-{}", finding.cause),
            None if ending.was_told_to() => return,
            // Once one rank has died, the others follow it.
            None => "error-".into(),
        };
        let is_old_news = self.table.since_claimed(&topic).is_some_and(|age| age < RECENT)
            || self
                .spoken
                .iter()
                .any(|(said, (_, when))| said.starts_with(&topic) && monotonic() - *when < RECENT);
        if !is_old_news && self.table.claim(&format!("{topic}-end")) {
            (self.announce)(Notice::Died(Box::new(account)));
        }
    }
}

fn evidence_of<'a>(
    record: &'a mut Record,
    errands: &'a mut [Errand],
) -> impl Iterator<Item = &'a mut Evidence> {
    let incidents = record.incidents.iter_mut().map(|incident| &mut incident.evidence);
    incidents
        .chain(record.processes.iter_mut().map(|process| &mut process.last))
        .chain(forecast_evidence(errands))
}

fn forecast_evidence(errands: &mut [Errand]) -> impl Iterator<Item = &mut Evidence> {
    errands.iter_mut().filter_map(|errand| match errand {
        Errand::Forecast { evidence, .. } => Some(&mut **evidence),
        _ => None,
    })
}

fn stacks_of<'a>(
    record: &'a mut Record,
    errands: &'a mut [Errand],
) -> impl Iterator<Item = &'a mut Vec<Frame>> {
    fn within(evidence: &mut Evidence) -> impl Iterator<Item = &mut Vec<Frame>> {
        evidence
            .sites
            .iter_mut()
            .map(|site| &mut site.stack)
            .chain(evidence.failure.iter_mut().map(|failure| &mut failure.stack))
    }
    let processes = record.processes.iter_mut().flat_map(|process| {
        within(&mut process.last).chain(process.sites.iter_mut().map(|site| &mut site.peak.stack))
    });
    let incidents = record.incidents.iter_mut().map(|incident| &mut incident.evidence);
    incidents.chain(forecast_evidence(errands)).flat_map(within).chain(processes)
}
