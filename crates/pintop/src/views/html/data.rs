//! What the page's script reads: a line of JSON with the tables that all nodes share, and a line
//! for each node. `script/types.d.ts` names the parts. A large job gives up detail, but no rank and
//! no peak.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use pintop_core::{
    Cause,
    evidence::{Ending, Frame, Object},
    figure::Cap,
    text::printable,
    units::{Bytes, Unit},
};
use pintop_record::{
    Series,
    job::{Detail, Holding, LimitPeak, NodeDetail, ProcessDetail, Summary, nearness},
};
use serde_json::{Value, json};

use super::thin::thin;
use crate::views::findings::limit_name;

/// The nodes' lines take at most this for each process, or for 10,000 if there are fewer.
const BYTES_EACH: usize = 440;
/// A thinned series counts in parts of its peak, this many of which take two digits.
const STEPS: f64 = 99.0;
/// The run's length is cut into this many, about one for each pixel.
const TICKS: f64 = 1000.0;
/// For each way to weigh them; the rest are counted as `SMALLER`.
const MOST_STACKS: usize = 100;
const LONGEST_NAME: usize = 200;
const SMALLER: &str = "(smaller call sites)";
/// Those that the flame graph can show.
const OBJECTS: [Object; 3] = [Object::Mr, Object::Qp, Object::Cq];

/// How many points each series keeps, and how many call sites a process keeps for each way to weigh
/// them.
#[derive(Clone, Copy, PartialEq)]
struct Level {
    points: usize,
    sites: usize,
}

const WHOLE: Level = Level {
    points: usize::MAX,
    sites: usize::MAX,
};
const LEVELS: [Level; 6] = [
    WHOLE,
    Level {
        points: 16,
        sites: usize::MAX,
    },
    Level {
        points: 8,
        sites: 4,
    },
    Level {
        points: 6,
        sites: 2,
    },
    Level {
        points: 4,
        sites: 1,
    },
    Level {
        points: 0,
        sites: 1,
    },
];

pub fn lines(summary: &Summary, detail: &Detail) -> String {
    let mut encoder = Encoder::new(summary, detail);
    let notable = notable(summary);
    let room = BYTES_EACH * summary.processes.len().max(10_000);
    let mut nodes = String::new();
    for (place, level) in LEVELS.into_iter().enumerate() {
        nodes.clear();

        let fits = detail.nodes.iter().all(|(host, node)| {
            nodes += &format!("\n{}", encoder.node(host, node, level, &notable));
            nodes.len() <= room || place + 1 == LEVELS.len()
        });
        if fits {
            break;
        }
    }

    let tables = json!({
        "tick": encoder.tick,
        "steps": STEPS,
        "cause": summary.diagnosis.findings.first().map(|best| best.finding.cause),
        "holdings": encoder.holdings(&totals(detail), usize::MAX),
        "names": encoder.names.all,
        "limits": encoder.limits.all,
        "frames": encoder.frames.all,
        "stacks": encoder.stacks.all,
    });
    format!("{tables}{nodes}")
}

/// The hosts and ranks that keep all their detail: the first to fail, and the nearest to each
/// limit.
fn notable(summary: &Summary) -> BTreeSet<(&str, Option<u32>)> {
    let nearest = Cause::ALL.iter().filter_map(|cause| {
        let peaks = summary.limits.iter().filter(|peak| peak.cause == *cause);
        peaks
            .max_by_key(|peak| nearness(peak.reading))
            .map(|LimitPeak { host, rank, .. }| (host.as_str(), *rank))
    });
    let first = summary
        .diagnosis
        .first_failure
        .iter()
        .filter_map(|first| Some((first.host.as_deref()?, first.rank)));
    nearest.chain(first).collect()
}

fn totals(detail: &Detail) -> Vec<Holding> {
    detail
        .sites
        .iter()
        .zip(0..)
        .map(|(all, site)| Holding {
            site,
            count: all.site.count,
            bytes: all.site.bytes,
            seconds: all.seconds,
        })
        .collect()
}

fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6) as u64
}

fn name(text: &str) -> String {
    let text = printable(text);
    text.char_indices()
        .nth(LONGEST_NAME)
        .map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
}

/// Values that are written once, and referred to by their place.
#[derive(Default)]
struct Table {
    all: Vec<Value>,
    places: HashMap<Value, usize>,
}

impl Table {
    fn place(&mut self, value: impl Into<Value>) -> usize {
        *self.places.entry(value.into()).or_insert_with_key(|value| {
            self.all.push(value.clone());
            self.all.len() - 1
        })
    }

    fn stack(&mut self, object: Object, frames: &[usize]) -> usize {
        self.place(json!([object, frames]))
    }
}

#[derive(Default)]
struct Encoder {
    started: f64,
    /// Seconds.
    tick: f64,
    names: Table,
    limits: Table,
    frames: Table,
    stacks: Table,
    /// For each of the job's call sites: what it makes, and its place in `stacks` if it has one.
    sites: Vec<(Object, Option<usize>)>,
}

impl Encoder {
    fn new(summary: &Summary, detail: &Detail) -> Self {
        let tick = summary.seconds.max(0.001) / TICKS;
        let sites = detail
            .sites
            .iter()
            .map(|shared| (shared.site.object, None))
            .collect();
        let mut encoder = Self {
            started: summary.started,
            tick,
            sites,
            ..Self::default()
        };
        // The first of each are those of `SMALLER`.
        let smaller = encoder.frames.place(json!([SMALLER, "", false]));
        OBJECTS
            .into_iter()
            .for_each(|object| _ = encoder.stacks.stack(object, &[smaller]));
        for site in encoder.largest(&totals(detail), MOST_STACKS) {
            let made = &detail.sites[site].site;
            let frames: Vec<usize> = made
                .stack
                .iter()
                .rev()
                .map(|frame| encoder.frame(frame))
                .collect();
            encoder.sites[site].1 = Some(encoder.stacks.stack(made.object, &frames));
        }
        encoder
    }

    fn frame(&mut self, frame: &Frame) -> usize {
        self.frames.place(json!([
            name(&frame.to_string()),
            name(&frame.module),
            frame.is_application()
        ]))
    }

    fn ticks(&self, time: f64) -> i64 {
        ((time - self.started) / self.tick).round() as i64
    }

    fn node(
        &mut self,
        host: &str,
        node: &NodeDetail,
        level: Level,
        notable: &BTreeSet<(&str, Option<u32>)>,
    ) -> Value {
        let is_notable = notable.iter().any(|(notable, _)| *notable == host);
        let shared = self.tracks(&node.shared, if is_notable { WHOLE } else { level });
        let processes = node.processes.iter().map(|process| {
            self.process(
                process,
                if notable.contains(&(host, process.row.rank)) {
                    WHOLE
                } else {
                    level
                },
            )
        });
        Value::Array(vec![name(host).into(), shared, processes.collect()])
    }

    fn process(&mut self, process: &ProcessDetail, level: Level) -> Value {
        let row = &process.row;
        let ending = row
            .ending
            .as_ref()
            .map_or("no exit on record".into(), Ending::to_string);
        let sizes = process
            .sizes
            .iter()
            .flat_map(|class| [class.up_to.0.max(1).ilog2().into(), class.peak_count]);
        let mut parts = vec![
            row.rank.into(),
            row.pid.map(|pid| pid.0).into(),
            self.names
                .place(name(row.command.as_deref().unwrap_or("")))
                .into(),
            self.names.place(ending).into(),
            json!([
                row.peak_pinned_bytes,
                row.peak_mr_count,
                row.peak_qp_count,
                row.peak_cq_count,
                row.registration_seconds.map(microseconds)
            ]),
            u8::from(row.lower_bound).into(),
            self.tracks(&process.own, level),
            self.holdings(&process.holdings, level.sites),
            sizes.collect(),
        ];
        parts.extend(process.first_event.iter().map(|event| {
            // Finer than ticks, since ranks fail within moments of each other and the first one
            // counts.
            json!([
                ((event.time - self.started) * 1e6) as i64,
                self.names.place(name(&event.what)),
                event.survived
            ])
        }));
        parts.into()
    }

