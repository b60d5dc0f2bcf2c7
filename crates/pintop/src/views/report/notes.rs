//! What there is to know about a run and its records, beside the findings.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use pintop_core::{
    call_path::{by_call_path, call_path},
    evidence::{Ending, Object, SchedulerState},
    finding::Note,
    judge::job::{Echo, FirstToFail, State},
    text::{abridged, ranges},
    units::{Bytes, count, counted, duration, percent},
};
use pintop_record::job::{ProcessRow, SharedSite, Summary};

use super::answer::Answer;

const MOST_SKIPPED: usize = 8;
const MOST_RANGES: usize = 12;
const MOST_PORTS: usize = 8;
const MOST_GROWING_SITES: usize = 3;
/// The share of a run from which it matters where its registrations come from.
const NOTABLE_SHARE: f64 = 0.05;

/// `2026-03-01 14:30:00`, in UTC; `None` unless it lies in the years that RFC 3339 can write.
pub fn date(seconds: f64) -> Option<String> {
    let is_writable = (0.0..253_402_300_800.0).contains(&seconds);
    let time = UNIX_EPOCH + is_writable.then(|| Duration::from_secs_f64(seconds))?;
    let text = humantime::format_rfc3339_seconds(time).to_string();
    Some(text.trim_end_matches('Z').replace('T', " "))
}

fn host_count(summary: &Summary) -> u64 {
    let hosts: BTreeSet<&str> = summary.processes.iter().map(|it| &*it.host).collect();
    hosts.len() as u64
}

/// `32 processes on 4 nodes, 44m 51s`
pub fn extent(summary: &Summary) -> String {
    let processes = counted(summary.processes.len() as u64, "process");
    let nodes = counted(host_count(summary), "node");
    let bound = summary.holds_until.map_or("", |_| "at least ");
    format!(
        "{processes} on {nodes}, {bound}{}",
        duration(summary.seconds)
    )
}

pub fn notes(answer: &Answer) -> Vec<Note> {
    let summary = &answer.summary;
    let mut notes = last_look(summary);
    notes.extend(network(summary).into_iter().chain(first(summary)));
    notes.extend(summary.diagnosis.first_to_fail.iter().flat_map(echoes));
    notes.extend(beyond_the_records(summary));
    if !summary.missing_ranks.is_empty() {
        let missing = counted(summary.missing_ranks.len() as u64, "rank");
        let numbers = summary.missing_ranks.iter().map(|rank| u64::from(*rank));
        let numbers = ranges(numbers, 0, MOST_RANGES);
        notes.push(Note::new(
            "missing",
            format!("no record from {missing}: {numbers}"),
        ));
    }
    notes.extend(hint_of_log(answer));
    notes.extend(summary.caveats.iter().map(|it| Note::new("note", it)));
    let skipped = summary.skipped.iter().take(MOST_SKIPPED);
    notes.extend(skipped.map(|it| Note::new("skipped", format!("{}: {}", it.file, it.reason))));
    if let rest @ 1.. = summary.skipped.len().saturating_sub(MOST_SKIPPED) {
        notes.push(Note::new(
            "skipped",
            format!("and {} more, in --json", count(rest as u64)),
        ));
    }
    notes.extend(other_runs(answer));
    notes
}

/// Where the ranks were, and when.
fn last_look(summary: &Summary) -> Vec<Note> {
    let when = summary.last_look.map(|time| {
        let (after, run) = (duration(time - summary.started), duration(summary.seconds));
        let text = match summary.diagnosis.state {
            State::EndedFromOutside => {
                format!("{after} into the job, which was ended from outside after {run}")
            }
            State::Open | State::Unknown => {
                format!("{after} into the job, of which no exit is on record")
            }
            _ => format!("{after} into the job"),
        };
        Note::new("last look", text)
    });
    when.into_iter()
        .chain(summary.group_notes.clone())
        .collect()
}

/// What Slurm adds, and until when the records hold, unless the headline has said it.
fn beyond_the_records(summary: &Summary) -> Vec<Note> {
    let diagnosis = &summary.diagnosis;
    let is_headline = |state| {
        state != SchedulerState::Completed
            && diagnosis.first_to_fail.is_none()
            && diagnosis.error().is_none()
    };
    let by_slurm = diagnosis
        .scheduler_state
        .filter(|state| !is_headline(*state));
    let by_slurm = by_slurm.map(|state| Note::new("Slurm", format!("the job {state}")));
    let until =
        (summary.holds_until).filter(|_| !matches!(diagnosis.state, State::Open | State::Unknown));
    let until = until.and_then(date).map(|time| {
        Note::new(
            "note",
            format!("some records hold only until {time} UTC, so peaks are lower bounds"),
        )
    });
    by_slurm.into_iter().chain(until).collect()
}

