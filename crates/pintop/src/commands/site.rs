//! `pintop site`

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use pintop_core::{
    evidence::{Ending, SchedulerAccount, SchedulerState, TaskEnd},
    launch::Environment,
};
use pintop_node::Root;
use pintop_record::{Spool, job::Directory, save_account};
use pintop_trace::{flush, library};
use rustix::process::geteuid;

use crate::traced_job::{account_of, find};

/// Slurm numbers a batch script's step, and others of its own, from here on.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
const BATCH_STEP: u32 = 0xffff_fffb;

/// Sets up tracing for every job of a site
///
/// Write the library and the Slurm plugin, and name the plugin in plugstack.conf.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Writes the library that jobs preload; its file name must begin with libpintop
    Library {
        /// Where to write it, such as /usr/lib/pintop/libpintop.so
        file: PathBuf,
    },
    /// Writes the Slurm plugin; write it again for each new release of Slurm
    Plugin {
        /// Where to write it, such as /usr/lib/pintop/spank.so
        file: PathBuf,
        /// The release of Slurm that is to load it, such as 24.05 [default: that of `srun`]
        #[arg(long, value_name = "RELEASE")]
        slurm: Option<String>,
    },
    /// Waits until a collector has written its record, 3 s at most
    Flush {
        /// The collector's name, as the task prolog chose it
        name: String,
    },
    /// What the plugin runs, as the job's user, once a step's last task on a node has ended
    #[command(hide = true)]
    Ended {
        job: u32,
        attempt: u32,
        step: u32,
        /// TASK:STATUS:SECONDS:MICROSECONDS, for each
        tasks: String,
    },
}

pub fn run(args: Args) -> Result<super::Outcome> {
    match args.task {
        Task::Library { file } => {
            ensure!(
                pintop_abi::link::is_library(file.as_os_str().as_encoded_bytes()),
                "the library's file name must begin with libpintop"
            );
            install(&file, library::BYTES)?;
        }
        Task::Plugin { file, slurm } => {
            let release = slurm.map_or_else(installed_release, Ok)?;
            let mut numbers = release.split(['.', '-']).map(|it| it.trim().parse().ok());
            let (major, minor) = (numbers.next().flatten().zip(numbers.next().flatten()))
                .with_context(|| {
                    format!("`{release}` is no release of Slurm; give one such as 24.05")
                })?;
            install(&file, &library::slurm_plugin(major, minor))?;
        }
        Task::Flush { name } => flush::named([&*name], geteuid().as_raw()),
        Task::Ended {
            job,
            attempt,
            step,
            tasks,
        } => {
            let spool = Spool::from_environment();
            keep_account(&spool, [job, attempt, step], &tasks)?;
        }
    }
    Ok(super::Outcome::Fine)
}

/// Running jobs have the old file mapped, so it is replaced and never overwritten.
fn install(file: &Path, bytes: &[u8]) -> Result<()> {
    let draft = file.with_extension("new");
    let written = fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, file));
    written.with_context(|| format!("cannot write {}", file.display()))
}

/// From `slurm 24.05.1`, or Debian's `slurm-wlm 22.05.8`.
fn installed_release() -> Result<String> {
    let said = Command::new("srun").arg("--version").output().ok();
    let said = said.filter(|it| it.status.success()).map(|it| it.stdout);
    let said =
        said.context("`srun --version` does not work here; name the release with --slurm")?;
    let said = String::from_utf8_lossy(&said);
    Ok(said
        .split_whitespace()
        .next_back()
        .unwrap_or_default()
        .into())
}

/// Lets the step's collectors finish before Slurm kills them, and keeps what Slurm knows beside the
/// job's records, since Slurm forgets it within minutes.
fn keep_account(spool: &Spool, [job, attempt, step]: [u32; 3], tasks: &str) -> Result<()> {
    find::await_records(None);
    let (id, uid) = (job.to_string(), geteuid().as_raw());
    if !spool
        .users()?
        .flatten()
        .any(|user| user.uid == uid && user.job(id.as_ref()).is_ok())
    {
        return Ok(());
    }
    let task_end = |entry: &str| {
        let numbers: Vec<u32> = entry.split(':').flat_map(str::parse).collect();
        let [task, status, seconds, microseconds] = numbers[..].try_into().ok()?;
        Some(TaskEnd {
            step: Some(step),
            time: Some(f64::from(seconds) + f64::from(microseconds) / 1e6),
            task,
            ending: Ending::from_wait_status(status as i32),
            is_out_of_memory: false,
        })
    };
    let tasks: Vec<TaskEnd> = tasks.split(',').filter_map(task_end).collect();
    let has_failure = tasks.iter().any(|it| it.ending.is_bad());
    // One node speaks for the whole job.
    let is_first_node = step >= FIRST_SPECIAL_STEP || tasks.iter().any(|it| it.task == 0);
    let mut account = SchedulerAccount {
        attempt,
        tasks,
        ..SchedulerAccount::default()
    };
    let host = Root::live().host().unwrap_or_default();
    let name = format!("{host}-{step}-{}", account.attempt);
    let directory = spool.job_directory(&id)?;
    // This much is saved first, since Slurm may be slow to answer.
    if has_failure {
        save_account(&account, &directory, &name)?;
    }
    let traced = is_first_node.then(|| find::in_spool(spool, &id, Some(uid)));
    let Some(Directory {
        mut runs, accounts, ..
    }) = traced.transpose()?.flatten().map(|it| it.records)
    else {
        return Ok(());
    };
    runs.retain(|run| run.first.identity.attempt == account.attempt);
    let gone_wrong = || runs.iter().filter(|run| run.went_wrong);
    let Some(latest) = runs
        .last()
        .filter(|_| has_failure || gone_wrong().next().is_some())
    else {
        return Ok(());
    };
    // Each step with a failed task has left an account, so in a script that ended well the others
    // have completed.
    if step == BATCH_STEP && !has_failure {
        let of_attempt = accounts.iter().filter(|it| it.attempt == account.attempt);
        let failed: Vec<_> = of_attempt
            .flat_map(|it| &it.tasks)
            .map(|it| it.step)
            .collect();
        let over = gone_wrong().filter(|run| !run.is_open);
        let steps = over.filter_map(|run| run.first.identity.slurm_step());
        account.completed_steps = steps.filter(|it| !failed.contains(&Some(*it))).collect();
    }
    account.join(account_of(&latest.first).unwrap_or_default());
    // These hold only for the moment. Slurm calls a job failed once it hears of the script's status.
    account.running_steps = None;
    account.state.take_if(|it| *it == SchedulerState::Running);
    if step == BATCH_STEP && has_failure {
        account.state = account.state.or(Some(SchedulerState::Failed));
    }
    Ok(save_account(&account, &directory, &name)?)
}

/// Whether the site traces the job that has this environment.
pub fn is_tracing(environment: &Environment) -> bool {
    let value = |name: &std::ffi::CStr| environment.get(&*name.to_string_lossy());
    value(pintop_abi::link::VARIABLE).is_some_and(|it| it.contains(" /"))
        && value(pintop_abi::link::SWITCH).is_none_or(|it| it != "off")
}
