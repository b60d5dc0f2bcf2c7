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

/// Seconds that a wrapper or a launcher may take to end after one of its processes has died.
const SLOWEST_WRAPPER: f64 = 60.0;

impl Record {
    pub fn history(&self) -> RankHistory<'_> {
        let (header, culprit) = (&self.header, self.culprit());
        let of_process = |(place, process)| ProcessRecord::history(process, culprit == Some(place));
        let processes = self.processes.iter().enumerate().map(of_process).collect();
        let culprit = culprit.map(|place| &self.processes[place]);
        RankHistory {
            id: RankId {
                host: header.host.clone(),
                rank: (culprit.and_then(|it| it.last.process.rank)).or(header.identity.rank),
            },
            fate: match culprit.map_or(header.ending, |it| it.ending) {
                Some(ending) => Fate::Ended(ending),
                None if header.ended_unseen => Fate::EndedUnseen,
                None if header.has_stopped_early => Fate::Unknown,
                None => Fate::Running,
            },
            updated: (culprit.and_then(|it| it.ended)).unwrap_or(header.last_seen()),
            // Failed calls come before processes in a file.
            has_all_calls: header.tracing == Tracing::Whole
                && !header.has_stopped_early
                && (!self.is_cut_off || !self.processes.is_empty()),
            has_untraced_parts: header.has_untraced_parts,
            incidents: &self.incidents,
            processes,
        }
    }

    /// A shell or a launcher that exits with an error often only passes on the death of one of its
    /// processes. This is the place of the first whose status it has taken, or that crashed, unless
    /// the command went on to start another.
    fn culprit(&self) -> Option<usize> {
        let Ending::Exit(status @ 1..) = self.header.ending? else {
            return None;
        };
        let starts = self.processes.iter().map(|it| it.started);
        let last_start = starts.fold(self.header.last_seen() - SLOWEST_WRAPPER, f64::max);
        let died_at = |process: &ProcessRecord| {
            let ending = process
                .ending
                .filter(|it| !process.is_command && !it.was_told_to())?;
            let mut cgroup = process.last.process.memory_cgroup.iter();
            let is_oom_kill = ending == Ending::KILL && cgroup.any(|it| it.oom_kills > Some(0));
            let is_passed_on =
                [Ending::Exit(status), Ending::Signal(status - 128)].contains(&ending);
            let is_in_time = |time: &f64| (last_start..self.header.last_seen()).contains(time);
            (process.ended.filter(is_in_time))
                .filter(|_| is_passed_on || ending.is_crash() || is_oom_kill)
        };
        let deaths = self.processes.iter().enumerate();
        let deaths = deaths.filter_map(|(place, process)| Some((place, died_at(process)?)));
        Some(deaths.min_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }
}

impl ProcessRecord {
    fn history(&self, is_culprit: bool) -> ProcessHistory<'_> {
        let limit = |series: &Series| LimitHistory {
            cause: series.cause,
            peak: self.peak(series),
            forecast: series.forecast,
        };
        ProcessHistory {
            is_command: self.is_command,
            is_culprit,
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

    /// Samples can miss a peak of pinned memory that the traced calls show, and the moment at which a
    /// cgroup was full.
    pub(crate) fn peak(&self, series: &Series) -> Reading {
        let mut reading = series.peak;
        if series.cause == Cause::Memlock
            && let Some(used) = &mut reading.gauge.used
            && let Some(pinned) = self.peaks.pinned
        {
            *used = Figure::measured(used.value.max(pinned.0));
        }
        let mut cgroup = self.last.process.memory_cgroup.iter();
        if series.cause == Cause::HostOom
            && let Some(used) = &mut reading.gauge.used
            && let Some(full) = cgroup.find(|it| it.oom_kills > Some(0))
            && let Some(peak) = full.peak.filter(|_| full.memory.limit().is_some())
        {
            *used = Figure::measured(used.value.max(peak.0));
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
