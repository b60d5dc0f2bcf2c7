//! What happened to the command of one record.

use pintop_core::{
    evidence::{Ending, Evidence},
    finding::{Confidence, Diagnosis, Severity},
    judge,
};

use crate::record::{Incident, Record};

/// A process that lives this many seconds past a failed call, and makes such calls again, has
/// survived it.
const GRACE: f64 = 5.0;

/// Seconds; more than a library takes to time out or to dump core.
const LONG_AFTER: f64 = 600.0;

/// Evidence, and what the judge says of it.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub evidence: Evidence,
    pub diagnosis: Diagnosis,
    /// Seconds since 1970.
    pub time: f64,
}

impl Account {
    fn of(evidence: Evidence, time: f64) -> Self {
        Self {
            diagnosis: judge(&evidence),
            evidence,
            time,
        }
    }

    /// How the process ended, if no call failed and nobody told it to.
    pub(super) fn silent_death(&self) -> Option<Ending> {
        self.evidence
            .ending
            .filter(|ending| self.evidence.failure.is_none() && !ending.was_told_to())
    }

    /// Fatal before survived, certain before doubtful, and early before late.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let is_fatal = self.diagnosis.has_error()
            || self
                .evidence
                .failure
                .as_ref()
                .is_some_and(|failure| !failure.survived);
        let best = self
            .diagnosis
            .findings
            .iter()
            .find(|finding| !is_fatal || finding.severity == Severity::Error);
        (
            is_fatal,
            best.map(|finding| finding.confidence),
            std::cmp::Reverse((self.time * 1e6) as u64),
        )
    }
}

/// The one account that best explains how the command ended.
pub fn account(record: &Record) -> Account {
    let (survived, others): (Vec<_>, Vec<_>) = accounts(record).into_iter().partition(|account| {
        account
            .evidence
            .failure
            .as_ref()
            .is_some_and(|failure| failure.survived)
    });
    others
        .into_iter()
        .max_by_key(Account::rank)
        .or(survived.into_iter().next())
        .unwrap_or_default()
}

/// An account of each failed call that was no probe, and of a bad end that none of them explains.
pub(super) fn accounts(record: &Record) -> Vec<Account> {
    let ending = record.header.ending;
    let mut accounts: Vec<Account> = record
        .incidents
        .iter()
        .filter_map(|incident| of_incident(incident, record))
        .collect();
    let is_explained = accounts.iter().any(|account| {
        account.diagnosis.has_error()
            && account.diagnosis.findings[0].confidence > Confidence::Possible
    });
    if let Some(ending) = ending.filter(|ending| ending.is_bad()) {
        let died_last = |process: &&crate::record::ProcessRecord| {
            process
                .ended
                .is_none_or(|ended| ended > record.header.updated - 2.0 * GRACE)
        };
        let mut suspects: Vec<_> = record.processes.iter().filter(died_last).collect();
        if suspects.is_empty() {
            suspects.extend(record.processes.last());
        }
        let deaths = suspects.iter().map(|process| {
            let mut evidence = Evidence {
                ending: Some(ending),
                ..process.last.clone()
            };
            // Under a launcher, only the launcher's own end is known.
            if suspects.len() > 1 && !process.is_command {
                (evidence.process.rank, evidence.process.pid) = (None, None);
            }
            Account::of(evidence, record.header.updated)
        });
        accounts.extend(
            deaths
                .max_by_key(Account::rank)
                .filter(|death| !is_explained || death.diagnosis.has_error()),
        );
    }
    accounts
}

fn of_incident(incident: &Incident, record: &Record) -> Option<Account> {
    let mut evidence = incident.evidence.clone();
    let process = record
        .processes
        .iter()
        .find(|process| process.last.process.pid == evidence.process.pid);
    let lived_on = process
        .and_then(|process| process.ended)
        .unwrap_or(record.header.updated)
        - incident.last;
    let as_fatal = judge(&evidence);
    let may_be_a_probe = incident.may_be_a_probe(&as_fatal);
    let is_of_a_file = evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.call == "open");
    let met_another = record.incidents.iter().any(|other| {
        other.evidence.process.pid == evidence.process.pid
            && other.first > incident.last
            && !other.carried_on
    });
    let survived = match record.header.ending {
        Some(Ending::Exit(0)) => true,
        // It got past these calls, and then met a failure that it did not get past.
        _ if incident.carried_on && met_another => true,
        // Nothing is made again after a probe's last answer, and files open unseen.
        _ if may_be_a_probe => incident.carried_on || lived_on > GRACE,
        _ if incident.carried_on || is_of_a_file => lived_on > GRACE,
        // A failure can hang a job until somebody kills it, but not make it end by itself much
        // later.
        ending => {
            lived_on > LONG_AFTER
                && ending.is_some_and(|ending| !ending.was_told_to() && ending != Ending::KILL)
        }
    };
    evidence
        .failure
        .iter_mut()
        .for_each(|failure| failure.survived = survived);
    match (survived, may_be_a_probe) {
        (true, true) => None,
        (true, false) => Some(Account::of(evidence, incident.first)),
        (false, _) => Some(Account {
            evidence,
            diagnosis: as_fatal,
            time: incident.last,
        }),
    }
}
