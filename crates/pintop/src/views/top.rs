//! The screen of `top`: the node's total, warnings, gauges, and a table of jobs and ranks.

use std::collections::BTreeSet;

use pintop_core::{
    evidence::Site,
    finding::{Finding, Usage},
    rules::Scope,
    text::printable,
    units::{Pid, count, duration},
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Paragraph, Wrap},
};
use unicode_width::UnicodeWidthStr;

use super::{ps, table::table};
use crate::survey::{DeviceLimit, Holding, JobUse, ProcessUse, Survey};

const KEYS: &str = "\
Keys

  Up, Down, j, k     move; also PgUp, PgDn, Home and End
  Enter              on a rank: its regions; on a job: fold or unfold it
  s                  sort by the next key
  /                  filter by job, user, command, pid or device
  g                  every gauge, where they do not all fit
  a, r               among regions: list them all, read them again
  Esc                go back, or clear the filter
  q                  quit

PINNED is the kernel's charge: a page counts once for each registration.
TREND is PINNED over the last refreshes, from its lowest to its highest.
REGS and REG TIME are a traced job's registrations so far, and their cost.
>= and <= mark bounds, ~ an estimate, and ? what cannot be seen.
Reading a rank's regions does not pause it.";

const HEADINGS: [&str; 11] = [
    "JOB / PID",
    "USER",
    ">RANK",
    ">PINNED",
    ">LOCKED",
    ">MRS",
    ">QPS",
    ">CQS",
    "NEAREST LIMIT",
    ">REGS",
    ">REG TIME",
];
/// The columns that only a traced process fills.
const OF_TRACED: [usize; 2] = [9, 10];
/// The columns that a narrow screen loses, in order, with the sort key that keeps each.
const EXPENDABLE: [(usize, &str); 6] = [
    (4, "locked"),
    (7, "cq"),
    (1, "user"),
    (9, ""),
    (10, ""),
    (6, "qp"),
];
const WIDEST_NAME: usize = 26;
const TREND: std::ops::RangeInclusive<usize> = 6..=40;
const MOST_WARNINGS: usize = 2;

pub struct Screen<'a> {
    pub survey: &'a Survey,
    /// The most urgent first.
    pub warnings: Vec<&'a Finding>,
    /// The call site behind the first of them, and its process.
    pub growing: Option<(Pid, &'a Site)>,
    pub body: Body<'a>,
    pub scroll: usize,
    pub sort: String,
    pub filter: &'a str,
    pub is_typing: bool,
}

pub enum Body<'a> {
    Jobs { rows: Vec<Row>, cursor: usize },
    Gauges,
    Keys,
    Regions(&'a [String]),
}

pub struct Row {
    is_job: bool,
    cells: [String; HEADINGS.len()],
    share: Option<f64>,
    trend: Vec<u64>,
}

impl Row {
    pub fn of_job(job: &JobUse, is_folded: bool, trend: Vec<u64>) -> Self {
        let name = ps::job_name(job)
            + &if is_folded {
                format!(" +{}", job.processes.len())
            } else {
                String::new()
            };
        let names = [name, job.user().unwrap_or("").into(), String::new()];
        Self {
            is_job: true,
            ..Self::new(names, &job.holding, job.nearest(), trend)
        }
    }

    pub fn of_process(process: &ProcessUse, trend: Vec<u64>) -> Self {
        let names = [
            ps::process_name(process),
            process.user.as_deref().unwrap_or("?").into(),
            ps::rank(process),
        ];
        Self::new(names, &process.holding, process.nearest(), trend)
    }

    fn new(
        [name, user, rank]: [String; 3],
        holding: &Holding,
        nearest: Option<&DeviceLimit>,
        trend: Vec<u64>,
    ) -> Self {
        let name = printable(&name).chars().take(WIDEST_NAME).collect();
        let [pinned, locked] = [holding.pinned, holding.locked].map(ps::size);
        let [mrs, qps, cqs] =
            [holding.objects.mr, holding.objects.qp, holding.objects.cq].map(ps::figure);
        let cells = [
            name,
            user,
            rank,
            pinned,
            locked,
            mrs,
            qps,
            cqs,
            ps::nearest(nearest),
            holding
                .registrations
                .map(|it| count(it.count))
                .unwrap_or_default(),
            holding
                .registrations
                .map(|it| duration(it.seconds))
                .unwrap_or_default(),
        ];
        Self {
            is_job: false,
            cells,
            share: nearest.and_then(DeviceLimit::share),
            trend,
        }
    }
}

