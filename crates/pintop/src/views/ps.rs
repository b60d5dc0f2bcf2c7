//! A survey as text: the node's total, then jobs and their processes, then devices.

use pintop_core::{
    evidence::Object,
    figure::{Basis, Bound, Figure, Gauge},
    text::printable,
    units::{Bytes, count, counted, percent},
};

use super::{
    findings::{BOLD, headline, notes},
    table::table,
};
use crate::survey::{Counts, DeviceLimit, Holding, JobUse, ProcessUse, Survey};

/// Each rank of a job can be near the same limit of its own.
const MOST_WARNINGS: usize = 3;

pub fn survey(survey: &Survey, jobs: &[JobUse], filtered: bool) -> String {
    let mut blocks = vec![format!("{BOLD}{}{BOLD:#}\n", printable(&verdict(survey)))];
    let findings = JobUse::findings(jobs);
    let warnings = findings.iter().take(MOST_WARNINGS);
    blocks.extend(
        warnings
            .map(|finding| format!("{}\n{}", headline(finding), notes(finding.notes().first()))),
    );
    if !jobs.is_empty() {
        blocks.push(processes(jobs));
    } else if filtered {
        blocks.push("No process that pins memory matches the filters.\n".into());
    }
    blocks.push(devices(survey));
    blocks.push(remarks(survey, jobs));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// `node14: 112 MiB pinned by 2 processes, of 7.7 GiB of RAM`
pub fn verdict(survey: &Survey) -> String {
    let (host, total) = (
        survey.node.host.as_deref().unwrap_or("this node"),
        survey.total(),
    );
    if survey.processes.is_empty() {
        let visible = if survey.hides_processes {
            "visible "
        } else {
            ""
        };
        return format!("{host}: no {visible}process pins memory or holds RDMA objects");
    }
    let processes = counted(survey.processes.len() as u64, "process");
    let Some(pinned) = total.pinned else {
        return format!(
            "{host}: RDMA objects are held by {processes}, whose memory is hidden from you"
        );
    };
    let hidden = survey.hides_processes
        || survey
            .processes
            .iter()
            .any(|process| process.holding.pinned.is_none());
    let pinned = format!("{}{pinned}", if hidden { "at least " } else { "" });
    let locked = total
        .locked
        .filter(|bytes| bytes.0 > 0)
        .map(|bytes| format!(" and {bytes} locked"));
    let ram = survey
        .node
        .ram()
        .map(|ram| format!(", of {ram} of RAM"))
        .unwrap_or_default();
    format!(
        "{host}: {pinned} pinned{} by {processes}{ram}",
        locked.unwrap_or_default()
    )
}

fn processes(jobs: &[JobUse]) -> String {
    let has_devx = jobs
        .iter()
        .any(|job| job.holding.devx != Some(Figure::measured(0)));
    let mut headings = vec![
        "JOB / PID",
        "USER",
        ">RANK",
        ">PINNED",
        ">LOCKED",
        ">MRS",
        ">QPS",
        ">CQS",
    ];
    headings.extend(
        has_devx
            .then_some(">DEVX")
            .into_iter()
            .chain(["NEAREST LIMIT"]),
    );
    let row = |name: String, user: Option<&str>, rank: String, holding: &Holding, limit| {
        let mut cells = vec![
            name,
            user.unwrap_or("").into(),
            rank,
            size(holding.pinned),
            size(holding.locked),
        ];
        cells.extend([holding.objects.mr, holding.objects.qp, holding.objects.cq].map(figure));
        cells.extend(
            has_devx
                .then(|| figure(holding.devx))
                .into_iter()
                .chain([nearest(limit)]),
        );
        cells
    };
    let rows = jobs.iter().flat_map(|job| {
        let each = job.processes.iter().map(|process| {
            let user = process.user.as_deref().or(Some("?"));
            row(
                process_name(process),
                user,
                rank(process),
                &process.holding,
                process.nearest(),
            )
        });
        std::iter::once(row(
            job_name(job),
            job.user(),
            String::new(),
            &job.holding,
            job.nearest(),
        ))
        .chain(each)
    });
    table(0, &headings, rows)
}

fn devices(survey: &Survey) -> String {
    if survey.devices.is_empty() {
        return "This node has no RDMA device.\n".into();
    }
    let mut rows = Vec::new();
    for used in &survey.devices {
        let of_table = Object::ALL.map(|object| gauge(used.device.table(object)));
        rows.push(
            [used.device.name.clone()]
                .into_iter()
                .chain(of_table)
                .collect(),
        );
        let part = |name: &str, counts: &Counts| {
            let cells = Object::ALL.map(|object| figure(counts[object]));
            let holds = Object::ALL
                .iter()
                .any(|object| counts[*object].is_some_and(|count| count.value > 0));
            holds.then(|| [name.to_owned()].into_iter().chain(cells).collect())
        };
        rows.extend(
            part("  kernel", &used.kernel)
                .into_iter()
                .chain(part("  unattributed", &used.unattributed)),
        );
    }
    table(
        0,
        &["DEVICE", "MRS", "QPS", "CQS", "SRQS", "CONTEXTS"],
        rows,
    )
}

fn remarks(survey: &Survey, jobs: &[JobUse]) -> String {
    let shown = || jobs.iter().flat_map(|job| &job.processes);
    let mut lines = Vec::new();
    if let Some(process) = shown().find(|process| process.holding.is_overcharged()) {
        let Holding {
            pinned, resident, ..
        } = process.holding;
        let (pid, pinned, resident) = (process.pid, size(pinned), size(resident));
        lines.push(format!(
            "Pinned is a charge, not physical memory: pid {pid} has {pinned} with {resident} resident."
        ));
        lines.push(format!(
            "A page is charged for each registration, and so is GPU memory. See `pintop maps {pid}`."
        ));
    }
    let may_hide_queues = |holding: &Holding| {
        holding.devx != Some(Figure::measured(0))
            && !holding.objects.qp.is_some_and(Figure::is_exact)
    };
    if shown().any(|process| may_hide_queues(&process.holding)) {
        lines.push(
            "The kernel does not list queues made through DEVX, so QPs and CQs are lower bounds. Under `pintop run` they are exact."
                .into(),
        );
    }
    let is_bound = |count: Option<Figure>| count.is_some_and(|count| count.bound == Bound::AtMost);
    if shown()
        .any(|process| is_bound(process.holding.objects.mr) || is_bound(process.holding.objects.qp))
    {
        lines.push(
            "<= marks a count taken from protection domains, as its table is too large to list."
                .into(),
        );
    }
    if survey.hides_processes {
        lines.push(
            "/proc is mounted with hidepid: of other users' processes only RDMA objects show."
                .into(),
        );
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

pub fn job_name(job: &JobUse) -> String {
    match job.id {
        Some(job) if job.kind == "launcher" => job.id.clone(),
        Some(job) => format!("{} {}", job.kind, job.id),
        None => "(no job)".into(),
    }
}

pub fn process_name(process: &ProcessUse) -> String {
    format!(
        "  {} {}",
        process.pid,
        process.command.as_deref().unwrap_or("(hidden)")
    )
}

pub fn rank(process: &ProcessUse) -> String {
    process.rank.map_or("-".into(), |rank| rank.to_string())
}

pub fn size(bytes: Option<Bytes>) -> String {
    match bytes {
        Some(Bytes(0)) => "0".into(),
        Some(bytes) => bytes.to_string(),
        None => "?".into(),
    }
}

/// `1,204`, `>=3`, `<=9,000`, `~65,536` or `?`
pub fn figure(figure: Option<Figure>) -> String {
    figure.map_or("?".into(), |figure| {
        format!("{}{}", hedge(figure), count(figure.value))
    })
}

pub fn hedge(figure: Figure) -> &'static str {
    match (figure.bound, figure.basis) {
        (Bound::AtLeast, _) => ">=",
        (Bound::AtMost, _) => "<=",
        (Bound::Exact, Basis::Modelled) => "~",
        (Bound::Exact, _) => "",
    }
}

fn gauge(gauge: Gauge) -> String {
    let limit = gauge
        .limit()
        .map(|limit| format!(" / {}", figure(Some(limit))));
    figure(gauge.used) + &limit.unwrap_or_default()
}

/// `71%`, hedged as its use or else its limit is.
pub fn share(gauge: Gauge) -> Option<String> {
    let share = percent(gauge.share()?);
    let hedges = [gauge.used, gauge.limit()].into_iter().flatten().map(hedge);
    let hedge = hedges
        .filter(|hedge| !hedge.is_empty())
        .find(|_| !share.starts_with('<'));
    Some(format!("{}{share}", hedge.unwrap_or_default()))
}

/// `memlock 71%`
pub fn nearest(limit: Option<&DeviceLimit>) -> String {
    let text = limit.and_then(|limit| {
        Some(format!(
            "{} {}",
            super::findings::limit_name(limit.usage.cause),
            share(limit.usage.reading.gauge)?
        ))
    });
    text.unwrap_or_else(|| "-".into())
}
