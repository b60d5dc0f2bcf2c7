//! A rank's record as evidence for the judge.

use pintop_core::{
    Cause,
    evidence::Ending,
    figure::{Figure, Reading},
    forecast::Forecast,
    judge::job::{Fate, LimitHistory, ProcessHistory, RankHistory, RankId},
};

use crate::rank::{Header, ProcessRecord, Record, Series, Tracing};

/// The limit that a process came nearest to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NearestLimit {
    pub cause: Cause,
    pub share: f64,
}

impl Record {
    pub fn history(&self) -> RankHistory<'_> {
        let header = &self.header;
        RankHistory {
            id: RankId {
                host: header.host.clone(),
                rank: header.identity.rank,
            },
            fate: match header.ending {
                Some(ending) => Fate::Ended(ending),
                None if header.ended_unseen => Fate::EndedUnseen,
                None => Fate::Running,
            },
            updated: header.updated,
            // Failed calls come before processes in a file.
            has_all_calls: header.tracing == Tracing::Whole
                && (!self.is_cut_off || !self.processes.is_empty()),
            incidents: &self.incidents,
            processes: self.processes.iter().map(ProcessRecord::history).collect(),
        }
    }
}

impl ProcessRecord {
    fn history(&self) -> ProcessHistory<'_> {
        let limit = |series: &Series| LimitHistory {
            cause: series.cause,
            peak: self.peak(series),
            forecast: series.forecast,
        };
        ProcessHistory {
            is_command: self.is_command,
            ended: self.ended,
            last: &self.last,
            limits: self.series().map(limit).collect(),
        }
    }

    /// Leaves out what was sampled of a device's limit before the process had opened the device.
    pub(crate) fn series(&self) -> impl Iterator<Item = &Series> {
        let all = || self.timeline.iter();
        let has_device = move |cause| all().any(|it| it.cause == cause && it.device.is_some());
        all().filter(move |series| series.device.is_some() || !has_device(series.cause))
    }

    /// Samples can miss a peak of pinned memory that the traced calls show.
    pub(crate) fn peak(&self, series: &Series) -> Reading {
        let mut reading = series.peak;
        if series.cause == Cause::Memlock
            && let Some(used) = &mut reading.gauge.used
            && let Some(pinned) = self.peaks.pinned
        {
            *used = Figure::measured(used.value.max(pinned.0));
        }
        reading
    }

    pub(crate) fn nearest_limit(&self) -> Option<NearestLimit> {
        let nearness = |series: &Series| {
            Some(NearestLimit {
                cause: series.cause,
                share: self.peak(series).gauge.share()?,
            })
        };
        let all = self.series().filter_map(nearness);
        all.min_by(|a, b| b.share.total_cmp(&a.share))
    }
}

impl Series {
    /// A command that has finished has outrun its forecasts.
    pub(crate) fn open_forecast(&self, header: &Header) -> Option<Forecast> {
        let has_finished = header.ending == Some(Ending::Exit(0)) || header.ended_unseen;
        self.forecast.filter(|_| !has_finished)
    }
}