/// Answers "did my job use RDMA?".
fn network(summary: &Summary) -> Option<Note> {
    let network = &summary.diagnosis.network;
    let tcp = network.tcp_bytes.filter(|bytes| bytes.0 > 0);
    let is_on_one_node = host_count(summary) == 1 && summary.missing_ranks.is_empty();
    let text = match (network.used_rdma?, tcp) {
        (true, _) => {
            let ports = abridged(network.ports.iter().cloned(), MOST_PORTS, ", ");
            let all = counted(summary.processes.len() as u64, "process");
            format!(
                "yes: {} of {all} connected through {ports}",
                count(network.rdma_processes)
            )
        }
        (false, Some(bytes)) => format!(
            "no: no process connected through an adapter, and at least {bytes} went over TCP"
        ),
        (false, None) if is_on_one_node && summary.diagnosis.state == State::Finished => {
            "no: no process connected through an adapter; ranks on one node need none".into()
        }
        (false, None) => "no: no process connected through an adapter".into(),
    };
    Some(Note::new("used RDMA", text))
}

fn who(rank: Option<u32>, otherwise: String) -> String {
    rank.map_or(otherwise, |rank| format!("rank {rank}"))
}

/// The first fatal call, or the first death if that came before it.
fn first(summary: &Summary) -> Option<Note> {
    let diagnosis = &summary.diagnosis;
    let after = |time: f64| duration(time - summary.started);
    let death = diagnosis.first_to_fail.as_ref().filter(|first| {
        let call = diagnosis.first_failure.as_ref().filter(|it| !it.survived);
        call.is_none_or(|it| it.host.as_ref() != Some(&first.host) || it.rank != first.rank)
            && (diagnosis.silent_death.is_some() || call.is_none())
    });
    let text = match (death, &diagnosis.first_failure) {
        // The launcher ended all ranks at once, as it does after MPI_Abort.
        (Some(first), _) if first.ending.is_some_and(Ending::was_told_to) => return None,
        // The headline has said it.
        (Some(_), _) if summary.processes.len() < 2 => return None,
        // The scheduler may have told how the rank ended, and not when.
        (Some(first), _) if summary.holds_until.is_some() => {
            let who = who(first.rank, "the command".into());
            format!("{who} on {} {}", first.host, first.ending?)
        }
        (Some(first), _) => {
            let (who, ending) = (who(first.rank, "the command".into()), first.ending?);
            format!(
                "{who} on {} {ending}, {} into the job",
                first.host,
                after(first.time)
            )
        }
        (None, call) => {
            let call = call.as_ref()?;
            let who = who(
                call.rank,
                call.pid.map_or("a rank".into(), |it| format!("pid {it}")),
            );
            let host = call.host.as_deref().unwrap_or("an unknown node");
            let when = call
                .time
                .map(|time| format!(", {} into the job", after(time)));
            let errno = call.errno.map(|errno| format!(": {errno}"));
            let (when, errno) = (when.unwrap_or_default(), errno.unwrap_or_default());
            format!("{} failed in {who} on {host}{when}{errno}", call.call)
        }
    };
    Some(Note::new("first", text))
}

fn echoes(first: &FirstToFail) -> Vec<Note> {
    let echo = |echo: &Echo| {
        let who = match (echo.count, echo.ranks.as_str()) {
            (1, "") => "another command".into(),
            (many, "") => format!("each of {} other commands", count(many)),
            (1, rank) => format!("rank {rank}"),
            (_, ranks) => format!("each of ranks {ranks}"),
        };
        let how = (echo.ending).map_or("has no exit on record".into(), |it| it.to_string());
        let text = format!("{who} on {} {how}, with no cause of its own", echo.hosts);
        Note::new("then", text)
    };
    let mut notes: Vec<Note> = first.echoes.iter().map(echo).collect();
    if !first.is_certain && !notes.is_empty() {
        let doubt = "a rank on another node failed within 50 ms, so the nodes' clocks cannot \
                     prove which was first";
        notes.push(Note::new("note", doubt));
    }
    notes
}

