//! Joins the scheduler's account with a run's records. What a record has seen stands; the scheduler
//! fills in the endings that it lacks, and says which of them were its own doing.

use std::collections::BTreeMap;

use pintop_core::evidence::{Ending, SchedulerAccount, SchedulerState, TaskEnd};

use super::runs::{RecordedEnd, Run};
use crate::rank::Record;

/// Seconds. Orders endings whose times are unknown before or after those on record.
const MOMENT: f64 = 0.1;
/// Ranks that all get SIGKILL within this many seconds got it from outside.
const AT_ONCE: f64 = 2.0;
/// Seconds by which a node's clock may differ from the scheduler's.
const CLOCK_SKEW: f64 = 5.0;

pub struct Endings<'a> {
    account: &'a SchedulerAccount,
    /// The scheduler's state of the job, if it bears on this run.
    pub state: Option<SchedulerState>,
    /// For the ranks whose records have no ending.
    missing: BTreeMap<u32, Filled>,
    /// The ranks that an OOM kill may have ended, where no record shows which it did.
    out_of_memory: Vec<u32>,
    are_all_killed: bool,
    has_completed: bool,
    is_step_over: bool,
    first_bad_end: f64,
    last_seen: f64,
}

#[derive(Clone, Copy)]
struct Filled {
    ending: Ending,
    time: f64,
}

impl<'a> Endings<'a> {
    pub fn new(run: &Run, account: &'a SchedulerAccount) -> Self {
        let step = run.first.identity.slurm_step();
        let is_of_step = |it: &&TaskEnd| step.is_some() && (it.step.is_none() || it.step == step);
        let mut tasks: Vec<&TaskEnd> = account.tasks.iter().filter(is_of_step).collect();
        // The plugin's reports, which have times, are surer than the lines in the output.
        tasks.sort_by_key(|task| task.time.is_none());
        let ends = run.ends.iter();
        let recorded: BTreeMap<u32, &RecordedEnd> =
            ends.filter_map(|it| Some((it.rank?, it))).collect();
        let bad_ends = run
            .ends
            .iter()
            .filter(|it| it.ending.is_some_and(Ending::is_bad));
        let first_bad_end = bad_ends.map(|it| it.last_seen).fold(run.updated, f64::min);

        let first_line = tasks.iter().find(|it| it.time.is_none());
        let mut missing = BTreeMap::new();
        for task in &tasks {
            if recorded
                .get(&task.task)
                .is_some_and(|it| it.ending.is_none())
            {
                // srun prints the lines in the order in which it hears of the tasks.
                let is_first = first_line.is_some_and(|first| {
                    first.task == task.task
                        && (task.is_out_of_memory || task.ending != Ending::KILL)
                });
                let guess = if is_first {
                    first_bad_end - MOMENT
                } else {
                    run.updated
                };
                let (ending, time) = (task.ending, task.time.unwrap_or(guess));
                missing.entry(task.task).or_insert(Filled { ending, time });
            }
        }

        let ending_of = |end: &RecordedEnd| match end.ending {
            Some(ending) => Some((ending, end.last_seen)),
            None => missing.get(&end.rank?).map(|it| (it.ending, it.time)),
        };
        let known: Vec<(Ending, f64)> = run.ends.iter().filter_map(ending_of).collect();
        let are_all_killed = known.len() > 1
            && (known.iter()).all(|it| it.0 == Ending::KILL && (it.1 - known[0].1).abs() < AT_ONCE);

        let mut out_of_memory: Vec<u32> = (tasks.iter().filter(|it| it.is_out_of_memory))
            .map(|it| it.task)
            .collect();
        let was_seen_killed =
            |rank: &u32| recorded.get(rank).and_then(|it| it.ending) == Some(Ending::KILL);
        let has_victim = out_of_memory.iter().any(was_seen_killed);
        out_of_memory.retain(|rank| !has_victim && missing.contains_key(rank));

        let has_unknown = known.len() < run.ends.len();
        let ran_until_the_end =
            (account.ended).map_or(run.went_wrong, |ended| run.updated >= ended - CLOCK_SKEW);
        let state = account.state.filter(|state| match state {
            SchedulerState::Running => false,
            stop if stop.is_stop() => ran_until_the_end || has_unknown || !missing.is_empty(),
            _ => has_unknown || are_all_killed && account.aborted_by.is_none(),
        });
        let is_listed = |steps: &[u32]| step.is_some_and(|step| steps.contains(&step));
        let has_left = |running: &Vec<u32>| step.is_some() && !is_listed(running);
        Self {
            account,
            state,
            has_completed: is_listed(&account.completed_steps),
            is_step_over: account
                .state
                .is_some_and(|it| it != SchedulerState::Running)
                || account.running_steps.as_ref().is_some_and(has_left),
            missing,
            out_of_memory,
            are_all_killed,
            first_bad_end,
            last_seen: run.updated,
        }
    }

    pub fn apply(&self, record: &mut Record) {
        let rank = record.header.identity.rank;
        let header = &mut record.header;
        let completed = self.has_completed.then_some(Filled {
            ending: Ending::Exit(0),
            time: self.last_seen,
        });
        let filled = rank
            .and_then(|rank| self.missing.get(&rank).copied())
            .or(completed);
        let has_aborted = rank.is_some() && rank == self.account.aborted_by;
        if !header.is_over() {
            header.has_stopped_early |= self.is_step_over || filled.is_some() || has_aborted;
        }
        if let Some(Filled { ending, time }) = filled.filter(|_| header.ending.is_none()) {
            (header.ending, header.ended) = (Some(ending), Some(time));
        }
        // An OOM kill or a crash is the rank's own, whatever else happened.
        let cgroups = record.processes.iter_mut();
        let mut cgroups = cgroups.filter_map(|it| it.last.process.memory_cgroup.as_mut());
        if rank.is_some_and(|rank| self.out_of_memory.contains(&rank)) {
            // Slurm reads the same counter as the collector does.
            return cgroups.for_each(|cgroup| cgroup.oom_kills = Some(1));
        }
        let is_crash =
            |it: Ending| matches!(it, Ending::Signal(_)) && it != Ending::KILL && !it.was_told_to();
        if cgroups.any(|it| it.oom_kills > Some(0)) || header.ending.is_some_and(is_crash) {
            return;
        }
        let was_stopped = self.state.is_some_and(SchedulerState::is_stop);
        let is_after_stop = was_stopped
            && self
                .account
                .ended
                .is_some_and(|it| header.last_seen() >= it);
        match header.ending {
            Some(Ending::Exit(0)) => {}
            Some(Ending::Exit(_)) if is_after_stop => header.ending = Some(Ending::FromOutside),
            own if has_aborted && !is_after_stop => {
                if !matches!(own, Some(Ending::Exit(_))) {
                    header.ended = Some(header.last_seen().max(self.first_bad_end));
                }
                header.ending = Some(Ending::MpiAbort);
            }
            Some(Ending::KILL)
                if was_stopped || self.are_all_killed || self.account.aborted_by.is_some() =>
            {
                header.ending = Some(Ending::FromOutside);
            }
            _ => {}
        }
    }
}
