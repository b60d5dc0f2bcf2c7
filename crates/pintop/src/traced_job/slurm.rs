//! Gathers what Slurm says of a traced job: what the site's plugin has kept, what its commands
//! answer now, and its lines in the job's output.

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use pintop_core::evidence::{SchedulerAccount, SchedulerState};
use pintop_node::slurm::{self, SlurmJob};
use pintop_record::{
    Header,
    job::{Directory, Run},
};

/// Seconds by which the clocks of a node, a file server and the scheduler may differ.
const CLOCK_SKEW: f64 = 120.0;

/// Slurm's answers about some jobs.
#[derive(Default)]
pub struct Slurm(BTreeMap<u32, SlurmJob>);

/// Where to look for a job's output.
#[derive(Clone, Copy, Default)]
pub struct Outputs<'a> {
    pub given: &'a [PathBuf],
    pub directory: Option<&'a Path>,
}

impl Slurm {
    /// One question for them all.
    pub fn ask(jobs: impl IntoIterator<Item = u32>) -> Self {
        Self(slurm::jobs(&jobs.into_iter().collect::<Vec<_>>()))
    }

    /// About the run at that place; `None` if it is no Slurm job's.
    pub(super) fn account(
        &self,
        records: &Directory,
        place: usize,
        outputs: Outputs,
    ) -> Option<SchedulerAccount> {
        let first = &records.runs[place].first;
        let (job, attempt) = (first.identity.slurm_job()?, first.identity.attempt);
        let mut account = SchedulerAccount::default();
        for kept in records.accounts.iter().filter(|it| it.attempt == attempt) {
            account.join(kept.clone());
        }
        let of_job = |run: &&Run| run.first.identity.slurm_job() == Some(job);
        let was_run_again =
            (records.runs.iter().filter(of_job)).any(|it| it.first.identity.attempt > attempt);
        match was_run_again {
            true => account.state = account.state.or(Some(SchedulerState::Requeued)),
            false => account.join(self.live_account(first, outputs)?),
        }

        let is_alike = |run: &&Run| of_job(run) && run.first.identity.attempt == attempt;
        let (earlier, later) = (&records.runs[..place], &records.runs[place + 1..]);
        // The output does not say which step a line is about. Its first lines are taken for the
        // first run that went wrong.
        if earlier.iter().filter(is_alike).any(|it| it.went_wrong) {
            account.tasks.retain(|task| task.step.is_some());
            account.aborted_by = None;
        }
        // A task's status is that of the last program that it ran.
        if (later.iter().filter(is_alike))
            .any(|it| it.first.identity.launch == first.identity.launch)
        {
            account.tasks.retain(|task| !task.ending.is_bad());
        }
        // The job's state is about its last run, and any other that lasted until its end.
        let has_lasted = account
            .ended
            .is_some_and(|ended| records.runs[place].updated >= ended);
        let is_over = account
            .state
            .is_some_and(|it| it != SchedulerState::Running);
        if is_over && !has_lasted && later.iter().any(|it| is_alike(&it)) {
            (account.state, account.running_steps) = (None, Some(Vec::new()));
        }
        Some(account)
    }

    fn live_account(&self, first: &Header, outputs: Outputs) -> Option<SchedulerAccount> {
        let (job, attempt) = (first.identity.slurm_job()?, first.identity.attempt);
        let known = self.0.get(&job);
        if known.is_some_and(|it| it.is_in_queue && it.account.attempt > attempt) {
            return Some(SchedulerAccount {
                state: Some(SchedulerState::Requeued),
                ..SchedulerAccount::default()
            });
        }
        // Records get copied to other clusters, and numbers are used again.
        let known = known.filter(|it| {
            it.started
                .is_some_and(|time| time - CLOCK_SKEW < first.started)
                && (it.account.ended).is_none_or(|time| first.started < time + CLOCK_SKEW)
        });
        let mut account = known.map(|it| it.account.clone()).unwrap_or_default();
        if account.state == Some(SchedulerState::Running) {
            account.running_steps = slurm::running_steps(job);
        }
        let name = first.identity.array_task.clone().unwrap_or(job.to_string());
        let name = format!("slurm-{name}.out");
        let named = || {
            known
                .filter(|it| it.is_in_queue)
                .and_then(|_| slurm::error_file(job))
        };
        let usual = outputs
            .directory
            .map(|it| it.join(&name))
            .into_iter()
            .chain([name.clone().into()]);
        let given = outputs.given.iter().filter_map(|path| open(path));
        let mut files: Vec<File> = given.collect();
        if files.is_empty() {
            let found = named()
                .into_iter()
                .chain(usual)
                .filter_map(|path| open(&path));
            files.extend(found.filter(|file| is_own_and_recent(file, first)).take(1));
        }
        for said in files
            .into_iter()
            .flat_map(|file| pintop_logs::job_end::read(file, job))
        {
            account.join(said);
        }
        Some(account)
    }
}

/// What Slurm says now of the job of that rank, for the plugin to keep.
pub fn account_of(first: &Header) -> Option<SchedulerAccount> {
    Slurm::ask(first.identity.slurm_job()).live_account(first, Outputs::default())
}

/// Only a regular file. A named pipe does not make it wait.
fn open(path: &Path) -> Option<File> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    path.is_file().then_some(())?;
    File::options()
        .read(true)
        .custom_flags(flags)
        .open(path)
        .ok()
}

/// A file that we only came across must be the caller's, so that nobody can plant one.
fn is_own_and_recent(file: &File, first: &Header) -> bool {
    file.metadata().is_ok_and(|it| {
        it.uid() == rustix::process::geteuid().as_raw()
            && it.mtime() as f64 > first.started - CLOCK_SKEW
    })
}
