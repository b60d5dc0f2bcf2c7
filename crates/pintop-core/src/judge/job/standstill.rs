//! Adds to a job's diagnosis where its ranks were when they were last looked at.

use super::{
    super::{hang::HangDiagnosis, question::Question},
    answer::{JobDiagnosis, JobFinding},
};
use crate::{
    evidence::{SchedulerState, State},
    finding::Severity,
    hang::Looks,
};

/// Every job has its pauses. One counts if it took this share of the run or this many seconds, and a
/// wait for a rank that works only by the share.
const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_SECONDS: f64 = 60.0;

impl JobDiagnosis {
    /// `seconds` is the length of the run. Returns the picture, unless it has no bearing on how the
    /// job ended. Its notes are left only if no finding has them.
    pub fn add_last_looks(&mut self, mut looks: Looks, seconds: f64) -> Option<HangDiagnosis> {
        let is_stopped = self.scheduler_state.is_some_and(SchedulerState::is_stop)
            || matches!(
                self.state,
                State::EndedFromOutside | State::Open | State::Unknown
            );
        if self.error().is_some() || !is_stopped && self.state != State::Failed {
            return None;
        }
        looks.longest_wait = Some(seconds * NOTABLE_SHARE);
        looks.is_over = self.state != State::Open;
        let mut hang = (&looks).answer();
        // A job that fails by itself has hung if a library's timeout has ended it.
        let least = match is_stopped {
            true => (seconds * NOTABLE_SHARE).min(NOTABLE_SECONDS),
            false => (seconds * NOTABLE_SHARE).clamp(NOTABLE_SECONDS / 6.0, NOTABLE_SECONDS),
        };
        let is_notable = hang.seconds >= least;
        hang.findings
            .retain(|it| is_notable && (is_stopped || it.severity == Severity::Error));
        let suspects = hang.groups.first()?;
        let of_job = |finding: &crate::finding::Finding| JobFinding {
            finding: finding.clone(),
            processes: suspects.count(),
            ranks: suspects.numbers(),
            hosts: suspects.hosts.clone(),
        };
        self.findings.splice(..0, hang.findings.iter().map(of_job));
        self.findings
            .sort_by_key(|it| std::cmp::Reverse(it.finding.severity));
        if !hang.findings.is_empty() {
            hang.notes.clear();
        }
        (is_stopped || !hang.findings.is_empty()).then_some(hang)
    }
}
