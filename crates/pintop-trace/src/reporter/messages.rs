//! Decides when the node speaks, so that a hundred ranks with one fault print it once. What it says
//! is the judge's answer, unchanged.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use pintop_core::{
    Cause,
    evidence::{Ending, Evidence, Process},
    finding::{Confidence, Finding, Subject},
    judge,
    units::Pid,
};
use pintop_record::{Record, Tracing};

use crate::{clock::monotonic, notice::Notice, process::Change};

/// A diagnosis that is older than this when the job dies is lost in its output, and is given again.
pub const RECENT: Duration = Duration::from_secs(30);

struct Said {
    /// `None` for a failure that no cause fits.
    cause: Option<Cause>,
    when: Duration,
}

#[derive(Default)]
pub struct Messages {
    errors: Vec<Said>,
    /// The ranks that have printed a diagnosis of a failed call.
    warned: BTreeSet<usize>,
    /// The rank that has printed each forecast.
    forecasts: BTreeMap<Cause, usize>,
    /// The causes that a rank has been warned of as it finished.
    at_finish: BTreeSet<Cause>,
    obstacles: BTreeSet<Cause>,
    caveats: BTreeSet<Tracing>,
}

impl Messages {
    /// How long ago each diagnosis of that cause, or with `None` of any, was given.
    fn ages(&self, cause: Option<Cause>) -> Vec<Duration> {
        let of_cause = self
            .errors
            .iter()
            .filter(|said| cause.is_none() || said.cause == cause);
        of_cause.map(|said| monotonic() - said.when).collect()
    }

    pub fn caveat(&mut self, record: &Record) -> Option<Notice> {
        let caveat = record.header.tracing.caveat()?;
        (self.caveats.insert(record.header.tracing)).then(|| Notice::Remark(caveat.into()))
    }

    pub fn obstacle(&mut self, finding: &Finding) -> Option<Notice> {
        (self.obstacles.insert(finding.cause)).then(|| Notice::Obstacle(Box::new(finding.clone())))
    }

    /// One diagnosis of a cause for the node, and again after 1, 4, 16 ... minutes if calls keep
    /// failing.
    pub fn failure(&mut self, rank: usize, record: &Record, pid: Pid) -> Option<Notice> {
        let incident = latest_incident(record, pid)?;
        let evidence = incident.dated_evidence();
        let diagnosis = judge(&evidence);
        let best = diagnosis.findings.first();
        let cause = best.map(|finding| finding.cause);
        // A guess adds nothing to any diagnosis that was given before.
        let is_sure = best.is_some_and(|finding| finding.confidence > Confidence::Possible);
        let ages = self.ages(cause.filter(|_| is_sure));
        // The pause grows only for a process that keeps failing; another's first failure may be the
        // fatal one.
        let pauses = if incident.last > incident.first {
            ages.len().min(8)
        } else {
            1
        };
        let pause = Duration::from_secs(15 << (2 * pauses));
        if ages.iter().any(|age| *age <= pause) || incident.may_be_a_probe(&diagnosis) {
            return None;
        }
        self.errors.push(Said {
            cause,
            when: monotonic(),
        });
        self.warned.insert(rank);
        Some(Notice::Failed(Box::new(evidence), diagnosis))
    }

    pub fn forecast(
        &mut self,
        rank: usize,
        record: &Record,
        change: Change,
        evidence: Evidence,
    ) -> Option<Notice> {
        let Change { cause, forecast } = change;
        // The record has the same process with all that had to be looked up.
        let mut states = record.processes.iter().map(|process| &process.last);
        let named = states.find(|last| last.process.pid == evidence.process.pid)?;
        let evidence = &Evidence {
            sites: named.sites.clone(),
            process: Process {
                stacks: named.process.stacks.clone(),
                memlock_origin: named.process.memlock_origin.clone(),
                ..evidence.process
            },
            ..evidence
        };
        match (forecast, self.forecasts.get(&cause)) {
            (Some(forecast), None) if !judge::will_level_off(cause, evidence) => {
                self.forecasts.insert(cause, rank);
                let finding = judge(judge::Growth {
                    cause,
                    forecast,
                    evidence,
                });
                Some(Notice::Forecast(Box::new(finding)))
            }
            // Use also stops growing at the limit.
            (None, Some(speaker)) if *speaker == rank && self.errors.is_empty() => {
                self.forecasts.remove(&cause);
                let subject = Subject::new((cause.rule().subject)(evidence), evidence);
                Some(Notice::Levelled { cause, subject })
            }
            _ => None,
        }
    }

    /// Whether a rank that has ended well has anything to say. Under `pintop run` the first one
    /// always has, and where the site traces every job a healthy one never has.
    pub fn speaks_at_finish(&self, rank: usize, record: &Record) -> bool {
        let header = &record.header;
        let is_under_run = header.parent != Pid(0);
        let is_first = header.identity.rank.is_none_or(|rank| rank == 0);
        let is_new = |cause| !self.at_finish.contains(&cause);
        self.warned.contains(&rank)
            || is_under_run && is_first && header.tracing != Tracing::SamplesOnly
            || is_under_run
                && judge(record.history())
                    .warnings()
                    .any(|it| is_new(it.cause))
    }

    pub fn end(&mut self, rank: usize, record: Record) -> Option<Notice> {
        // A launcher's workers have spoken for it.
        let ending = record
            .header
            .ending
            .filter(|_| !record.header.is_launcher)?;
        if !ending.is_bad() {
            let causes = Vec::from_iter(judge(record.history()).warnings().map(|it| it.cause));
            let is_a_repeat = !causes.is_empty()
                && !self.warned.contains(&rank)
                && causes.iter().all(|it| self.at_finish.contains(it));
            return (self.speaks_at_finish(rank, &record) && !is_a_repeat).then(|| {
                self.at_finish.extend(causes);
                Notice::Finished {
                    record: Box::new(record),
                    warned: self.warned.contains(&rank),
                }
            });
        }
        let event = judge(record.history()).best()?.clone();
        let cause = event.error().map(|finding| finding.cause);
        // Where nobody asked for pintop, a program's own failure is none of its business.
        let is_unasked = record.header.parent == Pid(0) && event.fatal_call().is_none();
        // Once one rank has died, the launcher ends the others, with SIGKILL if they are slow.
        if cause.is_none() && (ending.was_told_to() || ending == Ending::KILL || is_unasked)
            || self.ages(cause).iter().any(|age| *age <= RECENT)
        {
            return None;
        }
        self.errors.push(Said {
            cause,
            when: monotonic(),
        });
        Some(Notice::Failed(Box::new(event.evidence), event.diagnosis))
    }
}

pub fn latest_incident(record: &Record, pid: Pid) -> Option<&pintop_core::evidence::Incident> {
    let of_process = (record.incidents.iter()).filter(|it| it.evidence.process.pid == Some(pid));
    of_process.max_by(|a, b| a.last.total_cmp(&b.last))
}
