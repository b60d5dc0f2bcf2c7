//! Judges one rank by its own history.

use std::cmp::Reverse;

use super::{
    super::question::Question,
    history::{Fate, ProcessHistory, RankHistory},
    survival::{GRACE, was_survived},
    warnings::{self, Warning},
};
use crate::{
    evidence::{Ending, Evidence, Failure, Incident, PortActivity, RankId, Traffic},
    fabric::may_avoid_verbs,
    finding::{Confidence, Diagnosis, Finding, Severity},
};

/// A failed call or a bad end, and what the judge says of it. Times are seconds since 1970.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub evidence: Evidence,
    pub diagnosis: Diagnosis,
    /// For a call that was tried again and again, that of the first try.
    pub time: f64,
    /// When the evidence was read.
    pub read_at: f64,
}

#[derive(Clone, Debug)]
pub struct RankDiagnosis {
    pub id: RankId,
    pub fate: Fate,
    /// Each failed call that was no probe, and a bad end that none of them explains.
    pub events: Vec<Event>,
    pub(super) warnings: Vec<Warning>,
    pub(super) updated: f64,
    pub(super) has_all_calls: bool,
    pub(super) has_untraced_parts: bool,
    /// For each process; `None` where it was not recorded, or need not show in verbs calls.
    pub(super) traffic: Vec<Option<Traffic>>,
    pub(super) port_activity: Vec<PortActivity>,
}

impl Event {
    /// How the process ended, if no call failed and nobody told it to.
    pub fn silent_death(&self) -> Option<Ending> {
        let ending = self.evidence.ending?;
        (self.evidence.failure.is_none() && !ending.was_told_to()).then_some(ending)
    }

    /// The failed call, unless the process got past it.
    pub fn fatal_call(&self) -> Option<&Failure> {
        self.evidence.failure.as_ref().filter(|it| !it.survived)
    }

    /// Its best finding, if that is an error.
    pub fn error(&self) -> Option<&Finding> {
        let mut findings = self.diagnosis.findings.iter();
        findings.find(|finding| finding.severity == Severity::Error)
    }

    fn is_survived_call(&self) -> bool {
        self.evidence.failure.as_ref().is_some_and(|it| it.survived)
    }

    /// Larger is better: fatal before survived, certain before doubtful, and early before late.
    fn merit(&self) -> impl Ord + use<> {
        let is_fatal = self.error().is_some() || self.fatal_call().is_some();
        let best = match is_fatal {
            true => self.error(),
            false => self.diagnosis.findings.first(),
        };
        let microseconds = (self.time * 1e6) as u64;
        let confidence = best.map(|finding| finding.confidence);
        (is_fatal, confidence, Reverse(microseconds))
    }
}

impl RankDiagnosis {
    /// The event that best explains how the rank ended.
    pub fn best(&self) -> Option<&Event> {
        let fatal = self.events.iter().filter(|it| !it.is_survived_call());
        fatal.max_by_key(|it| it.merit()).or(self.events.first())
    }

    /// Close calls, growth toward a limit, and whatever else made nothing fail.
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.warnings.iter().map(|warning| &warning.finding)
    }
}

impl Question for RankHistory<'_> {
    type Answer = RankDiagnosis;

    fn answer(self) -> RankDiagnosis {
        let calls = self.incidents.iter();
        let mut events: Vec<Event> = calls.filter_map(|it| failed_call(it, &self)).collect();
        let mut errors = events.iter().filter_map(Event::error);
        let is_explained = errors.any(|error| error.confidence > Confidence::Possible);
        let death = self.fate.bad_ending().map(|ending| death(ending, &self));
        events.extend(death.filter(|death| !is_explained || death.error().is_some()));

        let of_process = |process| warnings::of_process(process, &self);
        let mut warnings: Vec<Warning> = self.processes.iter().flat_map(of_process).collect();
        let said = || events.iter().flat_map(|event| &event.diagnosis.findings);
        warnings.retain(|warning| said().all(|it| it.cause != warning.finding.cause));

        let traffic = |process: &ProcessHistory| {
            let traffic = process.last.process.traffic.clone();
            traffic.filter(|it| !it.connected.is_empty() || !may_avoid_verbs(process.last))
        };
        RankDiagnosis {
            traffic: self.processes.iter().map(traffic).collect(),
            port_activity: self
                .processes
                .iter()
                .flat_map(|it| it.last.port_activity.clone())
                .collect(),
            id: self.id,
            fate: self.fate,
            events,
            warnings,
            updated: self.updated,
            has_all_calls: self.has_all_calls,
            has_untraced_parts: self.has_untraced_parts,
        }
    }
}

