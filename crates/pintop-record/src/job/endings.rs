//! Joins the scheduler's account with a run's records. What a record has seen stands; the scheduler
//! fills in the endings that it lacks, and says which of them were its own doing.

use std::collections::BTreeMap;

use pintop_core::{
    call_path::CallPath,
    evidence::{Ending, Object, SchedulerAccount, SchedulerState, TaskEnd},
    units::Pid,
};

use super::runs::{RecordedEnd, Run};
use crate::rank::{ProcessRecord, Record};

/// Seconds. Puts an ending whose time is unknown before those on record.
const MOMENT: f64 = 0.1;
/// Ranks that all get SIGKILL within this many seconds got it from outside.
const AT_ONCE: f64 = 2.0;
/// Seconds by which a node's clock may differ from the scheduler's.
const CLOCK_SKEW: f64 = 5.0;
/// Seconds that a launcher may take to end a job that one rank has left.
const SLOWEST_LAUNCHER: f64 = 10.0;

pub struct Endings<'a> {
    account: &'a SchedulerAccount,
    /// The scheduler's state of the job, if it bears on this run.
    pub state: Option<SchedulerState>,
    /// By rank.
    tasks: BTreeMap<u32, Reported>,
    /// What every task did, if the step completed.
    completed: Option<Reported>,
    /// A record shows which rank an OOM kill has ended.
    has_known_victim: bool,
    are_all_killed: bool,
    /// `None` if the scheduler does not say.
    is_step_running: Option<bool>,
    first_bad_end: f64,
    /// When the first rank was stopped, if some were and none failed by itself.
    first_stop: Option<f64>,
}

/// How a task ended, by the scheduler.
#[derive(Clone, Copy)]
struct Reported {
    ending: Ending,
    time: f64,
    /// False for a line of the output, which may be about another step, and has no time.
    is_sure: bool,
    is_out_of_memory: bool,
}

impl<'a> Endings<'a> {
    pub fn new(run: &Run, account: &'a SchedulerAccount) -> Self {
        let bad_ends = (run.ends.iter()).filter(|it| it.ending.is_some_and(Ending::is_bad));
        let first_bad_end = bad_ends.map(|it| it.last_seen).fold(run.updated, f64::min);
        let tasks = reported_tasks(run, account, first_bad_end);
        let task_of = |end: &RecordedEnd| tasks.get(&end.rank?);
        let best_of = |end: &RecordedEnd| match end.ending {
            Some(ending) => Some((ending, end.last_seen)),
            None => task_of(end).map(|it| (it.ending, it.time)),
        };
        let known: Vec<(Ending, f64)> = run.ends.iter().filter_map(best_of).collect();
        let is_killed_with_the_first = |(ending, time): &(Ending, f64)| {
            *ending == Ending::KILL && (time - known[0].1).abs() < AT_ONCE
        };
        let are_all_killed = known.len() > 1 && known.iter().all(is_killed_with_the_first);
        let is_victim = |end: &RecordedEnd| {
            end.ending == Some(Ending::KILL) && task_of(end).is_some_and(|it| it.is_out_of_memory)
        };

        let has_unknown = known.len() < run.ends.len();
        let was_cut_short = run.ends.iter().any(|end| end.ending.is_none());
        let ran_until_the_end =
            (account.ended).map_or(run.went_wrong, |ended| run.updated >= ended - CLOCK_SKEW);
        let state = account.state.filter(|state| match state {
            SchedulerState::Running => false,
            SchedulerState::Completed => has_unknown,
            stop if stop.is_stop() && (ran_until_the_end || was_cut_short) => true,
            // The records do not show why the job failed.
            state if state.is_failure() && !run.went_wrong => true,
            _ => has_unknown || are_all_killed && account.aborted_by.is_none(),
        });

        let is_stop = |ending: Ending| ending.was_told_to() || ending == Ending::KILL;
        let bad = || known.iter().filter(|(ending, _)| ending.is_bad());
        let first_stop = (bad().map(|(_, time)| *time).reduce(f64::min)).filter(|_| {
            bad().all(|(ending, _)| is_stop(*ending)) && !state.is_some_and(SchedulerState::is_stop)
        });

        let step = run.first.identity.slurm_step();
        let has_completed = step.is_some_and(|step| account.completed_steps.contains(&step));
        Self {
            account,
            state,
            completed: has_completed.then_some(Reported {
                ending: Ending::Exit(0),
                time: run.updated,
                is_sure: true,
                is_out_of_memory: false,
            }),
            has_known_victim: run.ends.iter().any(is_victim),
            are_all_killed,
            is_step_running: match account.state {
                Some(state) if state != SchedulerState::Running => Some(false),
                _ => step
                    .zip(account.running_steps.as_ref())
                    .map(|(it, all)| all.contains(&it)),
            },
            first_bad_end,
            first_stop,
            tasks,
        }
    }