    fn tracks(&mut self, all: &[Series], level: Level) -> Value {
        all.iter()
            .filter_map(|series| self.track(series, level))
            .collect()
    }

    fn track(&mut self, series: &Series, level: Level) -> Option<Value> {
        let (cause, gauge) = (series.cause, series.peak.gauge);
        let peak = gauge.used.filter(|peak| peak.value > 0)?;
        let limit = json!({
            "cause": cause,
            "name": limit_name(cause),
            "device": series.device.as_deref().map(name),
            "resource": cause.rule().resource,
            "bytes": series.peak.unit == Unit::Bytes,
            "hedges": [peak.hedge(), gauge.limit().map_or("", |limit| limit.hedge())],
        });
        let capacity = gauge.cap.map(|cap| match cap {
            Cap::Limit(limit) => json!(limit.value),
            Cap::Unlimited => json!(-1),
        });
        let (step, points) = match level {
            WHOLE => (1.0, series.points.clone()),
            _ => (
                peak.value as f64 / STEPS,
                thin(&series.points, level.points, peak.value as f64 / STEPS),
            ),
        };
        let points: Value = points
            .iter()
            .flat_map(|(time, used)| [self.ticks(*time), (*used as f64 / step).round() as i64])
            .collect();
        let mut parts = vec![
            self.limits.place(limit).into(),
            peak.value.into(),
            capacity.into(),
            points,
        ];
        parts.push(u8::from(level != WHOLE).into());
        if series.forecast.is_some() || series.warned.is_some() {
            parts.push(
                series
                    .forecast
                    .map(|forecast| (forecast.seconds_left / self.tick).ceil() as u64)
                    .into(),
            );
            parts.push(series.warned.map(|time| self.ticks(time)).into());
        }
        Some(parts.into())
    }

    /// The `most` call sites that hold most bytes, take most time, and hold most of each kind of object.
    fn largest(&self, holdings: &[Holding], most: usize) -> BTreeSet<usize> {
        let by = |object, weight: fn(&Holding) -> u64| {
            let mut of_kind: Vec<_> = holdings
                .iter()
                .filter(|held| self.sites[held.site].0 == object)
                .collect();
            of_kind.sort_by_key(|held| Reverse(weight(held)));
            of_kind.into_iter().take(most).map(|held| held.site)
        };
        let by_count = OBJECTS
            .into_iter()
            .flat_map(|object| by(object, |held| held.count));
        by(Object::Mr, |held| held.bytes.0)
            .chain(by(Object::Mr, |held| microseconds(held.seconds)))
            .chain(by_count)
            .collect()
    }

    /// A stack, a count, bytes and microseconds, over and over. What is left out is summed, so that shares stay
    /// true.
    fn holdings(&self, holdings: &[Holding], most: usize) -> Value {
        let largest = self.largest(holdings, most);
        let mut sums: BTreeMap<usize, (u64, Bytes, f64)> = BTreeMap::new();
        for held in holdings {
            let (object, stack) = self.sites[held.site];
            let smaller = OBJECTS.iter().position(|shown| *shown == object);
            if let Some(stack) = stack.filter(|_| largest.contains(&held.site)).or(smaller) {
                let sum = sums.entry(stack).or_default();
                *sum = (
                    sum.0.saturating_add(held.count),
                    sum.1 + held.bytes,
                    sum.2 + held.seconds,
                );
            }
        }
        sums.into_iter()
            .flat_map(|(stack, (count, bytes, seconds))| {
                [stack as u64, count, bytes.0, microseconds(seconds)]
            })
            .collect()
    }
}
