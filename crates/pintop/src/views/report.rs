//! A job's summary as text.

use std::collections::{BTreeMap, BTreeSet};

use pintop_core::{
    Cause,
    call_path::{by_call_path, call_path},
    evidence::{Ending, Object},
    finding::{Diagnosis, Note},
    rules::Scope,
    text::{printable, ranges},
    units::{Bytes, count, counted, duration, percent},
};
use pintop_record::job::{LimitPeak, ProcessRow, State, Summary, height};

use super::{
    findings::{self, BOLD, line},
    notice,
    table::table,
};
use crate::commands::report::Answer;

const MOST_ROWS: usize = 8;

pub fn report(answer: &Answer) -> String {
    let summary = &answer.summary;
    let sections = [
        ("Job", job(answer)),
        ("Peak use of each limit", limits(summary)),
        ("Peaks by rank", processes(summary)),
        ("Call sites, by the most that each held", sites(summary)),
        ("Region sizes, by the most held at once", sizes(summary)),
    ];
    let sections = sections
        .iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(title, body)| format!("\n{BOLD}{title}{BOLD:#}\n{body}"));
    verdict(summary) + &sections.collect::<String>()
}

pub fn brief(summary: &Summary) -> String {
    let job = summary
        .job
        .as_ref()
        .map(|job| format!("job {job}, "))
        .unwrap_or_default();
    let warning = summary
        .findings
        .first()
        .filter(|_| !summary.has_error())
        .map(|job| format!("; {}", findings::headline(&job.finding)));
    let verdict = verdict(summary);
    let subject = printable(&format!("{job}{}", summary.command)).into_owned();
    format!(
        "{subject}: {}{}\n",
        verdict.lines().next().unwrap_or_default(),
        warning.unwrap_or_default()
    )
}

/// What happened, where no finding says it.
pub fn outcome(summary: &Summary) -> Option<String> {
    let pinned = summary
        .processes
        .iter()
        .filter_map(|process| process.peak_pinned_bytes)
        .max();
    let peak = pinned
        .map(|pinned| format!("; the most that a rank pinned was {pinned}"))
        .unwrap_or_default();
    Some(
        match (&summary.silent_death, &summary.first_failure, summary.state) {
            _ if summary.has_error() => return None,
            (Some(death), ..) => notice::silent_death(&death.who, death.ending),
            (_, Some(failure), _) if !failure.survived => {
                format!("{} failed, and {}", failure.call, notice::NO_LIMIT)
            }
            (.., State::Open) => {
                format!(
                    "no exit is on record: the job is still running, or was killed in the last minutes{peak}"
                )
            }
            (.., State::EndedFromOutside) => {
                format!("the job was ended from outside, with no failed RDMA call on record{peak}")
            }
            (.., State::Failed) => {
                "the job failed, and the record that would say why is damaged".into()
            }
            _ => match summary.missing_ranks.len() as u64 {
                0 => format!("the job finished{peak}"),
                missing => format!(
                    "the job finished, as far as is known without a record of {}{peak}",
                    counted(missing, "rank")
                ),
            },
        },
    )
}

/// The findings, each with the ranks and nodes that it applies to.
pub fn diagnosis(summary: &Summary) -> Diagnosis {
    let with_extent = summary.findings.iter().map(|job| {
        let mut finding = job.finding.clone();
        let ranks = if job.ranks.is_empty() {
            String::new()
        } else {
            format!(" (ranks {})", job.ranks)
        };
        let extent = format!(
            "{}{ranks} on {}",
            counted(job.processes, "process"),
            job.hosts
        );
        finding.facts.extend(
            (job.processes > 1).then(|| pintop_core::finding::Fact::remark("seen in", extent)),
        );
        finding
    });
    Diagnosis {
        ruled_out: summary.ruled_out.clone(),
        ..Diagnosis::of(with_extent.collect())
    }
}

fn verdict(summary: &Summary) -> String {
    let diagnosis = diagnosis(summary);
    let Some(outcome) = outcome(summary) else {
        return findings::diagnosis(&diagnosis);
    };
    let nearness = summary
        .silent_death
        .as_ref()
        .map(|death| notice::nearness(&death.usage))
        .unwrap_or_default();
    let rest = match diagnosis.findings.is_empty() {
        true => findings::ruled_out(&diagnosis.ruled_out),
        false => format!("\n{}", findings::diagnosis(&diagnosis)),
    };
    format!("{BOLD}{}{BOLD:#}\n{nearness}{rest}", printable(&outcome))
}

