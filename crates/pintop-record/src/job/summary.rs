//! Folds the records of a run into one answer.

use std::{collections::BTreeSet, time::UNIX_EPOCH};

use pintop_core::{
    evidence::SchedulerAccount,
    finding::Note,
    hang::Group,
    judge,
    judge::job::{JobDiagnosis, RankDiagnosis, Ranks},
    units::{Pid, counted},
};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    detail::Detail,
    endings::Endings,
    files::Skipped,
    holdings::{Holdings, SharedSite},
    looks::LastLooks,
    output::{Output, Said},
    peaks::{LimitPeak, Peaks, ProcessRow},
    runs::{Run, RunFile},
    software::Software,
};
use crate::{
    parallel,
    rank::{Overlap, Record, SizeClass, Tracing},
    read::Timelines,
};

/// Seconds. The record of a running job is saved at least every five minutes.
pub(super) const SILENT_FOR_GOOD: f64 = 400.0;
/// A job's size comes from its environment, and so may be anything.
const MOST_RANKS: u32 = 1 << 24;
/// One thread reads about this many ranks in a row, and sums what they hold.
const RANKS_IN_A_PART: usize = 32;
/// No more parts are in memory at once.
const PARTS_AT_ONCE: usize = 16;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Summary {
    pub job: Option<String>,
    pub command: String,
    /// Seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    /// If some rank's record does not reach its end: the time until which all records hold. What
    /// the ranks did afterwards is unknown, and peaks are lower bounds.
    pub holds_until: Option<f64>,
    #[serde(flatten)]
    pub diagnosis: JobDiagnosis,
    /// Where the ranks of a job that was stopped, or hung, were last seen. The suspects come first.
    pub groups: Vec<Group>,
    /// When that was, in seconds since 1970.
    pub last_look: Option<f64>,
    /// The same in words, unless a finding has them.
    #[serde(skip)]
    pub group_notes: Vec<Note>,
    pub software: Software,
    pub processes: Vec<ProcessRow>,
    /// For each limit and node.
    pub limits: Vec<LimitPeak>,
    pub sites: Vec<SharedSite>,
    pub sizes: Vec<SizeClass>,
    /// Summed over the processes.
    pub overlap: Option<Overlap>,
    pub missing_ranks: Vec<u32>,
    pub caveats: Vec<String>,
    pub skipped: Vec<Skipped>,
}

/// What is known beside the records.
#[derive(Clone, Copy, Default)]
pub struct Sources<'a> {
    /// Whether a process of pintop is alive on a host, where that can be told.
    pub is_running: Option<&'a IsRunning<'a>>,
    pub output: Option<&'a Said>,
    /// What the scheduler says of the job.
    pub account: Option<&'a SchedulerAccount>,
    /// Names the frames that a record has no names for.
    pub name_frames: Option<&'a (dyn Fn(&mut Record) + Sync)>,
}

type IsRunning<'a> = dyn Fn(&str, Pid) -> Option<bool> + Sync + 'a;

impl Summary {
    /// `detail` is filled on the way.
    pub fn of(run: &Run, sources: Sources, detail: Option<&mut Detail>) -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let no_account = SchedulerAccount::default();
        let reading = Reading {
            run,
            endings: Endings::new(run, sources.account.unwrap_or(&no_account)),
            sources,
            output: sources.output.map(|said| Output::new(said, run)),
            is_long_ago: now - run.updated > SILENT_FOR_GOOD,
            wants_detail: detail.is_some(),
        };
        let ranks_in_a_file = run.record_count().div_ceil(run.files.len().max(1));
        let files_in_a_part = RANKS_IN_A_PART.div_ceil(ranks_in_a_file.max(1));
        let parts: Vec<&[RunFile]> = run.files.chunks(files_in_a_part).collect();
        let (mut whole, mut ranks) = (Part::default(), Ranks::default());
        ranks.scheduler_state = reading.endings.state;
        for parts in parts.chunks(PARTS_AT_ONCE) {
            for part in parallel::map(parts, |files| reading.part(files)) {
                part.ranks.iter().for_each(|rank| ranks.add(rank));
                whole.merge(part);
            }
        }
        if let Some(detail) = detail {
            *detail = std::mem::take(&mut whole.detail).finish(whole.holdings.sites());
        }
        let (identity, mut diagnosis) = (&run.first.identity, judge(ranks));
        let seconds = whole.last_seen.max(run.updated) - run.first.started;
        let looks = std::mem::take(&mut whole.looks).finish();
        let last_look = looks
            .iter()
            .flat_map(|it| &it.nodes)
            .map(|it| it.taken)
            .reduce(f64::max);
        let hang = looks.and_then(|it| diagnosis.add_last_looks(it, seconds));
        let (last_look, hang) = (
            last_look.filter(|_| hang.is_some()),
            hang.unwrap_or_default(),
        );
        let expected = identity.rank.and(identity.ranks).unwrap_or(0);
        let mut missing_ranks: Vec<u32> = (0..expected.min(MOST_RANKS)).collect();
        missing_ranks.retain(|rank| !whole.rank_numbers.contains(rank));
        Self {
            job: identity.job.clone(),
            command: run.first.command.clone(),
            started: run.first.started,
            seconds,
            groups: hang.groups,
            last_look,
            group_notes: hang.notes,
            holds_until: whole.holds_until,
            caveats: whole.caveats(sources.output.is_some(), &diagnosis),
            diagnosis,
            software: whole.software,
            sizes: whole.holdings.sizes(),
            overlap: whole.holdings.overlap,
            sites: whole.holdings.largest_sites(),
            limits: whole.peaks.limits(),
            processes: whole.peaks.processes(),
            missing_ranks,
            skipped: whole.skipped,
        }
    }
}