/// `None` for a library's probe.
fn failed_call(incident: &Incident, rank: &RankHistory) -> Option<Event> {
    let mut evidence = incident.dated_evidence();
    add_late_port_changes(&mut evidence, rank);
    let mut diagnosis = (&evidence).answer();
    let may_be_a_probe = incident.may_be_a_probe(&diagnosis);
    if was_survived(incident, may_be_a_probe, rank) {
        if may_be_a_probe {
            return None;
        }
        evidence.failure.as_mut()?.survived = true;
        diagnosis = (&evidence).answer();
    }
    Some(Event {
        evidence,
        diagnosis,
        time: incident.first,
        read_at: incident.last,
    })
}

/// A call can fail a moment before the kernel says that the port has gone down.
fn add_late_port_changes(evidence: &mut Evidence, rank: &RankHistory) {
    let Some(after) = evidence.failure.as_ref().and_then(|failure| failure.after) else {
        return;
    };
    let mut states = rank.processes.iter().map(|process| process.last);
    let Some(last) = states.find(|last| last.process.pid == evidence.process.pid) else {
        return;
    };
    let late = last.port_changes.iter().skip(evidence.port_changes.len());
    let late = late.filter(|change| change.after.is_some_and(|it| (it - after).abs() < GRACE));
    for change in late {
        let devices = evidence.fabric.iter_mut().flat_map(|it| &mut it.devices);
        let ports = devices
            .filter(|it| it.name == change.device)
            .flat_map(|it| &mut it.ports);
        for port in ports.filter(|port| port.number == change.port) {
            (port.state, port.physical_state) = (change.state.clone(), None);
        }
        evidence.port_changes.push(change.clone());
    }
}

/// Unless the record says which process ended so, each that lived until then is a suspect.
fn death(ending: Ending, rank: &RankHistory) -> Event {
    let lived_to_the_end = |process: &&ProcessHistory| {
        (process.ended).is_none_or(|ended| ended > rank.updated - 2.0 * GRACE)
    };
    let mut suspects: Vec<_> = rank.processes.iter().filter(lived_to_the_end).collect();
    if let Some(culprit) = rank.processes.iter().find(|it| it.is_culprit) {
        suspects = vec![culprit];
    } else if suspects.is_empty() {
        suspects.extend(rank.processes.last());
    }
    let event = |mut evidence: Evidence| {
        evidence.ending = Some(ending);
        Event {
            diagnosis: (&evidence).answer(),
            evidence,
            time: rank.updated,
            read_at: rank.updated,
        }
    };
    let of_suspect = |process: &&ProcessHistory| {
        let mut evidence = process.last.clone();
        // The command is a launcher, and nothing says which of its children died.
        if suspects.len() > 1 && !process.is_command {
            (evidence.process.rank, evidence.process.pid) = (None, None);
        }
        event(evidence)
    };
    let best = suspects.iter().map(of_suspect).max_by_key(Event::merit);
    best.unwrap_or_else(|| {
        // The record is cut off after its header.
        let mut evidence = Evidence::default();
        evidence.process.rank = rank.id.rank;
        evidence.node.host = Some(rank.id.host.clone());
        event(evidence)
    })
}