/// `32 processes on 4 nodes, 44m 51s`
pub fn extent(summary: &Summary) -> String {
    let hosts: BTreeSet<&str> = summary
        .processes
        .iter()
        .map(|process| process.host.as_str())
        .collect();
    let (processes, nodes) = (
        counted(summary.processes.len() as u64, "process"),
        counted(hosts.len() as u64, "node"),
    );
    format!("{processes} on {nodes}, {}", duration(summary.seconds))
}

fn job(answer: &Answer) -> String {
    let summary = &answer.summary;
    let id = summary
        .job
        .as_ref()
        .map(|job| format!(", job {job}"))
        .unwrap_or_default();
    line(
        "command",
        &format!("{}{id}: {}", summary.command, extent(summary)),
    ) + &findings::notes(&notes(answer))
}

/// The first failure, and what else there is to know about the run and its records.
pub fn notes(answer: &Answer) -> Vec<Note> {
    let summary = &answer.summary;
    let mut notes = Vec::new();
    if let Some(first) = &summary.first_failure {
        let who = first
            .rank
            .map(|rank| format!("rank {rank}"))
            .or(first.pid.map(|pid| format!("pid {pid}")))
            .unwrap_or_default();
        let after = duration(first.time.unwrap_or(summary.started) - summary.started);
        let errno = first
            .errno
            .map(|errno| format!(": {errno}"))
            .unwrap_or_default();
        notes.push(Note::new(
            "first",
            format!(
                "{} failed in {who} on {}, {after} into the job{errno}",
                first.call,
                first.host.as_deref().unwrap_or("?")
            ),
        ));
    }
    if !summary.missing_ranks.is_empty() {
        let ranks = ranges(summary.missing_ranks.iter().copied().map(u64::from), 0, 12);
        notes.push(Note::new(
            "missing",
            format!(
                "no record from {}: {ranks}",
                counted(summary.missing_ranks.len() as u64, "rank")
            ),
        ));
    }
    notes.extend(
        remarks(summary)
            .into_iter()
            .map(|remark| Note::new("note", remark)),
    );
    notes.extend(
        summary
            .skipped
            .iter()
            .take(MOST_ROWS)
            .map(|file| Note::new("skipped", format!("{}: {}", file.file, file.reason))),
    );
    notes.extend(more(summary.skipped.len()).map(|more| Note::new("skipped", more)));
    if answer.runs.len() > 1 {
        let wrong = answer
            .runs
            .iter()
            .zip(1..)
            .filter(|(run, number)| !run.finished && *number != answer.run as u64);
        let wrong = ranges(wrong.map(|(_, number)| number), 0, 12);
        let others = if wrong.is_empty() {
            String::new()
        } else {
            format!("; also not finished: {wrong}")
        };
        notes.push(Note::new(
            "run",
            format!(
                "{} of {} in this directory{others}; --run N shows another",
                answer.run,
                answer.runs.len()
            ),
        ));
    }
    notes
}

/// What is worth knowing and is no finding.
fn remarks(summary: &Summary) -> Vec<String> {
    let mut remarks = summary.caveats.clone();
    let growing = summary
        .sites
        .iter()
        .filter(|shared| shared.only_grew && shared.site.object == Object::Mr)
        .take(3);
    remarks.extend(growing.map(|shared| {
        format!(
            "{} from {} only ever grew; none was released meanwhile",
            counted(shared.site.count, "region"),
            call_path(&shared.site.stack)
        )
    }));
    // Small buffers share pages, which is no fault of theirs.
    if let Some(overlap) = summary
        .overlap
        .filter(|o| o.charged > o.unique.times(2) && o.charged - o.unique > Bytes::mib(1))
    {
        remarks.push(format!(
            "the same memory is registered many times: {} is charged for {}",
            overlap.charged, overlap.unique
        ));
    }
    if let Some(untraced) = summary
        .processes
        .iter()
        .filter_map(|process| process.untraced_bytes)
        .max()
        .filter(|bytes| bytes.0 > 0)
    {
        remarks.push(format!("up to {untraced} of a rank's VmPin is in no traced region: queue buffers, or other users of pinned memory"));
    }
    remarks
}

fn more(rows: usize) -> Option<String> {
    (rows > MOST_ROWS).then(|| format!("and {} more, in --json", count((rows - MOST_ROWS) as u64)))
}

