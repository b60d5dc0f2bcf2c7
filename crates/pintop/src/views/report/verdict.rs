//! The top of a report: what happened, and why.

use pintop_core::{
    evidence::SchedulerState,
    finding::Diagnosis,
    judge::job::{Death, JobFinding, State},
    text::printable,
    units::counted,
};
use pintop_record::job::Summary;

use super::notes::date;
use crate::views::{
    findings::{self, BOLD, Room},
    notice,
};

pub fn state_words(state: State) -> &'static str {
    match state {
        State::Finished => "finished",
        State::Ended => "ended",
        State::Unknown => "unknown",
        State::Failed => "failed",
        State::Open => "no exit on record",
        State::EndedFromOutside => "ended from outside",
    }
}

pub fn verdict(summary: &Summary, room: Room) -> String {
    let diagnosis = diagnosis(summary);
    let Some(outcome) = outcome(summary) else {
        return findings::diagnosis_in(&diagnosis, room);
    };
    let death = summary.diagnosis.silent_death.as_ref();
    let nearness = death.map(|death| notice::nearness(&death.usage));
    let rest = match diagnosis.findings.is_empty() {
        true => room.ruled_out(&diagnosis.ruled_out),
        false => format!("\n{}", findings::diagnosis_in(&diagnosis, room)),
    };
    let (outcome, nearness) = (printable(&outcome), nearness.unwrap_or_default());
    format!("{BOLD}{outcome}{BOLD:#}\n{nearness}{rest}")
}

/// What happened, where no finding says it.
pub fn outcome(summary: &Summary) -> Option<String> {
    let diagnosis = &summary.diagnosis;
    if diagnosis.error().is_some() {
        return None;
    }
    if let Some(death) = &diagnosis.silent_death {
        let place = death
            .place
            .as_ref()
            .map(|it| format!("; it crashed in {it}"));
        return Some(silent_death(death, summary) + &place.unwrap_or_default());
    }
    let pinned = summary
        .processes
        .iter()
        .filter_map(|it| it.peak_pinned_bytes);
    let is_whole = summary.holds_until.is_none();
    let peak = pinned.max().filter(|it| is_whole || it.0 > 0).map(|it| {
        let bound = if is_whole { "" } else { "at least " };
        format!("; the most that a rank pinned was {bound}{it}")
    });
    let peak = peak.unwrap_or_default();
    let until = summary.holds_until.and_then(date).unwrap_or_default();
    let fatal_call = diagnosis.first_failure.as_ref().filter(|it| !it.survived);
    let by_slurm = diagnosis.scheduler_state;
    if let Some(state) =
        by_slurm.filter(|it| fatal_call.is_none() && *it != SchedulerState::Completed)
    {
        return Some(format!(
            "Slurm says that the job {state}, and no failed RDMA call is on record{peak}"
        ));
    }
    Some(match diagnosis.state {
        State::Failed => match &diagnosis.first_failure {
            Some(failure) => format!("{} failed, and {}", failure.call, notice::NO_LIMIT),
            None => "the job failed".into(),
        },
        State::Open => format!(
            "no exit is on record as of {until} UTC: the job is still running, or was killed in the last minutes{peak}"
        ),
        State::Unknown => {
            format!("the record stops at {until} UTC, and how the ranks ended is unknown{peak}")
        }
        State::EndedFromOutside => {
            format!("the job was ended from outside, with no failed RDMA call on record{peak}")
        }
        State::Ended => format!("the job has ended, with an exit status that was not seen{peak}"),
        State::Finished => match summary.missing_ranks.len() as u64 {
            0 => format!("the job finished{peak}"),
            missing => {
                let missing = counted(missing, "rank");
                format!("the ranks on record finished, but {missing} left no record{peak}")
            }
        },
    })
}

fn silent_death(
    Death {
        who,
        ending,
        has_all_calls,
        ..
    }: &Death,
    summary: &Summary,
) -> String {
    let unknown = "so it is unknown whether an RDMA call failed";
    match has_all_calls {
        true => notice::silent_death(&who.to_string(), *ending),
        false if summary.caveats.is_empty() && summary.holds_until.is_none() => {
            format!("{who} {ending}; its record is damaged or cut off, {unknown}")
        }
        false => format!("{who} {ending}; not all of its calls are on record, {unknown}"),
    }
}

/// The findings, each with the ranks and nodes that it applies to.
pub fn diagnosis(summary: &Summary) -> Diagnosis {
    let with_extent = |job: &JobFinding| {
        let mut finding = job.finding.clone();
        if job.processes > 1 {
            let ranks = (!job.ranks.is_empty()).then(|| format!(" (ranks {})", job.ranks));
            let processes = counted(job.processes, "process");
            let extent = format!("{processes}{} on {}", ranks.unwrap_or_default(), job.hosts);
            finding = finding.with_remark("seen in", extent);
        }
        finding
    };
    Diagnosis {
        ruled_out: summary.diagnosis.ruled_out.clone(),
        ..Diagnosis::of(summary.diagnosis.findings.iter().map(with_extent).collect())
    }
}
