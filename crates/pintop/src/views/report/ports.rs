//! How busy the job's ports were.

use pintop_core::{
    finding::Note,
    judge::job::HostPort,
    units::{count, duration, percent},
};
use pintop_record::job::Summary;

use super::tables::{MOST_ROWS, more};
use crate::views::table::table;

fn name(it: &HostPort) -> String {
    format!("{}:{} on {}", it.activity.device, it.activity.port, it.host)
}

fn rate(gbit: f64) -> String {
    match gbit {
        10.0.. => format!("{gbit:.0} Gb/s"),
        1.0.. => format!("{gbit:.1} Gb/s"),
        0.001.. | 0.0 => format!("{:.0} Mb/s", gbit * 1000.0),
        _ => "<1 Mb/s".into(),
    }
}

fn busiest_first(summary: &Summary) -> Vec<&HostPort> {
    let mut ports: Vec<&HostPort> = summary.diagnosis.network.port_activity.iter().collect();
    let share = |it: &HostPort| it.activity.share_of_line_rate().unwrap_or(-1.0);
    ports.sort_by(|a, b| share(b).total_cmp(&share(a)));
    ports
}

/// One line in place of the table.
pub fn busiest(summary: &Summary) -> Option<Note> {
    let port = *busiest_first(summary).first()?;
    let activity = &port.activity;
    let ([sent, received], share) = (activity.throughput()?, activity.share_of_line_rate()?);
    let shared = if activity.is_shared {
        ", with other jobs"
    } else {
        ""
    };
    let text = format!(
        "the busiest port averaged {}, {} of its {} ({}{shared})",
        rate(sent.max(received)),
        percent(share),
        rate(activity.gbit_per_second?),
        name(port)
    );
    Some(Note::new("traffic", text))
}

pub fn all(summary: &Summary) -> String {
    let ports = busiest_first(summary);
    let row = |it: &&HostPort| {
        let (activity, counts) = (&it.activity, &it.activity.counts);
        let [sent, received] = activity
            .throughput()
            .map(|both| both.map(rate))
            .unwrap_or_default();
        let sum = |a: Option<u64>, b: Option<u64>| Some(count(a?.saturating_add(b?)));
        vec![
            name(it),
            sent,
            received,
            activity.gbit_per_second.map(rate).unwrap_or_default(),
            sum(counts.sent_packets, counts.received_packets).unwrap_or_default(),
            sum(counts.gaps_in_sent, counts.gaps_in_received).unwrap_or_default(),
            duration(activity.seconds),
        ]
    };
    if ports.is_empty() {
        return String::new();
    }
    let headings = [
        "port",
        ">sent",
        ">received",
        ">line rate",
        ">packets",
        ">gaps",
        ">over",
    ];
    let rest = more(ports.len()).map(|text| format!("  {text}\n"));
    table(2, &headings, ports.iter().take(MOST_ROWS).map(row)) + &rest.unwrap_or_default()
}
