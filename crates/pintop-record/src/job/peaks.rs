//! The most that each process held, and the nearest that each node came to each limit.

use std::collections::{BTreeMap, btree_map::Entry};

use pintop_core::{
    Cause,
    evidence::Ending,
    figure::Reading,
    units::{Bytes, Pid},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::rank::{Header, ProcessRecord, Tracing};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ProcessRow {
    pub host: String,
    pub pid: Option<Pid>,
    pub rank: Option<u32>,
    pub command: Option<String>,
    pub peak_pinned_bytes: Option<Bytes>,
    pub peak_mr_count: Option<u64>,
    pub peak_qp_count: Option<u64>,
    pub peak_cq_count: Option<u64>,
    pub peak_srq_count: Option<u64>,
    /// How many regions it registered in all, and their bytes.
    pub registrations: Option<u64>,
    pub registered_bytes: Option<Bytes>,
    /// What the kernel took to register and deregister them, summed over its threads.
    pub registration_seconds: Option<f64>,
    /// What VmPin had beyond the traced regions: queue buffers, and other users of pinned memory.
    pub untraced_bytes: Option<Bytes>,
    /// Tracing stopped, so the counts are lower bounds.
    pub lower_bound: bool,
    /// Its command's; `null` if no exit is on record.
    pub ending: Option<Ending>,
    /// The limit that it came nearest to, and the share of it.
    pub nearest_limit: Option<Cause>,
    pub nearest_share: Option<f64>,
}

/// The highest use of a limit on one node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LimitPeak {
    pub cause: Cause,
    pub host: String,
    pub device: Option<String>,
    /// The rank that saw it.
    pub rank: Option<u32>,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Default)]
pub(super) struct Peaks {
    processes: Vec<ProcessRow>,
    limits: BTreeMap<LimitKey, LimitPeak>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LimitKey {
    cause: Cause,
    host: String,
    device: Option<String>,
}

/// Orders the readings of one limit, the nearest to it last.
pub fn nearness(reading: Reading) -> impl Ord {
    // The bits of floats that are not negative are in the floats' order.
    let share = reading.gauge.share().map(f64::to_bits);
    (share, reading.gauge.used.map(|used| used.value))
}

impl ProcessRow {
    pub(super) fn of(process: &ProcessRecord, header: &Header) -> Self {
        let (last, objects) = (&process.last.process, process.peaks.objects);
        let nearest = process.nearest_limit();
        Self {
            host: header.host.clone(),
            pid: last.pid,
            rank: last.rank,
            command: last.command.clone(),
            peak_pinned_bytes: process.peaks.pinned,
            peak_mr_count: objects.mr,
            peak_qp_count: objects.qp,
            peak_cq_count: objects.cq,
            peak_srq_count: objects.srq,
            registrations: process.registrations.map(|all| all.count),
            registered_bytes: process.registrations.map(|all| all.bytes),
            registration_seconds: process.registrations.map(|all| all.seconds),
            untraced_bytes: (last.pinned.zip(last.traced))
                .map(|(pinned, traced)| pinned.value - traced.value),
            lower_bound: header.tracing == Tracing::Stopped || header.has_stopped_early,
            ending: header.ending,
            nearest_limit: nearest.map(|it| it.cause),
            nearest_share: nearest.map(|it| it.share),
        }
    }
}

impl Peaks {
    pub fn add(&mut self, process: &ProcessRecord, header: &Header) {
        self.processes.push(ProcessRow::of(process, header));
        for series in process.series() {
            self.add_limit(LimitPeak {
                cause: series.cause,
                host: header.host.clone(),
                device: series.device.clone(),
                rank: process.last.process.rank,
                reading: process.peak(series),
            });
        }
    }

    fn add_limit(&mut self, peak: LimitPeak) {
        let key = LimitKey {
            cause: peak.cause,
            host: peak.host.clone(),
            device: peak.device.clone(),
        };
        match self.limits.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(peak),
            Entry::Occupied(mut entry) => {
                if nearness(peak.reading) > nearness(entry.get().reading) {
                    entry.insert(peak);
                }
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.processes.extend(other.processes);
        for peak in other.limits.into_values() {
            self.add_limit(peak);
        }
    }

    pub fn limits(&mut self) -> Vec<LimitPeak> {
        std::mem::take(&mut self.limits).into_values().collect()
    }

    /// By rank.
    pub fn processes(self) -> Vec<ProcessRow> {
        let mut rows = self.processes;
        rows.sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
        rows
    }
}
