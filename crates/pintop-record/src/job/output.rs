//! Joins a job's own output with its records. A failed transfer never passes through the kernel,
//! so only the library's message tells of it.

use pintop_core::{
    Cause,
    evidence::{CallKind, Ending, Evidence, Failure, Incident, Sign},
    log::Speaker,
    units::Pid,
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

/// What a job's own output says.
pub struct Said {
    pub evidence: Evidence,
    /// All processes that printed the same as its first failure.
    pub speakers: Vec<Speaker>,
}

/// What the output says, and whom it says it of.
pub struct Output<'a> {
    evidence: &'a Evidence,
    speakers: &'a [Speaker],
    /// The rank that it is taken to be about if it names none.
    default_rank: RankKey,
}

impl<'a> Output<'a> {
    pub fn new(said: &'a Said, run: &Run) -> Self {
        Self {
            evidence: &said.evidence,
            speakers: &said.speakers,
            default_rank: RankKey::of(run.first_to_die.as_ref().unwrap_or(&run.first)),
        }
    }

    /// Adds it to the record if it is about that rank, and returns whether it was.
    pub fn join(&self, record: &mut Record) -> bool {
        let first = self.process_in(record);
        let Some(place) = first.or_else(|| self.other_speaker_in(record)) else {
            return false;
        };
        let header = &record.header;
        // A message of a kill is about another process than one that is known to have ended otherwise.
        let may_be_killed = matches!(header.ending, None | Some(Ending::KILL | Ending::Exit(_)));
        let fits =
            |sign: &&Sign| first.is_some() && (may_be_killed || sign.cause != Cause::HostOom);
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
            let time = failure
                .time
                .filter(|it| first.is_some() && is_in_the_run(it));
            let device = first.and(self.evidence.device_name());
            let mut evidence = with_failure(last, failure, device);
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
        let is_its_host = host.is_none_or(|host| is_of_host(record, host));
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

    /// Two ranks that cannot reach each other both say so, and either may be the first to end. Such
    /// a rank's failure is dated by its end, so that has to be known.
    fn other_speaker_in(&self, record: &Record) -> Option<usize> {
        record.header.ending?;
        let failure = self.evidence.failure.as_ref()?;
        let is_here = |it: &&Speaker| {
            it.host
                .as_ref()
                .is_some_and(|host| is_of_host(record, host))
        };
        let here = || self.speakers.iter().filter(is_here);
        let has_spoken = |pid: Pid| here().any(|it| it.pid == Some(pid.0));
        let mut pids = record.processes.iter().map(|it| it.last.process.pid);
        pids.position(|pid| failure.makes == CallKind::Transfer && pid.is_some_and(has_spoken))
    }
}

/// Libraries print a host's name with or without its domain.
fn is_of_host(record: &Record, host: &str) -> bool {
    host.split('.').next() == record.header.host.split('.').next()
}

/// `named` is the device that the message names.
fn with_failure(last: &Evidence, failure: &Failure, named: Option<&str>) -> Evidence {
    let mut evidence = last.clone();
    evidence.failure = Some(Failure {
        host: last.node.host.clone(),
        rank: last.process.rank,
        pid: last.process.pid,
        ..failure.clone()
    });
    if named.is_some() && named != last.device_name() {
        let mut devices = last.fabric.iter().flat_map(|fabric| &fabric.devices);
        let device = devices.find(|device| Some(device.name.as_str()) == named);
        evidence.device = device.cloned().or(evidence.device);
    }
    evidence
}
