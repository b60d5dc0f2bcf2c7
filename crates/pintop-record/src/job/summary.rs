//! Folds the records of a run into one answer.

use std::{collections::BTreeSet, path::PathBuf, time::UNIX_EPOCH};

use pintop_core::{
    evidence::{Ending, FirstFailure},
    finding::{RuledOut, Severity},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Death, Detail, JobFinding, LimitPeak, ProcessRow, Run, SharedSite, Skipped, State,
    account::accounts, holdings::Holdings, peaks::Peaks, readers, verdict::Verdict,
};
use crate::record::{Header, Overlap, Record, SizeClass, read_header};

/// A running parent saves at least every five minutes.
const SILENT_FOR_GOOD: f64 = 400.0;
/// A job's size comes from its environment, and so may be anything.
const MOST_RANKS: u32 = 1 << 24;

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

impl Summary {
    /// `is_running` says whether a record's parent is alive, where that can be told. `detail` is
    /// filled on the way.
    pub fn of(
        run: &Run,
        is_running: impl Fn(&Header) -> Option<bool> + Sync,
        mut detail: Option<&mut Detail>,
    ) -> Self {
        let mut summary = Self {
            job: run.first.identity.job.clone(),
            command: run.first.command.clone(),
            started: run.first.started,
            seconds: run.updated - run.first.started,
            ..Self::default()
        };
        let (mut verdict, mut peaks, mut holdings) =
            (Verdict::default(), Peaks::default(), Holdings::default());
        let (mut ranks, mut tracing, mut omitted) = (BTreeSet::new(), BTreeSet::new(), 0u64);
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let is_long_ago = now - run.updated > SILENT_FOR_GOOD;
        let ending = |header: &Header| {
            header.ending.or_else(|| {
                (!is_running(header).unwrap_or(!is_long_ago)).then_some(Ending::FromOutside)
            })
        };
        let read = |file: &PathBuf| {
            Record::load(file).map(|mut record| {
                record.header.ending = ending(&record.header);
                (accounts(&record), record)
            })
        };
        readers::in_order(&run.files, read, |file, loaded| {
            let (accounts, record) = match loaded {
                Ok(whole) => whole,
                Err(error) => {
                    verdict.add_unread(read_header(file).ok().and_then(|header| ending(&header)));
                    return summary.skipped.push(Skipped::new(file, error));
                }
            };
            if record.is_cut_off {
                summary.skipped.push(Skipped::new(
                    file,
                    &"it is cut off; its whole lines were used",
                ));
            }
            let header = &record.header;
            ranks.extend(header.identity.rank);
            tracing.insert(header.tracing);
            omitted = omitted.saturating_add(header.omitted_processes);
            for process in &record.processes {
                ranks.extend(process.last.process.rank);
                peaks.add(process, header);
                let sites = holdings.add(process);
                detail
                    .iter_mut()
                    .for_each(|detail| detail.add(process, header, accounts, &sites));
            }
            verdict.add(record, accounts);
        });
        if let Some(detail) = detail {
            detail.finish(&holdings.sites);
        }
        verdict.finish(&mut summary);
        peaks.finish(&mut summary);
        holdings.finish(&mut summary);

        let identity = &run.first.identity;
        let expected = identity
            .rank
            .and(identity.ranks)
            .unwrap_or(0)
            .min(MOST_RANKS);
        summary.missing_ranks = (0..expected).filter(|rank| !ranks.contains(rank)).collect();
        summary.caveats = tracing
            .iter()
            .filter_map(|tracing| tracing.caveat())
            .map(str::to_owned)
            .collect();
        summary
            .caveats
            .extend((omitted > 0).then(|| format!("{omitted} short-lived processes are left out")));
        summary
    }

    pub fn has_error(&self) -> bool {
        self.findings
            .iter()
            .any(|job| job.finding.severity == Severity::Error)
    }
}
