//! Folds what happened to each rank into what happened to the job.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use pintop_core::{
    Cause,
    evidence::{Ending, FirstFailure, Process},
    finding::{Confidence, Finding, RuledOut, Severity, Usage},
    judge,
    text::{host_list, ranges},
    units::Pid,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Account, Summary, peaks::forecast};
use crate::record::Record;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Finished,
    Failed,
    /// Some parent has recorded no exit: it still runs, or has been killed in the last minutes.
    Open,
    /// Killed with its parents, or told to end.
    EndedFromOutside,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct JobFinding {
    #[serde(flatten)]
    pub finding: Finding,
    /// How many processes it applies to, and which.
    pub processes: u64,
    pub ranks: String,
    pub hosts: String,
}

/// The first process that ended badly with no failed call, and how near each limit it was.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Death {
    pub who: String,
    pub ending: Ending,
    pub usage: Vec<Usage>,
}

/// A cause's best account so far, and everybody it applies to.
struct Tally {
    finding: Finding,
    ruled_out: Vec<RuledOut>,
    time: f64,
    processes: BTreeSet<(String, Option<u32>, Option<Pid>)>,
}

#[derive(Default)]
pub(super) struct Verdict {
    findings: BTreeMap<Cause, Tally>,
    /// Each with its time.
    first_failure: Option<(f64, FirstFailure)>,
    death: Option<(f64, Death, Vec<RuledOut>)>,
    endings: BTreeSet<Option<Ending>>,
    has_unread_death: bool,
}

fn weight(finding: &Finding, time: f64) -> impl Ord + use<> {
    (
        finding.severity,
        finding.confidence,
        Reverse((time * 1e6) as u64),
    )
}

impl Verdict {
    pub fn add(&mut self, record: &Record, accounts: &[Account]) {
        let header = &record.header;
        self.endings.insert(header.ending);
        accounts
            .iter()
            .for_each(|account| self.add_account(account, &header.host));
        for process in &record.processes {
            for series in &process.timeline {
                if let Some(forecast) = forecast(series, header) {
                    let finding = judge(judge::Growth {
                        cause: series.cause,
                        forecast,
                        evidence: &process.last,
                    });
                    let time = header.updated + forecast.seconds_left;
                    self.add_finding(finding, &[], time, &process.last.process, &header.host);
                }
            }
        }
    }

    /// The first line of a damaged record still says how its command ended.
    pub fn add_unread(&mut self, ending: Option<Ending>) {
        self.endings.insert(ending);
        self.has_unread_death |=
            ending.is_some_and(|ending| ending.is_bad() && !ending.was_told_to());
    }

    fn add_account(&mut self, account: &Account, host: &str) {
        let death = account.silent_death();
        let (
            Account {
                evidence,
                diagnosis,
                ..
            },
            time,
        ) = (account, account.time);
        if let Some(failure) = &evidence.failure {
            let is_before = |(when, first): &(f64, FirstFailure)| {
                (failure.survived, time) < (first.survived, *when)
            };
            if self.first_failure.as_ref().is_none_or(is_before) {
                self.first_failure = Some((time, failure.into()));
            }
        } else if let Some(ending) = death
            && self.death.as_ref().is_none_or(|(first, ..)| time < *first)
        {
            let death = Death {
                who: evidence.who(),
                ending,
                usage: pintop_core::usage(evidence),
            };
            self.death = Some((time, death, diagnosis.ruled_out.clone()));
        }
        for (place, finding) in diagnosis.findings.iter().cloned().enumerate() {
            // The judge's order holds among the findings of one account.
            let time = time + place as f64 * 1e-5;
            self.add_finding(finding, &diagnosis.ruled_out, time, &evidence.process, host);
        }
    }

    fn add_finding(
        &mut self,
        finding: Finding,
        ruled_out: &[RuledOut],
        time: f64,
        process: &Process,
        host: &str,
    ) {
        let new = |finding, processes| Tally {
            finding,
            ruled_out: ruled_out.to_vec(),
            time,
            processes,
        };
        let tally = self
            .findings
            .entry(finding.cause)
            .or_insert_with(|| new(finding.clone(), BTreeSet::new()));
        let severity = finding.severity;
        if weight(&finding, time) > weight(&tally.finding, tally.time) {
            let processes = if severity == tally.finding.severity {
                std::mem::take(&mut tally.processes)
            } else {
                BTreeSet::new()
            };
            *tally = new(finding, processes);
        }
        if severity == tally.finding.severity {
            tally
                .processes
                .insert((host.to_owned(), process.rank, process.pid));
        }
    }

    pub fn finish(self, summary: &mut Summary) {
        let mut tallies: Vec<Tally> = self.findings.into_values().collect();
        tallies.sort_by_key(|tally| Reverse(weight(&tally.finding, tally.time)));
        // Other ranks' guesses add nothing to a cause that is known.
        if tallies.first().is_some_and(|best| {
            best.finding.severity == Severity::Error
                && best.finding.confidence == Confidence::Confirmed
        }) {
            tallies.retain(|tally| tally.finding.confidence > Confidence::Possible);
        }
        let has_error = tallies
            .first()
            .is_some_and(|best| best.finding.severity == Severity::Error);
        summary.first_failure = self.first_failure.map(|(_, failure)| failure);
        let has_fatal_call = summary
            .first_failure
            .as_ref()
            .is_some_and(|failure| !failure.survived);
        (summary.silent_death, summary.ruled_out) =
            match self.death.filter(|_| !has_error && !has_fatal_call) {
                Some((_, death, ruled_out)) => (Some(death), ruled_out),
                None => (
                    None,
                    tallies
                        .first()
                        .map(|best| best.ruled_out.clone())
                        .unwrap_or_default(),
                ),
            };
        summary.state = match () {
            _ if has_error
                || has_fatal_call
                || summary.silent_death.is_some()
                || self.has_unread_death =>
            {
                State::Failed
            }
            _ if self.endings.contains(&None) => State::Open,
            _ if self.endings.iter().flatten().any(|ending| ending.is_bad()) => {
                State::EndedFromOutside
            }
            _ => State::Finished,
        };
        let findings = tallies.into_iter().map(
            |Tally {
                 finding, processes, ..
             }| JobFinding {
                finding,
                processes: processes.len() as u64,
                ranks: ranges(
                    processes
                        .iter()
                        .filter_map(|(_, rank, _)| rank.map(u64::from)),
                    0,
                    12,
                ),
                hosts: host_list(processes.iter().map(|(host, ..)| host.as_str()), 12),
            },
        );
        summary.findings = findings.collect();
    }
}
