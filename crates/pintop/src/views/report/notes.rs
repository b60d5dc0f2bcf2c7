//! What there is to know about a run and its records, beside the findings.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use pintop_core::{
    call_path::call_path,
    evidence::Object,
    finding::Note,
    judge::job::{Echo, FirstToFail},
    text::{abridged, ranges},
    units::{Bytes, count, counted, duration},
};
use pintop_record::job::Summary;

use super::answer::Answer;

const MOST_SKIPPED: usize = 8;
const MOST_RANGES: usize = 12;
const MOST_PORTS: usize = 8;
const MOST_GROWING_SITES: usize = 3;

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
    format!("{processes} on {nodes}, {}", duration(summary.seconds))
}

pub fn notes(answer: &Answer) -> Vec<Note> {
    let summary = &answer.summary;
    let mut notes: Vec<Note> = network(summary).into_iter().chain(first(summary)).collect();
    notes.extend(summary.diagnosis.first_to_fail.iter().flat_map(echoes));
    if !summary.missing_ranks.is_empty() {
        let missing = counted(summary.missing_ranks.len() as u64, "rank");
        let numbers = summary.missing_ranks.iter().map(|rank| u64::from(*rank));
        let numbers = ranges(numbers, 0, MOST_RANGES);
        notes.push(Note::new(
            "missing",
            format!("no record from {missing}: {numbers}"),
        ));
    }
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

/// Answers "did my job use RDMA?".
fn network(summary: &Summary) -> Option<Note> {
    let network = &summary.diagnosis.network;
    let tcp = network.tcp_bytes.filter(|bytes| bytes.0 > 0);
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
        (false, None) if host_count(summary) == 1 && summary.missing_ranks.is_empty() => {
            "no: no process connected through an adapter, which a job on one node need not".into()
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
        // The headline has said it.
        (Some(_), _) if summary.processes.len() < 2 => return None,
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
            (count, "") => counted(count, "other command"),
            (1, rank) => format!("rank {rank}"),
            (_, ranks) => format!("ranks {ranks}"),
        };
        let how = (echo.ending).map_or("has no exit on record".into(), |it| it.to_string());
        let each = if echo.count > 1 { "each " } else { "" };
        let text = format!(
            "{who} on {} {each}{how}, with no cause of its own",
            echo.hosts
        );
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
    let sites = summary.sites.iter();
    let growing = sites.filter(|it| it.only_grew && it.site.object == Object::Mr);
    let growing = growing.take(MOST_GROWING_SITES).map(|it| {
        let (regions, path) = (counted(it.site.count, "region"), call_path(&it.site.stack));
        format!("{path} kept registering, and released none of its {regions}")
    });
    // Small buffers share pages, which is no fault of theirs.
    let overlap = (summary.overlap)
        .filter(|it| it.charged > it.unique.times(2) && it.charged - it.unique > Bytes::mib(1))
        .map(|it| {
            let (charged, unique) = (it.charged, it.unique);
            format!("the same memory is registered many times: {charged} is charged for {unique}")
        });
    let untraced = summary.processes.iter().filter_map(|it| it.untraced_bytes);
    let untraced = untraced.max().filter(|bytes| bytes.0 > 0).map(|bytes| {
        format!("up to {bytes} that a rank pinned is in no region; queue buffers are pinned too")
    });
    let all = growing.chain(overlap).chain(untraced);
    all.map(|text| Note::new("note", text)).collect()
}