struct Reading<'a> {
    run: &'a Run,
    endings: Endings<'a>,
    sources: Sources<'a>,
    output: Option<Output<'a>>,
    is_long_ago: bool,
    wants_detail: bool,
}

/// What some of a run's files hold.
#[derive(Default)]
struct Part {
    ranks: Vec<RankDiagnosis>,
    peaks: Peaks,
    software: Software,
    holdings: Holdings,
    detail: Detail,
    looks: LastLooks,
    rank_numbers: FxHashSet<u32>,
    tracing: BTreeSet<Tracing>,
    omitted_processes: u64,
    holds_until: Option<f64>,
    last_seen: f64,
    has_untraced_parts: bool,
    has_output: bool,
    skipped: Vec<Skipped>,
}

impl Reading<'_> {
    fn part(&self, files: &[RunFile]) -> Part {
        let timelines = match self.wants_detail {
            true => Timelines::Read,
            false => Timelines::Skip,
        };
        let mut part = Part::default();
        for file in files {
            let loaded = file.load(timelines);
            part.skipped.extend(loaded.skipped);
            for mut record in loaded.ranks {
                self.complete(&mut record, loaded.collector);
                self.sources
                    .name_frames
                    .iter()
                    .for_each(|name| name(&mut record));
                part.has_output |= self.output.as_ref().is_some_and(|it| it.join(&mut record));
                part.add(&record, self.wants_detail);
            }
        }
        part
    }

    /// Adds what the rank's own node could not know.
    fn complete(&self, record: &mut Record, collector: Pid) {
        let ask = |is_running: &IsRunning| is_running(&record.header.host, collector);
        let is_collector_alive = self.sources.is_running.and_then(ask);
        (self.endings).apply(record, is_collector_alive, !self.is_long_ago);
        let hosts = self.run.hosts.len() as u64;
        let calls = record.incidents.iter_mut().map(|it| &mut it.evidence);
        for evidence in calls.chain(record.processes.iter_mut().map(|it| &mut it.last)) {
            if hosts > 1 {
                evidence.job.nodes = evidence.job.nodes.max(Some(hosts));
            }
        }
    }
}

impl Part {
    fn add(&mut self, record: &Record, wants_detail: bool) {
        let (header, rank) = (&record.header, judge(record.history()));
        self.rank_numbers.extend(header.identity.rank);
        self.tracing.insert(header.tracing);
        self.has_untraced_parts |= header.has_untraced_parts;
        self.last_seen = self.last_seen.max(header.last_seen());
        self.hold_until((header.has_stopped_early || !header.is_over()).then_some(header.updated));
        self.omitted_processes = (self.omitted_processes).saturating_add(header.omitted_processes);
        for process in &record.processes {
            self.rank_numbers.extend(process.last.process.rank);
            self.peaks.add(process, header);
            self.software.add(&process.last);
            let sites = self.holdings.add(process);
            if wants_detail {
                self.detail.add(process, header, &rank.events, &sites);
            }
        }
        self.looks.add(record);
        self.ranks.push(rank);
    }

    fn hold_until(&mut self, time: Option<f64>) {
        self.holds_until = self.holds_until.into_iter().chain(time).reduce(f64::min);
    }

    /// All but the ranks, which go to the judge.
    fn merge(&mut self, other: Self) {
        self.looks.merge(other.looks);
        self.peaks.merge(other.peaks);
        self.software.merge(other.software);
        let sites = self.holdings.merge(other.holdings);
        self.detail.merge(other.detail, &sites);
        self.rank_numbers.extend(other.rank_numbers);
        self.tracing.extend(other.tracing);
        self.omitted_processes = (self.omitted_processes).saturating_add(other.omitted_processes);
        self.has_output |= other.has_output;
        self.has_untraced_parts |= other.has_untraced_parts;
        self.last_seen = self.last_seen.max(other.last_seen);
        self.hold_until(other.holds_until);
        self.skipped.extend(other.skipped);
    }

    fn caveats(&self, was_given_output: bool, diagnosis: &JobDiagnosis) -> Vec<String> {
        let of_tracing = self.tracing.iter().filter_map(|tracing| tracing.caveat());
        let mut caveats: Vec<String> = of_tracing.map(str::to_owned).collect();
        if self.has_untraced_parts && diagnosis.network.used_rdma.is_none() {
            let elsewhere = "the command started a launcher, or left processes behind, and those \
                             may not be on record; put `pintop run` after the launcher";
            caveats.push(elsewhere.into());
        }
        if self.omitted_processes > 0 {
            let omitted = counted(self.omitted_processes, "short-lived process");
            caveats.push(format!("the records leave out {omitted}"));
        }
        if was_given_output && !self.has_output {
            let unused = "the log was not used: its first error is from a process that this run \
                          has no record of";
            caveats.push(unused.into());
        }
        caveats
    }
}
