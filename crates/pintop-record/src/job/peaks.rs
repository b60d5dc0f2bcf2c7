//! The most that each process held, and the nearest that each node came to each limit.

use std::collections::BTreeMap;

use pintop_core::{
    Cause,
    evidence::Ending,
    figure::{Figure, Reading},
    forecast::Forecast,
    units::{Bytes, Pid},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Summary;
use crate::record::{Header, ProcessRecord, Series, Tracing};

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
    limits: BTreeMap<(Cause, String, Option<String>), LimitPeak>,
}

/// Orders the readings of one limit, the nearest to it last.
pub fn height(reading: Reading) -> impl Ord {
    // The bits of floats that are not negative are in the floats' order.
    (
        reading.gauge.share().map(f64::to_bits),
        reading.gauge.used.map(|used| used.value),
    )
}

/// Leaves out what was sampled of a device's limit before the process had opened the device.
pub(super) fn timeline(process: &ProcessRecord) -> impl Iterator<Item = &Series> {
    let has_device = |cause| {
        process
            .timeline
            .iter()
            .any(|other| other.cause == cause && other.device.is_some())
    };
    process
        .timeline
        .iter()
        .filter(move |series| series.device.is_some() || !has_device(series.cause))
}

/// Samples can miss a peak that the ledger saw.
pub(super) fn peak(series: &Series, process: &ProcessRecord) -> Reading {
    let mut reading = series.peak;
    if let (Cause::Memlock, Some(used), Some(pinned)) =
        (series.cause, &mut reading.gauge.used, process.peaks.pinned)
    {
        *used = Figure::measured(used.value.max(pinned.0));
    }
    reading
}

/// A command that finished well has outrun its forecasts.
pub(super) fn forecast(series: &Series, header: &Header) -> Option<Forecast> {
    series
        .forecast
        .filter(|_| header.ending != Some(Ending::Exit(0)))
}

impl ProcessRow {
    pub(super) fn of(process: &ProcessRecord, header: &Header) -> Self {
        let (last, objects) = (&process.last.process, process.peaks.objects);
        let shares = timeline(process)
            .filter_map(|series| Some((series.cause, peak(series, process).gauge.share()?)));
        let (nearest_limit, nearest_share) = shares.min_by(|a, b| b.1.total_cmp(&a.1)).unzip();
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
            untraced_bytes: last
                .pinned
                .zip(last.traced)
                .map(|(pinned, traced)| pinned.value - traced.value),
            lower_bound: header.tracing == Tracing::Stopped,
            ending: header.ending,
            nearest_limit,
            nearest_share,
        }
    }
}

impl Peaks {
    pub fn add(&mut self, process: &ProcessRecord, header: &Header) {
        self.processes.push(ProcessRow::of(process, header));
        for series in timeline(process) {
            let (cause, reading, rank) = (
                series.cause,
                peak(series, process),
                process.last.process.rank,
            );
            let key = (cause, header.host.clone(), series.device.clone());
            let known = self
                .limits
                .entry(key)
                .or_insert_with_key(|(_, host, device)| LimitPeak {
                    cause,
                    host: host.clone(),
                    device: device.clone(),
                    rank,
                    reading,
                });
            if height(reading) > height(known.reading) {
                (known.rank, known.reading) = (rank, reading);
            }
        }
    }

    pub fn finish(mut self, summary: &mut Summary) {
        self.processes
            .sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
        summary.processes = self.processes;
        summary.limits = self.limits.into_values().collect();
    }
}