/// After a failed transfer a library exits or aborts, and no call has failed.
fn hint_of_log(answer: &Answer) -> Option<Note> {
    let diagnosis = &answer.summary.diagnosis;
    let ending = diagnosis.silent_death.as_ref()?.ending;
    let may_be_a_transfer = diagnosis.network.used_rdma == Some(true)
        && matches!(ending, Ending::Exit(_) | Ending::ABORT);
    let hint = "a failed transfer shows only in the job's output; add it with --log FILE";
    (may_be_a_transfer && !answer.has_log).then(|| Note::new("note", hint))
}

fn other_runs(answer: &Answer) -> Option<Note> {
    let (shown, all) = (answer.run, answer.runs.len());
    let others = (1..=all).filter(|it| *it != shown && answer.runs[it - 1].may_have_failed);
    let others: Vec<u64> = others.map(|number| number as u64).collect();
    let advice = match others[..] {
        _ if all == 1 => return None,
        [] => "--run N shows another".into(),
        [only] => format!("run {only} did not finish, and --run {only} says why"),
        _ => {
            let numbers = ranges(others, 0, MOST_RANGES);
            format!("runs {numbers} did not finish, and --run N says why")
        }
    };
    Some(Note::new(
        "runs",
        format!("this is run {shown} of {all}; {advice}"),
    ))
}

/// What is worth knowing about the registered memory, and is no finding.
pub fn about_regions(summary: &Summary) -> Vec<Note> {
    let untraced = summary.processes.iter().filter_map(|it| it.untraced_bytes);
    let untraced = untraced.max().filter(|bytes| bytes.0 > 0).map(|bytes| {
        format!("up to {bytes} that a rank pinned is in no region; queue buffers are pinned too")
    });
    let mut notes = [registering(summary), warning_signs(summary)].concat();
    notes.extend(untraced.map(|text| Note::new("note", text)));
    notes
}

/// A library registers its own buffers as it starts, whatever the program does.
fn is_start_up(site: &SharedSite) -> bool {
    let mut functions = site.site.stack.iter().flat_map(|it| &it.function);
    functions.any(|name| {
        let name = name.to_ascii_lowercase();
        name.trim_start_matches('p').starts_with("mpi_init") || name.starts_with("ncclcomminit")
    })
}

/// The part of that which may lead to a limit in a longer run.
pub fn warning_signs(summary: &Summary) -> Vec<Note> {
    let sites = summary.sites.iter().filter(|it| !is_start_up(it));
    let growing = sites.filter(|it| it.only_grew && it.site.object == Object::Mr);
    let growing = by_call_path(growing.map(|it| &it.site));
    let growing = growing.iter().take(MOST_GROWING_SITES).map(|it| {
        let (regions, path) = (counted(it.count, "region"), call_path(&it.stack));
        format!("{path} kept registering, and released none of its {regions}")
    });
    // Small buffers share pages, which is no fault of theirs.
    let overlap = (summary.overlap)
        .filter(|it| it.charged > it.unique.times(2) && it.charged - it.unique > Bytes::mib(1))
        .map(|it| {
            let (charged, unique) = (it.charged, it.unique);
            format!("the same memory is registered many times: {charged} is charged for {unique}")
        });
    let remarks = growing.chain(overlap);
    remarks.map(|text| Note::new("note", text)).collect()
}

/// What registering cost the process that it cost most, and where the job spent most on it.
fn registering(summary: &Summary) -> Vec<Note> {
    let seconds = |process: &ProcessRow| process.registration_seconds.unwrap_or(0.0);
    let processes = summary
        .processes
        .iter()
        .filter(|it| it.registrations > Some(0));
    let Some(most) = processes.max_by(|a, b| seconds(a).total_cmp(&seconds(b))) else {
        return Vec::new();
    };
    let share = seconds(most) / summary.seconds.max(0.001);
    let regions = counted(most.registrations.unwrap_or(0), "region");
    let who = match most.rank.filter(|_| summary.processes.len() > 1) {
        Some(rank) => format!(" (rank {rank}; no rank took longer)"),
        None => String::new(),
    };
    let mut lines = vec![format!(
        "{regions}, {} in all, in {}: {} of the run{who}",
        most.registered_bytes.unwrap_or_default(),
        match seconds(most) {
            short @ ..1.0 => format!("{:.1} ms", short * 1000.0),
            long => duration(long),
        },
        percent(share),
    )];
    let slowest = summary
        .sites
        .iter()
        .max_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let slowest =
        slowest.filter(|it| it.seconds > 0.0 && share >= NOTABLE_SHARE && !is_start_up(it));
    lines.extend(
        slowest.map(|it| format!("the costliest call site is {}", call_path(&it.site.stack))),
    );
    lines
        .into_iter()
        .map(|line| Note::new("registered", line))
        .collect()
}