impl Screen<'_> {
    /// The lines of its body.
    pub fn length(&self) -> usize {
        match &self.body {
            Body::Jobs { rows, .. } => rows.len(),
            Body::Gauges => gauges(self.survey).len(),
            Body::Keys => KEYS.lines().count(),
            Body::Regions(lines) => lines.len(),
        }
    }
}

pub fn draw(frame: &mut Frame, screen: &Screen, colour: bool) {
    let width = usize::from(frame.area().width);
    let mut head = vec![Line::from(printable(&ps::verdict(screen.survey)).into_owned()).bold()];
    let mut growing = screen.growing;
    for warning in screen.warnings.iter().take(MOST_WARNINGS) {
        let style = Style::new()
            .bold()
            .fg(if colour { Color::Yellow } else { Color::Reset });
        let text = format!("! {}", printable(&warning.summary()));
        head.extend(
            wrapped(&text, width)
                .into_iter()
                .map(|line| Line::styled(line, style)),
        );
        if let Some((pid, site)) = growing.take() {
            let text = format!(
                "growing in pid {pid}: {site} from {}",
                site.live_call_path()
            );
            head.extend(
                wrapped(&printable(&text), width.saturating_sub(2))
                    .into_iter()
                    .map(|line| Line::from(format!("  {line}"))),
            );
        }
    }
    let heights = [
        Constraint::Length(head.len() as u16 + 1),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [top, body, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Paragraph::new(head), top);
    frame.render_widget(Line::from(footer(screen)).reversed(), bottom);

    let height = usize::from(body.height);
    let lines: Vec<Line> = match &screen.body {
        Body::Jobs { rows, cursor } => return jobs(frame, body, screen, rows, *cursor, colour),
        Body::Gauges => bars(&gauges(screen.survey), width, colour)
            .into_iter()
            .skip(screen.scroll)
            .collect(),
        Body::Keys => KEYS.lines().skip(screen.scroll).map(Line::from).collect(),
        Body::Regions(lines) => lines
            .iter()
            .skip(screen.scroll)
            .take(height)
            .map(|line| line.as_str().into())
            .collect(),
    };
    frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }), body);
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(text, textwrap::Options::new(width).subsequent_indent("  "))
        .into_iter()
        .map(String::from)
        .collect()
}

fn footer(screen: &Screen) -> String {
    let (sort, filter) = (&screen.sort, printable(screen.filter));
    match screen.body {
        _ if screen.is_typing => format!(" filter: {filter}_   Enter keep   Esc clear"),
        Body::Jobs { .. } => {
            let filter = if filter.is_empty() {
                String::new()
            } else {
                format!(": {filter}")
            };
            format!(" Enter regions   s sort: {sort}   / filter{filter}   ? keys   q quit")
        }
        Body::Regions(_) => " Esc back   a all regions   r read again   ? keys   q quit".into(),
        Body::Gauges | Body::Keys => " Esc back   q quit".into(),
    }
}

fn jobs(frame: &mut Frame, area: Rect, screen: &Screen, rows: &[Row], cursor: usize, colour: bool) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let mut gauges = gauges(screen.survey);
    // The gauges take what the table leaves, and at least a third. The fullest are the ones kept.
    let room = height.saturating_sub(rows.len() + 3).max(height / 3);
    let hidden = gauges.len().saturating_sub(room);
    for _ in 0..hidden {
        let share = |index: &usize| gauges[*index].1.reading.gauge.share().unwrap_or(0.0);
        let emptiest = (0..gauges.len())
            .rev()
            .min_by(|a, b| share(a).total_cmp(&share(b)));
        gauges.remove(emptiest.unwrap_or(0));
    }
    let mut lines = bars(&gauges, width, colour);
    lines.push(if hidden > 0 {
        Line::from(format!("{hidden} more with g")).dim()
    } else {
        Line::default()
    });

    let text = columns(rows, &screen.sort, width);
    let used = text.iter().map(|line| line.width()).max().unwrap_or(0) + 2;
    let trend = width.saturating_sub(used).min(*TREND.end());
    let padded = |line: &str, end: &str| format!("{line}{}{end}", " ".repeat(used - line.width()));
    lines.push(Line::from(padded(&text[0], "TREND")).underlined());
    let first = (cursor + 1).saturating_sub(height.saturating_sub(lines.len()));
    for (index, (row, line)) in rows
        .iter()
        .zip(&text[1..])
        .enumerate()
        .skip(first)
        .take(height)
    {
        let line = Line::from(padded(line, &sparkline(&row.trend, trend)));
        let line = line.fg(tint(row.share.unwrap_or(0.0), Color::Reset, colour));
        let line = if row.is_job { line.bold() } else { line };
        lines.push(if index == cursor {
            line.reversed()
        } else {
            line
        });
    }
    frame.render_widget(Paragraph::new(lines), area);
}

