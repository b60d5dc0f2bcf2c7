//! The tables of a report: what the job held, and where.

use std::collections::{BTreeMap, BTreeSet};

use pintop_core::{
    Cause,
    call_path::{by_call_path, call_path},
    evidence::{Ending, Object},
    finding::Note,
    rules::Scope,
    units::{count, percent},
};
use pintop_record::job::{LimitPeak, ProcessRow, Summary, nearness};

use crate::views::{findings::limit_name, table::table};

pub const MOST_ROWS: usize = 8;

/// One line in place of the tables.
pub fn nearest_limit(summary: &Summary) -> Option<Note> {
    let peak = summary
        .limits
        .iter()
        .max_by_key(|it| nearness(it.reading))?;
    let share = percent(peak.reading.gauge.share()?);
    let text = format!(
        "the nearest was {}, at {share} ({}, {})",
        limit_name(peak.cause),
        peak.reading,
        place(peak)
    );
    Some(Note::new("limits", text))
}

/// `rank 3 on node01`, `mlx5_0 on node01` or `node01`
fn place(peak: &LimitPeak) -> String {
    let rank = peak
        .rank
        .filter(|_| peak.cause.rule().scope == Scope::Process);
    let what = (peak.device.clone()).or(rank.map(|rank| format!("rank {rank}")));
    what.map_or(peak.host.clone(), |what| format!("{what} on {}", peak.host))
}

pub fn more(rows: usize) -> Option<String> {
    (rows > MOST_ROWS).then(|| format!("and {} more, in --json", count((rows - MOST_ROWS) as u64)))
}

pub fn limits(summary: &Summary) -> String {
    let mut by_cause: BTreeMap<Cause, Vec<&LimitPeak>> = BTreeMap::new();
    let used = summary
        .limits
        .iter()
        .filter(|peak| peak.reading.gauge.used.is_some_and(|used| used.value > 0));
    used.for_each(|peak| by_cause.entry(peak.cause).or_default().push(peak));
    for peaks in by_cause.values_mut() {
        peaks.sort_by_key(|peak| std::cmp::Reverse(nearness(peak.reading)));
        // A node counts once, by its fullest device.
        let mut hosts = BTreeSet::new();
        peaks.retain(|peak| hosts.insert(&peak.host));
    }
    let mut rows: Vec<_> = by_cause.values().collect();
    rows.sort_by_key(|peaks| std::cmp::Reverse(nearness(peaks[0].reading)));
    let several = rows.iter().any(|peaks| peaks.len() > 1);
    let row = |peaks: &&Vec<&LimitPeak>| {
        let (top, middle) = (peaks[0], peaks[peaks.len() / 2].reading);
        let typical = middle
            .gauge
            .used
            .filter(|_| several)
            .map(|used| middle.unit.show(used.value));
        vec![
            limit_name(top.cause).into(),
            top.reading.gauge.share().map(percent).unwrap_or_default(),
            top.reading.to_string(),
            place(top),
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

pub fn processes(summary: &Summary) -> String {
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
            .map(|(cause, share)| format!("{} {}", limit_name(cause), percent(share)));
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
        "ending",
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

pub fn sites(summary: &Summary) -> String {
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

pub fn sizes(summary: &Summary) -> String {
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
