//! Traced runs, reduced to their shape and their busiest rank.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pintop_core::{
    evidence::Evidence,
    finding::Confidence,
    model::{Amounts, Job, Pattern},
    plan::Run,
    stacks::{self, Choice, Chosen, Stack},
    units::counted,
};
use pintop_record::{
    Peaks,
    job::{self, Directory, Skipped},
};

use crate::output;

/// Every run under these paths that used an adapter and met no limit. Runs of one shape count as
/// one.
pub fn load(
    paths: &[PathBuf],
    choice: Option<&Choice>,
    notes: &mut Vec<String>,
) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        let directory = Directory::read(path).with_context(|| format!("cannot read {name}"))?;
        if let ([], [skipped, ..]) = (&directory.runs[..], &directory.skipped[..]) {
            bail!(
                "{name} has no record of `pintop run`; {}: {}",
                skipped.file,
                skipped.reason
            );
        }
        directory.skipped.iter().for_each(warn);
        let found: Vec<Run> = directory
            .runs
            .iter()
            .filter_map(|traced| reduce(&name, traced, notes))
            .collect();
        ensure!(
            !found.is_empty(),
            "{name} has no run that used an RDMA device and stayed within its limits"
        );
        for run in found {
            let run = with_stack(run, choice, notes)?;
            match runs.iter_mut().find(|known| known.job == run.job) {
                Some(known) => known.peak = known.peak.zip(run.peak, u64::max),
                None => runs.push(run),
            }
        }
    }
    notes.sort();
    notes.dedup();
    Ok(runs)
}

fn warn(skipped: &Skipped) {
    output::warn(&format!("skipped {}: {}", skipped.file, skipped.reason));
}

fn amounts(peaks: Peaks) -> Amounts {
    Amounts {
        qp_count: peaks.objects.qp.unwrap_or(0),
        cq_count: peaks.objects.cq.unwrap_or(0),
        srq_count: peaks.objects.srq.unwrap_or(0),
        mr_count: peaks.objects.mr.unwrap_or(0),
        pinned_bytes: Some(peaks.pinned.unwrap_or_default()),
        ..Amounts::default()
    }
}

fn reduce(name: &str, traced: &job::Run, notes: &mut Vec<String>) -> Option<Run> {
    let (mut peak, mut site) = (amounts(Peaks::default()), None::<Evidence>);
    let (mut on_host, mut local_ranks) = (BTreeMap::<String, u64>::new(), 0);
    let mut partial = traced.went_wrong;
    for record in traced
        .records()
        .filter_map(|record| record.inspect_err(warn).ok())
    {
        if let Some(finding) = (pintop_core::judge(record.history()).best())
            .and_then(|event| event.error())
            .filter(|finding| finding.confidence > Confidence::Possible)
        {
            output::warn(&format!(
                "skipped a run in {name}: it died of {}, which cut its peaks short",
                finding.cause
            ));
            return None;
        }
        partial |= record.is_cut_off || record.header.tracing.caveat().is_some();
        local_ranks = local_ranks.max(record.header.identity.local_ranks.unwrap_or(0));
        for process in record
            .processes
            .into_iter()
            .filter(|process| process.last.device.is_some())
        {
            *on_host.entry(record.header.host.clone()).or_default() += 1;
            if site.is_none() || process.peaks.pinned > peak.pinned_bytes {
                site = Some(process.last);
            }
            peak = peak.zip(amounts(process.peaks), u64::max);
        }
    }
    let site = site.filter(|_| peak != amounts(Peaks::default()))?;
    let ppn = if local_ranks > 0 {
        local_ranks.into()
    } else {
        *on_host.values().max()?
    };
    let ranks = traced
        .first
        .identity
        .ranks
        .map_or(on_host.values().sum(), u64::from);
    if partial {
        let size = counted(ranks, "rank");
        notes.push(format!(
            "the run of {size} in {name} did not finish or was not traced whole, so it may have needed more"
        ));
    }
    let job = Job {
        stack: site.process.stacks.first().copied(),
        nodes: ranks.div_ceil(ppn),
        ppn,
        pattern: Pattern::AllToAll,
        settings: site.process.settings.clone(),
        adapters: site.active_adapters().unwrap_or(1).max(1),
        ports: 1,
        communicators: 1,
        buffers: None,
    };
    Some(Run {
        name: name.to_owned(),
        job,
        peak,
        site,
    })
}

/// The user's choice fills in what a record does not say. A stack that has no formulas for the run is
/// set aside.
fn with_stack(mut run: Run, choice: Option<&Choice>, notes: &mut Vec<String>) -> Result<Run> {
    if let Some(choice) = choice {
        let is_recorded =
            |chosen: &Chosen| run.job.stack.is_some_and(|it| it.id == chosen.stack.id);
        let recorded = choice.candidates().find(is_recorded);
        let Chosen { stack, product } =
            recorded.map_or_else(|| choice.on(run.site.driver()), Ok)?;
        let recorded = run.job.stack.unwrap_or(stack);
        ensure!(
            recorded.id == stack.id,
            "{} used {recorded}, not {stack}; leave --stack out",
            run.name
        );
        run.job.stack = Some(Stack {
            version: stack.version.or(recorded.version),
            ..stack
        });
        run.job = product
            .into_iter()
            .fold(run.job, |job, product| product.apply(job));
    }
    if let Err(error) = stacks::needs(&run.job, &run.site) {
        notes.push(format!("the runs are projected without formulas: {error}"));
        run.job.stack = None;
    }
    Ok(run)
}