/// The headings and rows, with as many columns as leave room for a trend line.
fn columns(rows: &[Row], sort: &str, width: usize) -> Vec<String> {
    let mut kept: BTreeSet<usize> = (0..HEADINGS.len()).collect();
    kept.retain(|column| {
        !OF_TRACED.contains(column) || rows.iter().any(|row| !row.cells[*column].is_empty())
    });
    let mut expendable = EXPENDABLE.iter().filter(|(_, key)| *key != sort);
    loop {
        let headings: Vec<&str> = kept.iter().map(|column| HEADINGS[*column]).collect();
        let text = table(
            0,
            &headings,
            rows.iter().map(|row| {
                kept.iter()
                    .map(|column| row.cells[*column].clone())
                    .collect()
            }),
        );
        let fits = text
            .lines()
            .all(|line| line.width() + 2 + TREND.start() <= width);
        match expendable.next().filter(|_| !fits) {
            Some((column, _)) => kept.remove(column),
            None => return text.lines().map(str::to_owned).collect(),
        };
    }
}

/// Each limit of known size with whose it is: the devices', the node's, and then, of the limits
/// that each process or cgroup has of its own, the fullest.
fn gauges(survey: &Survey) -> Vec<(String, Usage)> {
    let mut gauges = Vec::new();
    for used in &survey.devices {
        gauges.extend(
            used.limits
                .iter()
                .map(|usage| (used.device.name.clone(), *usage)),
        );
    }
    gauges.extend(
        survey
            .limits
            .iter()
            .map(|usage| ("node".to_owned(), *usage)),
    );
    let all = survey
        .processes
        .iter()
        .flat_map(|process| process.limits.iter().map(move |limit| (process.pid, limit)));
    let mut own: Vec<_> = all
        .filter(|(_, limit)| {
            limit.usage.cause.rule().scope != Scope::Device && !survey.limits.contains(&limit.usage)
        })
        .filter_map(|(pid, limit)| Some((limit.usage, limit.share()?, pid)))
        .collect();
    own.sort_by(|a, b| a.0.cause.cmp(&b.0.cause).then(b.1.total_cmp(&a.1)));
    own.dedup_by_key(|(usage, ..)| usage.cause);
    gauges.extend(
        own.into_iter()
            .map(|(usage, _, pid)| (format!("pid {pid}"), usage)),
    );
    gauges.retain(|(_, usage)| usage.reading.gauge.share().is_some());
    gauges
}

fn bars(gauges: &[(String, Usage)], width: usize, colour: bool) -> Vec<Line<'static>> {
    let label = |(owner, usage): &(String, Usage)| {
        vec![
            owner.clone(),
            super::findings::limit_name(usage.cause).into(),
        ]
    };
    let figures = |(_, usage): &(String, Usage)| {
        vec![
            ps::share(usage.reading.gauge).unwrap_or_default(),
            usage.reading.to_string(),
        ]
    };
    let (left, right) = (
        table(0, &["", ""], gauges.iter().map(label)),
        table(0, &[">", ""], gauges.iter().map(figures)),
    );
    let widest = |text: &str| text.lines().map(UnicodeWidthStr::width).max().unwrap_or(0);
    let (indent, length) = (
        widest(&left),
        width
            .saturating_sub(widest(&left) + widest(&right) + 4)
            .clamp(5, 60),
    );
    let bar = |((left, right), (_, usage)): ((&str, &str), &(String, Usage))| {
        let share = usage.reading.gauge.share().unwrap_or(0.0);
        let full = (share.min(1.0) * length as f64).round() as usize;
        Line::from(vec![
            Span::from(format!("{left}{}  ", " ".repeat(indent - left.width()))),
            "█".repeat(full).fg(tint(share, Color::Green, colour)),
            "·".repeat(length - full).dim(),
            Span::from(format!("  {right}")),
        ])
    };
    left.lines()
        .zip(right.lines())
        .zip(gauges)
        .map(bar)
        .collect()
}

fn tint(share: f64, calm: Color, colour: bool) -> Color {
    match share {
        _ if !colour => Color::Reset,
        0.9.. => Color::Red,
        0.7.. => Color::Yellow,
        _ => calm,
    }
}

fn sparkline(samples: &[u64], width: usize) -> String {
    let samples = &samples[samples.len().saturating_sub(width)..];
    let (low, high) = samples.iter().fold((u64::MAX, 0), |(low, high), sample| {
        (low.min(*sample), high.max(*sample))
    });
    let level =
        |sample: &u64| ((sample - low) as f64 * 7.0 / (high - low).max(1) as f64).round() as usize;
    samples
        .iter()
        .map(|sample| ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][level(sample)])
        .collect()
}
