//! Folds the records of a run into one answer.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use pintop_core::{
    Cause,
    evidence::{Ending, FirstFailure, Frame, Object, Site},
    figure::Reading,
    finding::{Confidence, Finding, RuledOut, Severity, Usage},
    text::{host_list, ranges},
    units::{Bytes, Pid},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Account, Run, Skipped, account::accounts};
use crate::record::{Overlap, ProcessRecord, Record, SizeClass, Tracing};

/// A running parent saves at least every five minutes.
const SILENT_FOR_GOOD: f64 = 400.0;
const MOST_SITES: usize = 4096;
const SITES_SHOWN: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Finished,
    Failed,
    /// Some parent has recorded no exit: it still runs, or has been killed in the last minutes.
    Open,
    /// Killed with its parents, or told to end.
    EndedFromOutside,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct JobFinding {
    #[serde(flatten)]
    pub finding: Finding,
    /// How many processes it applies to, and which.
    pub processes: u64,
    pub ranks: String,
    pub hosts: String,
}

/// The first process that ended badly with no failed call, and how near each limit it was.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Death {
    pub who: String,
    pub ending: Ending,
    pub usage: Vec<Usage>,
}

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

/// A call site over all processes: the sums of their peaks.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SharedSite {
    #[serde(flatten)]
    pub site: Site,
    pub processes: u64,
    pub made: u64,
    pub only_grew: bool,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Summary {
    pub job: Option<String>,
    pub command: String,
    /// Seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    pub state: State,
    /// Best first.
    pub findings: Vec<JobFinding>,
    pub ruled_out: Vec<RuledOut>,
    pub first_failure: Option<FirstFailure>,
    pub silent_death: Option<Death>,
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

/// A cause's best account so far, and everybody it applies to.
struct Tally {
    finding: Finding,
    ruled_out: Vec<RuledOut>,
    time: f64,
    processes: BTreeSet<(String, Option<u32>, Option<Pid>)>,
}

#[derive(Default)]
struct Fold {
    summary: Summary,
    findings: BTreeMap<Cause, Tally>,
    first_failure: Option<(bool, f64)>,
    death: Option<(f64, Vec<RuledOut>)>,
    limits: BTreeMap<(Cause, String, Option<String>), LimitPeak>,
    sites: HashMap<(Object, Vec<Frame>), SharedSite>,
    sizes: BTreeMap<Bytes, u64>,
    ranks: BTreeSet<u32>,
    endings: BTreeSet<Option<Ending>>,
    tracing: BTreeSet<Tracing>,
    omitted: u64,
}

impl Summary {
    /// `visit` sees each record once, for callers that fold more. `is_running` says whether a record's
    /// parent is alive, where that can be told.
    pub fn of(
        run: &Run,
        is_running: impl Fn(&Record) -> Option<bool>,
        mut visit: impl FnMut(&Record),
    ) -> Self {
        let mut fold = Fold::default();
        let is_long_ago = crate::wall_clock() - run.updated > SILENT_FOR_GOOD;
        for (record, file) in run.records().zip(&run.files) {
            match record {
                Ok(mut record) => {
                    let has_gone =
                        record.header.ending.is_none() && !is_running(&record).unwrap_or(!is_long_ago);
                    record.header.ending = record.header.ending.or(has_gone.then_some(Ending::FromOutside));
                    if record.is_cut_off {
                        let file = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                        fold.summary.skipped.push(Skipped {
                            file,
                            reason: "it is cut off; its whole lines were used".into(),
                        });
                    }
                    fold.add(&record);
                    visit(&record);
                }
                Err(skipped) => fold.summary.skipped.push(skipped),
            }
        }
        fold.finish(run)
    }
}

fn weight(finding: &Finding, time: f64) -> impl Ord + use<> {
    (finding.severity, finding.confidence, Reverse((time * 1e6) as u64))
}

impl Fold {
    fn add(&mut self, record: &Record) {
        self.endings.insert(record.header.ending);
        self.tracing.insert(record.header.tracing);
        self.omitted += record.header.omitted_processes;
        self.ranks.extend(record.header.identity.rank);
        accounts(record).into_iter().for_each(|account| self.add_account(account, record));
        record.processes.iter().for_each(|process| self.add_process(process, record));
    }

    fn add_account(&mut self, account: Account, record: &Record) {
        let Account { evidence, diagnosis, time } = account;
        if let Some(failure) = &evidence.failure {
            if self.first_failure.is_none_or(|first| (failure.survived, time) < first) {
                (self.first_failure, self.summary.first_failure) =
                    (Some((failure.survived, time)), Some(failure.into()));
            }
        } else if let Some(ending) = evidence.ending.filter(|ending| !ending.was_told_to())
            && self.death.as_ref().is_none_or(|(first, _)| time < *first)
        {
            self.death = Some((time, diagnosis.ruled_out.clone()));
            self.summary.silent_death =
                Some(Death { who: evidence.who(), ending, usage: pintop_core::usage(&evidence) });
        }
        for (place, finding) in diagnosis.findings.into_iter().enumerate() {
            // The judge's order holds among the findings of one account.
            self.add_finding(
                finding,
                &diagnosis.ruled_out,
                time + place as f64 * 1e-5,
                &evidence.process,
                record,
            );
        }
    }

    fn add_finding(
        &mut self,
        finding: Finding,
        ruled_out: &[RuledOut],
        time: f64,
        process: &pintop_core::evidence::Process,
        record: &Record,
    ) {
        let new = |finding, processes| Tally { finding, ruled_out: ruled_out.to_vec(), time, processes };
        let tally =
            self.findings.entry(finding.cause).or_insert_with(|| new(finding.clone(), BTreeSet::new()));
        let severity = finding.severity;
        if weight(&finding, time) > weight(&tally.finding, tally.time) {
            let processes = if severity == tally.finding.severity {
                std::mem::take(&mut tally.processes)
            } else {
                BTreeSet::new()
            };
            *tally = new(finding, processes);
        }
        if severity == tally.finding.severity {
            tally.processes.insert((record.header.host.clone(), process.rank, process.pid));
        }
    }

    fn add_process(&mut self, process: &ProcessRecord, record: &Record) {
        let (host, last) = (&record.header.host, &process.last.process);
        self.ranks.extend(last.rank);
        let mut nearest: Option<(Cause, f64)> = None;
        for series in &process.timeline {
            let mut reading = series.peak;
            // Samples can miss a peak that the ledger saw.
            if let Some((used, peak)) = reading
                .gauge
                .used
                .as_mut()
                .zip(process.peaks.pinned)
                .filter(|_| series.cause == Cause::Memlock)
            {
                *used = pintop_core::figure::Figure::measured(used.value.max(peak.0));
            }
            let share = reading.gauge.share();
            nearest =
                nearest.filter(|(_, most)| Some(*most) >= share).or(share.map(|share| (series.cause, share)));
            let peak = LimitPeak {
                cause: series.cause,
                host: host.clone(),
                device: series.device.clone(),
                rank: last.rank,
                reading,
            };
            let height = |peak: &LimitPeak| {
                (peak.reading.gauge.share(), peak.reading.gauge.used.map(|used| used.value))
            };
            let known = self
                .limits
                .entry((series.cause, host.clone(), series.device.clone()))
                .or_insert_with(|| peak.clone());
            if height(&peak) > height(known) {
                *known = peak;
            }
            if let Some(forecast) = series.forecast.filter(|_| record.header.ending != Some(Ending::Exit(0)))
            {
                let finding = forecast.finding(series.cause, &process.last);
                self.add_finding(finding, &[], record.header.updated + forecast.seconds_left, last, record);
            }
        }
        let objects = process.peaks.objects;
        self.summary.processes.push(ProcessRow {
            host: host.clone(),
            pid: last.pid,
            rank: last.rank,
            command: last.command.clone(),
            peak_pinned_bytes: process.peaks.pinned,
            peak_mr_count: objects.mr,
            peak_qp_count: objects.qp,
            peak_cq_count: objects.cq,
            peak_srq_count: objects.srq,
            untraced_bytes: last.pinned.zip(last.traced).map(|(pinned, traced)| pinned.value - traced.value),
            lower_bound: record.header.tracing == Tracing::Stopped,
            ending: record.header.ending,
            nearest_limit: nearest.map(|(cause, _)| cause),
            nearest_share: nearest.map(|(_, share)| share),
        });
        for history in &process.sites {
            let peak = &history.peak;
            let key =
                (peak.object, if self.sites.len() < MOST_SITES { peak.stack.clone() } else { Vec::new() });
            let shared = self.sites.entry(key).or_insert_with_key(|(_, stack)| {
                let site = Site { stack: stack.clone(), count: 0, bytes: Bytes(0), ..peak.clone() };
                SharedSite { site, processes: 0, made: 0, only_grew: false }
            });
            shared.site.count = shared.site.count.saturating_add(peak.count);
            shared.site.bytes += peak.bytes;
            shared.site.size = shared.site.size.filter(|size| Some(*size) == peak.size);
            shared.processes += 1;
            shared.made = shared.made.saturating_add(history.made);
            shared.only_grew |= history.only_grew;
        }
        for class in &process.sizes {
            let count = self.sizes.entry(class.up_to).or_default();
            *count = count.saturating_add(class.peak_count);
        }
        if let Some(Overlap { charged, unique }) = process.overlap {
            let sum = self.summary.overlap.get_or_insert(Overlap { charged: Bytes(0), unique: Bytes(0) });
            (sum.charged, sum.unique) = (sum.charged + charged, sum.unique + unique);
        }
    }

    fn finish(self, run: &Run) -> Summary {
        let mut tallies: Vec<Tally> = self.findings.into_values().collect();
        tallies.sort_by_key(|tally| Reverse(weight(&tally.finding, tally.time)));
        // Other ranks' guesses add nothing to a cause that is known.
        if tallies.first().is_some_and(|best| {
            best.finding.severity == Severity::Error && best.finding.confidence == Confidence::Confirmed
        }) {
            tallies.retain(|tally| tally.finding.confidence > Confidence::Possible);
        }
        let has_error = tallies.first().is_some_and(|best| best.finding.severity == Severity::Error);
        let has_fatal_call = self.first_failure.is_some_and(|(survived, _)| !survived);
        let silent_death = self.summary.silent_death.filter(|_| !has_error && !has_fatal_call);
        let ruled_out = match (&silent_death, self.death, tallies.first()) {
            (Some(_), Some((_, ruled_out)), _) => ruled_out,
            (.., best) => best.map(|best| best.ruled_out.clone()).unwrap_or_default(),
        };
        let state = match () {
            _ if has_error || has_fatal_call || silent_death.is_some() => State::Failed,
            _ if self.endings.contains(&None) => State::Open,
            _ if self.endings.iter().flatten().any(|ending| ending.is_bad()) => State::EndedFromOutside,
            _ => State::Finished,
        };
        let findings = tallies.into_iter().map(|Tally { finding, processes, .. }| JobFinding {
            finding,
            processes: processes.len() as u64,
            ranks: ranges(processes.iter().filter_map(|(_, rank, _)| rank.map(u64::from)), 0, 12),
            hosts: host_list(processes.iter().map(|(host, ..)| host.as_str()), 12),
        });
        let mut sites: Vec<SharedSite> = self.sites.into_values().collect();
        sites.sort_by(|a, b| {
            (b.site.bytes, b.site.count, &a.site.stack).cmp(&(a.site.bytes, a.site.count, &b.site.stack))
        });
        let mut shown = BTreeMap::<Object, usize>::new();
        sites.retain(|shared| {
            *shown.entry(shared.site.object).and_modify(|count| *count += 1).or_default() < SITES_SHOWN
        });
        let mut processes = self.summary.processes;
        processes.sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
        let omitted =
            (self.omitted > 0).then(|| format!("{} short-lived processes are left out", self.omitted));
        let expected =
            run.first.identity.ranks.filter(|_| run.first.identity.rank.is_some()).unwrap_or(0).min(1 << 24);
        Summary {
            job: run.first.identity.job.clone(),
            command: run.first.command.clone(),
            started: run.first.started,
            seconds: run.updated - run.first.started,
            state,
            findings: findings.collect(),
            ruled_out,
            silent_death,
            processes,
            limits: self.limits.into_values().collect(),
            sites,
            sizes: self
                .sizes
                .into_iter()
                .map(|(up_to, peak_count)| SizeClass { up_to, peak_count })
                .collect(),
            missing_ranks: (0..expected).filter(|rank| !self.ranks.contains(rank)).collect(),
            caveats: self
                .tracing
                .iter()
                .filter_map(|tracing| tracing.caveat())
                .map(str::to_owned)
                .chain(omitted)
                .collect(),
            ..self.summary
        }
    }
}
