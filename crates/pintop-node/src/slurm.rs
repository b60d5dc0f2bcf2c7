//! Asks Slurm how jobs have ended. `squeue` knows a job until five minutes after its end, by
//! default, and `sacct` for good where the site keeps accounts.

use std::{
    collections::BTreeMap,
    io::Read,
    path::PathBuf,
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use pintop_core::evidence::{SchedulerAccount, SchedulerState};

/// For each command. An answer without Slurm's word is better than none.
const MAX_WAIT: Duration = Duration::from_secs(4);

/// The latest attempt of a job. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlurmJob {
    pub account: SchedulerAccount,
    pub started: Option<f64>,
    /// Only `squeue` says which attempt it is, and only then does `scontrol` know the job.
    pub is_in_queue: bool,
}

/// The jobs that Slurm knows of these; none where there is no Slurm.
pub fn jobs(ids: &[u32]) -> BTreeMap<u32, SlurmJob> {
    let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let format = "--Format=JobID:|,State:|,StartTime:|,EndTime:|,Reason:|,RestartCnt:|";
    let queue = || {
        output(
            "squeue",
            &["-h", "-a", "-t", "all", format, "-j", &list(ids)],
        )
    };
    let mut jobs = parse(&(!ids.is_empty()).then(queue).flatten().unwrap_or_default());
    let mut others = ids.to_vec();
    others.retain(|id| !jobs.contains_key(id));
    if !others.is_empty() {
        let format = "--format=JobIDRaw,State,Start,End";
        let accounts = output("sacct", &["-n", "-P", format, "-j", &list(&others)]);
        jobs.extend(parse(&accounts.unwrap_or_default()));
    }
    jobs
}

/// `None` if Slurm does not answer.
pub fn running_steps(job: u32) -> Option<Vec<u32>> {
    let steps = output("squeue", &["-h", "-s", "-o", "%i", "-j", &job.to_string()])?;
    let number = |line: &str| line.trim().split_once('.')?.1.parse().ok();
    Some(steps.lines().filter_map(number).collect())
}

/// The plain id and the list of nodes of a job or an array task, if it runs.
pub fn running_job(job: &str) -> Option<(String, String)> {
    let line = output(
        "squeue",
        &["-h", "-t", "R,S", "-o", "%A %N", &format!("--jobs={job}")],
    )?;
    let (id, nodes) = line.lines().next()?.trim().split_once(' ')?;
    Some((id.into(), nodes.into()))
}

/// The file that takes a batch job's stderr.
pub fn error_file(job: u32) -> Option<PathBuf> {
    let shown = output("scontrol", &["show", "job", &job.to_string()])?;
    let mut lines = shown.lines();
    lines.find_map(|line| Some(line.trim_start().strip_prefix("StdErr=")?.into()))
}

/// Lines of `ID|STATE|START|END`, which `squeue` follows with `|REASON|RESTARTS`. `sacct` has a line
/// for each step too.
fn parse(text: &str) -> BTreeMap<u32, SlurmJob> {
    let mut jobs: BTreeMap<u32, SlurmJob> = BTreeMap::new();
    for line in text.lines() {
        let fields: Vec<&str> = line.split('|').map(str::trim).collect();
        let [id, state, started, ended, rest @ ..] = &fields[..] else {
            continue;
        };
        let state = state_of(state, rest.first().copied().unwrap_or_default());
        let (id, step) = id
            .split_once('.')
            .map_or((*id, None), |it| (it.0, Some(it.1)));
        let Ok(id) = id.parse() else { continue };
        let job = jobs.entry(id).or_default();
        let account = &mut job.account;
        match step {
            Some(_) if state != Some(SchedulerState::Completed) => {}
            Some(step) => account.completed_steps.extend(step.parse::<u32>()),
            None => {
                (job.started, job.is_in_queue) = (started.parse().ok(), !rest.is_empty());
                account.attempt = rest.get(1).and_then(|it| it.parse().ok()).unwrap_or(0);
                account.state = state;
                // While a job runs, this field has the time at which it must end.
                account.ended =
                    (ended.parse().ok()).filter(|_| state != Some(SchedulerState::Running));
            }
        }
    }
    jobs
}

fn state_of(word: &str, reason: &str) -> Option<SchedulerState> {
    Some(match word.split(' ').next()? {
        "RUNNING" | "SUSPENDED" | "STOPPED" | "SIGNALING" | "RESIZING" => SchedulerState::Running,
        "COMPLETING" if reason == "TimeLimit" => SchedulerState::TimeLimit,
        "COMPLETED" => SchedulerState::Completed,
        "FAILED" => SchedulerState::Failed,
        "OUT_OF_MEMORY" => SchedulerState::OutOfMemory,
        "TIMEOUT" | "DEADLINE" => SchedulerState::TimeLimit,
        "NODE_FAIL" => SchedulerState::NodeFailure,
        "CANCELLED" => SchedulerState::Cancelled,
        "PREEMPTED" => SchedulerState::Preempted,
        "REQUEUED" => SchedulerState::Requeued,
        _ => return None,
    })
}

/// The stdout of a command that succeeds in time.
fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    // A user's own defaults would filter or reformat the answer.
    for (name, _) in std::env::vars_os() {
        if ["SQUEUE_", "SACCT_"]
            .iter()
            .any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
        {
            command.env_remove(name);
        }
    }
    command.args(arguments).env("SLURM_TIME_FORMAT", "%s");
    let command = command.stdin(Stdio::null()).stderr(Stdio::null());
    let mut child = command.stdout(Stdio::piped()).spawn().ok()?;
    let (mut stdout, (sender, receiver)) = (child.stdout.take()?, mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stdout.read_to_end(&mut bytes).map(|_| sender.send(bytes));
    });
    let bytes = receiver
        .recv_timeout(MAX_WAIT)
        .inspect_err(|_| _ = child.kill());
    let has_succeeded = child.wait().ok()?.success();
    let bytes = bytes.ok().filter(|_| has_succeeded)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_and_the_accounts_give_a_state_its_times_and_the_steps_that_completed() {
        let jobs = parse(
            "7|COMPLETING|100|160|TimeLimit|2|\n8|RUNNING|100|9000|None|0|\n\
             9|CANCELLED by 4242|100|130\n9.batch|CANCELLED|100|131\n9.0|COMPLETED|101|110\n\
             9.1|CANCELLED|111|131\n",
        );
        let of = |id: u32| {
            let account = &jobs[&id].account;
            (account.state, account.ended, account.attempt)
        };
        assert_eq!(of(7), (Some(SchedulerState::TimeLimit), Some(160.0), 2));
        assert_eq!(of(8), (Some(SchedulerState::Running), None, 0));
        assert_eq!(of(9), (Some(SchedulerState::Cancelled), Some(130.0), 0));
        assert_eq!(jobs[&9].account.completed_steps, [0]);
        assert!(jobs[&7].is_in_queue && !jobs[&9].is_in_queue);
    }
}
