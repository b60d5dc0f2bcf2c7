//! What each node and process of a run did, for a view in which the reader chooses among them.

use std::collections::BTreeMap;

use pintop_core::{Cause, figure::Gauge, judge::job::Event, rules::Scope, units::Bytes};

use super::{
    holdings::SharedSite,
    peaks::{ProcessRow, nearness},
};
use crate::rank::{Header, ProcessRecord, Series, SizeClass};

/// Times here are seconds since 1970, those of a series' points too.
#[derive(Debug, Default)]
pub struct Detail {
    pub nodes: BTreeMap<String, NodeDetail>,
    /// Every call site, with the sums of its processes' peaks.
    pub sites: Vec<SharedSite>,
}

#[derive(Debug, Default)]
pub struct NodeDetail {
    /// Each limit that processes share, as the one that came nearest to it saw it, and as any of
    /// them read it at a failed call.
    pub shared: Vec<Series>,
    /// By rank.
    pub processes: Vec<ProcessDetail>,
    /// Kept until it is known whose series stand for the node.
    at_failures: Vec<AtFailure>,
}

/// What was read of a limit at a failed call. Samples are far apart, and without this the line
/// would seem to arrive late.
#[derive(Debug)]
struct AtFailure {
    cause: Cause,
    device: Option<String>,
    time: f64,
    gauge: Gauge,
}

#[derive(Debug)]
pub struct ProcessDetail {
    pub row: ProcessRow,
    /// The limits that it has to itself.
    pub own: Vec<Series>,
    pub holdings: Vec<Holding>,
    pub sizes: Vec<SizeClass>,
    pub first_event: Option<FirstEvent>,
}

/// The most that one call site of one process held.
#[derive(Clone, Copy, Debug)]
pub struct Holding {
    /// Its place in [`Detail::sites`].
    pub site: usize,
    pub count: u64,
    pub bytes: Bytes,
    /// What it took in all to register and deregister its regions.
    pub seconds: f64,
}

/// A process's first failed call, or a death that nobody ordered. A fatal one comes first.
#[derive(Debug)]
pub struct FirstEvent {
    pub time: f64,
    /// `ibv_reg_mr failed`, `was killed by SIGSEGV`
    pub what: String,
    pub survived: bool,
}

impl Detail {
    pub(super) fn add(
        &mut self,
        process: &ProcessRecord,
        header: &Header,
        events: &[Event],
        sites: &[usize],
    ) {
        let node = self.nodes.entry(header.host.clone()).or_default();
        let pid = process.last.process.pid;
        let events = || {
            events
                .iter()
                .filter(|event| event.evidence.process.pid == pid)
        };
        let mut own = Vec::new();
        for series in process.series() {
            let mut series = Series {
                peak: process.peak(series),
                points: series
                    .points
                    .iter()
                    .map(|(time, used)| (header.started + time, *used))
                    .collect(),
                forecast: series.open_forecast(header),
                warned: series.warned.map(|time| header.started + time),
                device: series.device.clone(),
                cause: series.cause,
            };
            let at_failures: Vec<_> = events()
                .filter_map(|event| AtFailure::of(event, &series))
                .collect();
            if series.cause.rule().scope == Scope::Process {
                at_failures
                    .iter()
                    .for_each(|reading| reading.add_to(&mut series));
                own.push(series);
            } else {
                node.at_failures.extend(at_failures);
                node.share(series);
            }
        }
        let holdings = sites
            .iter()
            .zip(&process.sites)
            .map(|(&site, history)| Holding {
                site,
                count: history.peak.count,
                bytes: history.peak.bytes,
                seconds: history.seconds,
            });
        node.processes.push(ProcessDetail {
            row: ProcessRow::of(process, header),
            own,
            holdings: holdings.collect(),
            sizes: process.sizes.clone(),
            first_event: events()
                .filter_map(FirstEvent::of)
                .min_by(|a, b| a.survived.cmp(&b.survived).then(a.time.total_cmp(&b.time))),
        });
    }

    /// `sites` has the new place of each of the other's call sites.
    pub(super) fn merge(&mut self, other: Self, sites: &[usize]) {
        for (host, mut theirs) in other.nodes {
            let processes = theirs.processes.iter_mut();
            for holding in processes.flat_map(|process| &mut process.holdings) {
                holding.site = sites[holding.site];
            }
            let node = self.nodes.entry(host).or_default();
            node.processes.append(&mut theirs.processes);
            node.at_failures.append(&mut theirs.at_failures);
            for series in theirs.shared {
                node.share(series);
            }
        }
    }

    pub(super) fn finish(mut self, sites: &[SharedSite]) -> Self {
        self.sites = sites.to_vec();
        for node in self.nodes.values_mut() {
            node.processes
                .sort_by_key(|process| (process.row.rank, process.row.pid));
            for reading in std::mem::take(&mut node.at_failures) {
                node.shared
                    .iter_mut()
                    .for_each(|series| reading.add_to(series));
            }
        }
        self
    }
}

impl AtFailure {
    fn of(event: &Event, series: &Series) -> Option<Self> {
        let evidence = &event.evidence;
        let is_of_it = series
            .device
            .as_deref()
            .is_none_or(|device| evidence.device_name() == Some(device));
        let reading = (series.cause.rule().usage)(evidence)
            .filter(|_| is_of_it && evidence.failure.is_some())?;
        Some(Self {
            cause: series.cause,
            device: series.device.clone(),
            time: event.read_at,
            gauge: reading.gauge,
        })
    }

    fn add_to(&self, series: &mut Series) {
        let peak = series.peak.gauge;
        if (self.cause, &self.device, self.gauge.cap) == (series.cause, &series.device, peak.cap)
            && let Some((used, peak)) = self.gauge.used.zip(peak.used)
            && used.value <= peak.value
        {
            let place = series
                .points
                .partition_point(|(sampled, _)| *sampled < self.time);
            series.points.insert(place, (self.time, used.value));
        }
    }
}

impl NodeDetail {
    fn share(&mut self, series: Series) {
        match self
            .shared
            .iter_mut()
            .find(|known| (known.cause, &known.device) == (series.cause, &series.device))
        {
            Some(known) => {
                let other = if nearness(series.peak) > nearness(known.peak) {
                    std::mem::replace(known, series)
                } else {
                    series
                };
                known.forecast = known.forecast.or(other.forecast);
                known.warned = known
                    .warned
                    .into_iter()
                    .chain(other.warned)
                    .min_by(f64::total_cmp);
            }
            None => self.shared.push(series),
        }
    }
}

impl FirstEvent {
    fn of(event: &Event) -> Option<Self> {
        let (what, survived) = match &event.evidence.failure {
            Some(failure) => (format!("{} failed", failure.call), failure.survived),
            None => (event.silent_death()?.to_string(), false),
        };
        Some(Self {
            time: event.time,
            what,
            survived,
        })
    }
}