    /// `is_collector_alive` is known on the rank's own node, and guessed from the record's age by
    /// `may_be_running`.
    pub fn apply(
        &self,
        record: &mut Record,
        is_collector_alive: Option<bool>,
        may_be_running: bool,
    ) {
        let (header, rank) = (&record.header, record.header.identity.rank);
        let is_running =
            !header.is_over() && is_collector_alive.or(self.is_step_running) == Some(true);
        let reported = rank.and_then(|rank| self.tasks.get(&rank).copied());
        let reported = (self.completed.or(reported)).filter(|it| it.is_sure || !is_running);
        let has_aborted = !is_running && rank.is_some() && rank == self.account.aborted_by;
        let has_gone = is_collector_alive == Some(false) || self.is_step_running == Some(false);

        let header = &mut record.header;
        header.has_stopped_early = !header.is_over()
            && (has_gone || reported.is_some() || has_aborted || !is_running && !may_be_running);
        // A site traces only the processes that use RDMA. One of them may end well in a task that
        // then fails, or badly in one that does not mind.
        let is_of_a_site = header.parent == Pid(0);
        let replaces = |it: &Reported| match header.ending {
            None => true,
            Some(own) => is_of_a_site && it.is_sure && own.is_bad() != it.ending.is_bad(),
        };
        let reported = reported.filter(replaces);
        if let Some(Reported { ending, time, .. }) = reported {
            (header.ending, header.ended) = (Some(ending), Some(time));
        }

        let processes = record.processes.iter_mut();
        let mut cgroups = processes.filter_map(|it| it.last.process.memory_cgroup.as_mut());
        if reported.is_some_and(|it| it.is_out_of_memory) && !self.has_known_victim {
            // Slurm reads the same counter as the collector does.
            cgroups.for_each(|cgroup| cgroup.oom_kills = Some(1));
        } else if !cgroups.any(|cgroup| cgroup.oom_kills > Some(0)) {
            self.name_what_ended_it(record, has_aborted);
        }
    }

    /// Tells `MPI_Abort`, and what the scheduler did, from the kill or the exit that followed.
    fn name_what_ended_it(&self, record: &mut Record, has_aborted: bool) {
        let header = &mut record.header;
        let was_stopped = self.state.is_some_and(SchedulerState::is_stop);
        let is_after_stop = was_stopped
            && self
                .account
                .ended
                .is_some_and(|it| header.last_seen() >= it);
        let was_step_killed =
            was_stopped || self.are_all_killed || self.account.aborted_by.is_some();
        let was_followed_by_a_stop = self
            .first_stop
            .is_some_and(|stop| (-MOMENT..SLOWEST_LAUNCHER).contains(&(stop - header.last_seen())));
        header.ending = match header.ending {
            Some(Ending::Exit(0))
                if was_followed_by_a_stop && record.processes.iter().any(has_mpi_running) =>
            {
                Some(Ending::WithoutFinalize)
            }
            Some(own) if !own.is_bad() || own.is_crash() => return,
            Some(Ending::Exit(_)) if is_after_stop => Some(Ending::FromOutside),
            Some(Ending::Exit(_)) if has_aborted => Some(Ending::MpiAbort),
            _ if has_aborted && !is_after_stop => {
                header.ended = Some(header.last_seen().max(self.first_bad_end));
                Some(Ending::MpiAbort)
            }
            Some(Ending::KILL) if was_step_killed => Some(Ending::FromOutside),
            _ => return,
        };
    }
}

/// `MPI_Finalize` destroys the queue pairs that MPI has made.
fn has_mpi_running(process: &ProcessRecord) -> bool {
    let of_mpi = process.last.sites.iter().filter(|site| {
        let call = CallPath::of(&site.stack).call;
        site.object == Object::Qp && call.is_some_and(|it| it.starts_with("MPI_"))
    });
    let left = process.last.process.objects.qp.map(|it| it.value);
    of_mpi.count() > 0
        && (left.zip(process.peaks.objects.qp)).is_some_and(|(left, peak)| left > peak / 2)
}

/// What the scheduler says of each task of the run's step. The plugin's word comes before a line of
/// the output.
fn reported_tasks(
    run: &Run,
    account: &SchedulerAccount,
    first_bad_end: f64,
) -> BTreeMap<u32, Reported> {
    let Some(step) = run.first.identity.slurm_step() else {
        return BTreeMap::new();
    };
    let lines: Vec<&TaskEnd> = account
        .tasks
        .iter()
        .filter(|it| it.step.is_none())
        .collect();
    let (mut tasks, mut ambiguous) = (BTreeMap::new(), Vec::new());
    for line in &lines {
        // srun prints the lines in the order in which it hears of the tasks.
        let is_first =
            line.task == lines[0].task && (line.is_out_of_memory || line.ending != Ending::KILL);
        let kept = tasks.entry(line.task).or_insert(Reported {
            ending: line.ending,
            time: if is_first {
                first_bad_end - MOMENT
            } else {
                run.updated
            },
            is_sure: false,
            is_out_of_memory: line.is_out_of_memory,
        });
        // An earlier step that left no record may have failed. Then a task has two endings, or one
        // of its own in a job that the scheduler had to stop.
        let is_own =
            line.is_out_of_memory || line.ending != Ending::KILL && !line.ending.was_told_to();
        let was_stopped = account.state.is_some_and(SchedulerState::is_stop);
        if step > 0 && (kept.ending != line.ending || is_own && was_stopped) {
            ambiguous.push(line.task);
        }
    }
    ambiguous.iter().for_each(|task| _ = tasks.remove(task));
    for task in account.tasks.iter().filter(|it| it.step == Some(step)) {
        let by_line = tasks.get(&task.task).is_some_and(|it| it.is_out_of_memory);
        let reported = Reported {
            ending: task.ending,
            time: task.time.unwrap_or(run.updated),
            is_sure: true,
            is_out_of_memory: by_line && task.ending == Ending::KILL,
        };
        tasks.insert(task.task, reported);
    }
    tasks
}
