//! A traced job as `report` and `jobs` read it: its records, joined with what Slurm says of it.

pub mod crash;
pub mod find;
mod slurm;

use std::{cmp::Reverse, collections::HashSet, path::PathBuf};

use pintop_core::{judge::job::State, units::Pid};
use pintop_node::{Root, process};
use pintop_record::job::{Detail, Directory, Run, Sources, Summary};
pub use slurm::{Slurm, account_of};

/// Each run that is looked at is read whole.
const MOST_CANDIDATES: usize = 32;

pub struct TracedJob {
    /// At least one run.
    pub records: Directory,
    /// What to call it in a message.
    pub name: String,
    /// Where its output may lie, beside the working directory.
    pub neighbourhood: Option<PathBuf>,
    /// Its output, as the user names it.
    pub logs: Vec<PathBuf>,
}

impl TracedJob {
    /// Of the run at that place. `sources` are those that the user has given.
    pub fn summary(
        &self,
        place: usize,
        slurm: &Slurm,
        sources: Sources,
        detail: Option<&mut Detail>,
    ) -> Summary {
        let here = Root::live().host();
        let is_running = |host: &str, pid| (here.as_deref()? == host).then(|| is_pintop(pid))?;
        let outputs = slurm::Outputs {
            given: &self.logs,
            directory: self.neighbourhood.as_deref(),
        };
        let account = slurm.account(&self.records, place, outputs);
        let sources = Sources {
            is_running: Some(&is_running),
            account: account.as_ref(),
            ..sources
        };
        Summary::of(&self.records.runs[place], sources, detail)
    }

    /// The place of the run that stands for the whole job: its first step that failed, or else the
    /// one that went worst, or else the last. Later steps often fail only for want of its output.
    pub fn decisive_run(&self, slurm: &Slurm) -> usize {
        let mut worst = (State::Finished, Reverse(self.records.runs.len() - 1));
        for place in candidates(&self.records).into_iter().take(MOST_CANDIDATES) {
            match self
                .summary(place, slurm, Sources::default(), None)
                .diagnosis
                .state
            {
                State::Failed => return place,
                State::Finished => {}
                state => worst = worst.max((state, Reverse(place))),
            }
        }
        worst.1.0
    }
}

/// The runs of the latest job's latest attempt that may have failed. Outside a scheduler nothing
/// says where a job begins. So the latest come first there, and a failure no longer counts once the
/// same program has been run again.
fn candidates(Directory { runs, accounts, .. }: &Directory) -> Vec<usize> {
    let tasks = accounts.iter().flat_map(|account| &account.tasks);
    let failed_steps: HashSet<u32> = tasks
        .filter_map(|it| it.step.filter(|_| it.ending.is_bad()))
        .collect();
    let has_failed_task = |run: &Run| {
        run.first
            .identity
            .slurm_step()
            .is_some_and(|it| failed_steps.contains(&it))
    };
    let attempt_of = |run: &Run| (run.first.identity.job.clone(), run.first.identity.attempt);
    let latest = runs.last().map(attempt_of).unwrap_or_default();
    let mut places: Vec<usize> = (0..runs.len()).collect();
    places.retain(|place| attempt_of(&runs[*place]) == latest && !runs[*place].was_restarted);
    if latest.0.is_none() {
        let mut programs = HashSet::new();
        places.reverse();
        places.retain(|place| programs.insert(&runs[*place].first.command));
    }
    places.retain(|place| runs[*place].may_have_failed || has_failed_task(&runs[*place]));
    places
}

/// Whether that process of this node is alive and one of ours.
fn is_pintop(pid: Pid) -> Option<bool> {
    let root = Root::live();
    match root.process(pid).arguments() {
        Ok(words) => Some(
            words
                .get(1)
                .is_some_and(|word| word == "run" || word == "collect"),
        ),
        // Under hidepid, another user's process is there and cannot be read.
        Err(_) => (!process::exists(&root, pid)).then_some(false),
    }
}
