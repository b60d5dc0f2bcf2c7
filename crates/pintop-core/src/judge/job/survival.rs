//! Whether a process got past a failed call.

use super::history::{Fate, RankHistory};
use crate::{
    evidence::{CallKind, Ending, Errno, Incident},
    finding::{Confidence, Diagnosis, Severity},
};

/// A process that lives this many seconds past a failed call, and makes such calls again, has
/// survived it.
pub const GRACE: f64 = 5.0;

/// Seconds; more than a library takes to time out or to dump core.
const LONG_AFTER: f64 = 600.0;

impl Incident {
    /// Libraries find a device's limits by asking for too much, and expect some other calls to fail.
    /// Only the process's fate tells that from a real mistake.
    pub fn may_be_a_probe(&self, diagnosis: &Diagnosis) -> bool {
        let failure = self.evidence.failure.as_ref();
        // A probe never gets the firmware's "limits exceeded" or "no resources".
        let is_invalid = failure.is_some_and(|failure| match failure.firmware {
            Some(refusal) => !matches!(refusal.status, 0x8 | 0xf),
            None => failure.errno == Some(Errno::EINVAL),
        });
        let has_a_cause = diagnosis.findings.first().is_some_and(|best| {
            let is_known = match best.confidence {
                Confidence::Confirmed => true,
                Confidence::Likely => !best.cause.rule().job.is_probed,
                Confidence::Possible => false,
            };
            is_known && best.severity == Severity::Error
        });
        let is_expected = failure
            .zip(self.evidence.process.stacks.first())
            .is_some_and(|(it, stack)| {
                (stack.id.library().expects)(it, stack.version, &self.evidence)
            });
        is_expected || is_invalid && !has_a_cause
    }
}

pub fn was_survived(incident: &Incident, may_be_a_probe: bool, rank: &RankHistory) -> bool {
    let pid = incident.evidence.process.pid;
    let process = rank.processes.iter().find(|it| it.last.process.pid == pid);
    let lived_on = process.and_then(|it| it.ended).unwrap_or(rank.updated) - incident.last;
    let opens_a_file = (incident.evidence.failure.as_ref())
        .is_some_and(|failure| failure.makes == CallKind::Descriptor && failure.call == "open");
    let met_another = rank.incidents.iter().any(|other| {
        other.evidence.process.pid == pid && other.first > incident.last && !other.carried_on
    });
    match rank.fate {
        Fate::Ended(Ending::Exit(0)) => true,
        // It got past these calls, and then met a failure that it did not get past.
        _ if incident.carried_on && met_another => true,
        // A probe stops at its first failure, so no successful call follows it.
        _ if may_be_a_probe => incident.carried_on || lived_on > GRACE,
        // A successful `open` is not traced, so it cannot show that the process carried on.
        _ if incident.carried_on || opens_a_file => lived_on > GRACE,
        // A failure can hang a job until somebody kills it, but cannot make it end by itself much
        // later.
        Fate::Ended(ending) => {
            lived_on > LONG_AFTER && !ending.was_told_to() && ending != Ending::KILL
        }
        Fate::Running | Fate::EndedUnseen | Fate::Unknown => false,
    }
}
