//! Joins a job's own output with its records. A failed transfer never passes through the kernel,
//! so only the library's message tells of it.

use pintop_core::{
    Cause,
    evidence::{CallKind, Ending, Evidence, Failure, Incident, Sign},
};

use super::runs::{RankKey, Run};
use crate::rank::Record;

/// Of the other calls the record knows more than any message.
const UNTRACED: [CallKind; 4] = [
    CallKind::Transfer,
    CallKind::Socket,
    CallKind::DeviceList,
    CallKind::Connection,
];

/// What the output says, and whom it says it of.
pub struct Output<'a> {
    evidence: &'a Evidence,
    /// The rank that it is taken to be about if it names none.
    default_rank: RankKey,
}

impl<'a> Output<'a> {
    pub fn new(evidence: &'a Evidence, run: &Run) -> Self {
        Self {
            evidence,
            default_rank: RankKey::of(run.first_to_die.as_ref().unwrap_or(&run.first)),
        }
    }

    /// Adds it to the record if it is about that rank, and returns whether it was.
    pub fn join(&self, record: &mut Record) -> bool {
        let Some(place) = self.process_in(record) else {
            return false;
        };
        let header = &record.header;
        // A message of a kill is about another process than one that is known to have ended otherwise.
        let may_be_killed = matches!(header.ending, None | Some(Ending::KILL | Ending::Exit(_)));
        let fits = |sign: &&Sign| may_be_killed || sign.cause != Cause::HostOom;
        let signs: &Vec<Sign> = &self.evidence.signs.iter().filter(fits).cloned().collect();
        let last = &mut record.processes[place].last;
        last.signs.extend_from_slice(signs);
        let failure = self.evidence.failure.as_ref();
        let mut is_on_record = false;
        for incident in &mut record.incidents {
            if incident.evidence.process.pid == last.process.pid && !incident.carried_on {
                incident.evidence.signs.extend_from_slice(signs);
                let traced = incident.evidence.failure.as_ref();
                is_on_record |= traced.map(|it| it.makes) == failure.map(|it| it.makes);
            }
        }
        if let Some(failure) = failure.filter(|it| UNTRACED.contains(&it.makes))
            && !is_on_record
            && header.ending != Some(Ending::Exit(0))
        {
            // A log's clock may be in any time zone.
            let is_in_the_run = |time: &f64| (header.started..=header.updated).contains(time);
            let time = failure.time.filter(is_in_the_run);
            let mut evidence = self.with_failure(last, failure);
            if let Some(failure) = &mut evidence.failure {
                failure.time = time;
                failure.after = time.map(|time| time - header.started);
            }
            record.incidents.push(Incident {
                first: time.unwrap_or(header.updated),
                last: header.updated,
                carried_on: false,
                evidence,
            });
        }
        true
    }

    /// The place of the process that the first error came from.
    fn process_in(&self, record: &Record) -> Option<usize> {
        let failure = self.evidence.failure.as_ref();
        let said = &self.evidence.process;
        let pid = failure.and_then(|it| it.pid).or(said.pid);
        let rank = failure.and_then(|it| it.rank).or(said.rank);
        let host = failure.and_then(|it| it.host.as_deref());
        // Libraries print a host's name with or without its domain.
        let is_its_host =
            host.is_none_or(|host| host.split('.').next() == record.header.host.split('.').next());
        let processes = || record.processes.iter().map(|it| &it.last.process);
        let by_pid = processes().position(|it| is_its_host && pid.is_some() && it.pid == pid);
        by_pid.or_else(|| match (rank, pid) {
            (Some(_), _) => processes().position(|it| is_its_host && it.rank == rank),
            (None, Some(_)) => None,
            (None, None) if RankKey::of(&record.header) == self.default_rank => {
                record.processes.len().checked_sub(1)
            }
            (None, None) => None,
        })
    }

    fn with_failure(&self, last: &Evidence, failure: &Failure) -> Evidence {
        let mut evidence = last.clone();
        evidence.failure = Some(Failure {
            host: last.node.host.clone(),
            rank: last.process.rank,
            pid: last.process.pid,
            ..failure.clone()
        });
        let named = self.evidence.device_name();
        if named.is_some() && named != last.device_name() {
            let mut devices = last.fabric.iter().flat_map(|fabric| &fabric.devices);
            let device = devices.find(|device| Some(device.name.as_str()) == named);
            evidence.device = device.cloned().or(evidence.device);
        }
        evidence
    }
}