fn limits(summary: &Summary) -> String {
    let mut by_cause: BTreeMap<Cause, Vec<&LimitPeak>> = BTreeMap::new();
    let used = summary
        .limits
        .iter()
        .filter(|peak| peak.reading.gauge.used.is_some_and(|used| used.value > 0));
    used.for_each(|peak| by_cause.entry(peak.cause).or_default().push(peak));
    by_cause
        .values_mut()
        .for_each(|peaks| peaks.sort_by_key(|peak| std::cmp::Reverse(height(peak.reading))));
    let mut rows: Vec<_> = by_cause.values().collect();
    rows.sort_by_key(|peaks| std::cmp::Reverse(height(peaks[0].reading)));
    let several = rows.iter().any(|peaks| peaks.len() > 1);
    let row = |peaks: &&Vec<&LimitPeak>| {
        let (top, middle) = (peaks[0], peaks[peaks.len() / 2].reading);
        let rank = top
            .rank
            .filter(|_| top.cause.rule().scope == Scope::Process)
            .map(|rank| format!("rank {rank}"));
        let place = top
            .device
            .clone()
            .or(rank)
            .map_or(top.host.clone(), |what| format!("{what} on {}", top.host));
        let typical = middle
            .gauge
            .used
            .filter(|_| several)
            .map(|used| middle.unit.show(used.value));
        vec![
            top.cause.to_string(),
            top.reading.gauge.share().map(percent).unwrap_or_default(),
            top.reading.to_string(),
            place,
            typical.unwrap_or_default(),
        ]
    };
    let headings = [
        "limit",
        ">share",
        "use",
        "where",
        if several { "median node" } else { "" },
    ];
    if rows.is_empty() {
        String::new()
    } else {
        table(2, &headings, rows.iter().map(row))
    }
}

fn processes(summary: &Summary) -> String {
    let mut rows: Vec<&ProcessRow> = summary.processes.iter().collect();
    rows.sort_by_key(|process| std::cmp::Reverse(process.peak_pinned_bytes));
    let row = |process: &&ProcessRow| {
        let known = |text: Option<String>| text.unwrap_or("-".into());
        let number = |n: Option<u64>| {
            known(n.map(|n| count(n) + if process.lower_bound { "+" } else { "" }))
        };
        let nearest = process
            .nearest_limit
            .zip(process.nearest_share)
            .map(|(cause, share)| format!("{cause} {}", percent(share)));
        vec![
            known(process.rank.map(|rank| rank.to_string())),
            process.host.clone(),
            known(process.pid.map(|pid| pid.to_string())),
            known(process.peak_pinned_bytes.map(|bytes| bytes.to_string())),
            number(process.peak_mr_count),
            number(process.peak_qp_count),
            number(process.peak_cq_count),
            known(nearest),
            process
                .ending
                .as_ref()
                .map_or("no exit on record".into(), Ending::to_string),
        ]
    };
    let headings = [
        ">rank",
        "node",
        ">pid",
        ">pinned",
        ">MRs",
        ">QPs",
        ">CQs",
        "nearest limit",
        "its command",
    ];
    let more = more(rows.len())
        .map(|more| format!("  {more}\n"))
        .unwrap_or_default();
    if rows.is_empty() {
        String::new()
    } else {
        table(2, &headings, rows.iter().take(MOST_ROWS).map(row)) + &more
    }
}

fn sites(summary: &Summary) -> String {
    let mut sites = by_call_path(summary.sites.iter().map(|shared| &shared.site));
    sites.sort_by_key(|site| std::cmp::Reverse((site.bytes, site.count)));
    let of = |object| sites.iter().filter(move |site| site.object == object);
    let mut shown: Vec<_> = of(Object::Mr).take(4).collect();
    let numerous = of(Object::Mr).skip(4).max_by_key(|site| site.count);
    shown.extend(numerous.filter(|most| shown.iter().all(|other| other.count < most.count)));
    shown.extend(of(Object::Qp).take(2));
    let rows = shown.iter().map(|site| {
        let (bytes, path) = (
            if site.object == Object::Mr {
                site.bytes.to_string()
            } else {
                String::new()
            },
            call_path(&site.stack),
        );
        let alike = summary.sites.iter().filter(|shared| {
            (shared.site.object, shared.site.memory) == (site.object, site.memory)
                && call_path(&shared.site.stack) == path
        });
        let ranks = alike.map(|shared| shared.processes).max().unwrap_or(0);
        vec![bytes, site.to_string(), count(ranks), path]
    });
    if shown.is_empty() {
        String::new()
    } else {
        table(2, &[">pinned", "objects", ">ranks", "made by"], rows)
    }
}

fn sizes(summary: &Summary) -> String {
    let Some(most) = summary
        .sizes
        .iter()
        .map(|class| class.peak_count)
        .max()
        .filter(|most| *most > 0)
    else {
        return String::new();
    };
    let rows = summary.sizes.iter().map(|class| {
        let bar = "#".repeat((class.peak_count as f64 / most as f64 * 30.0).ceil() as usize);
        vec![class.up_to.to_string(), count(class.peak_count), bar]
    });
    table(2, &[">up to", ">regions", ""], rows)
}
