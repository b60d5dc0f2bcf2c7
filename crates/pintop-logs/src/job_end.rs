//! What a Slurm job's output says of how the job and its tasks ended.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::LazyLock,
};

use pintop_core::evidence::{Ending, SchedulerAccount, SchedulerState, TaskEnd};
use regex::{Captures, Regex};

/// Those lines come at a step's end, so only this much of a long file's end is read.
const TAIL: u64 = 16 << 20;
/// Far above the size of any job.
const MOST_TASKS: usize = 1 << 20;

/// What srun calls the signals 1 to 15.
const SIGNALS: [&str; 15] = [
    "Hangup",
    "Interrupt",
    "Quit",
    "Illegal instruction",
    "Trace/breakpoint trap",
    "Aborted",
    "Bus error",
    "Floating point exception",
    "Killed",
    "User defined signal 1",
    "Segmentation fault",
    "User defined signal 2",
    "Broken pipe",
    "Alarm clock",
    "Terminated",
];

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"srun: error: \S+: tasks? (?<tasks>[0-9,-]+): (?<how>.*)",
        r"\*\*\* (?<part>JOB|STEP) (?<job>[0-9]+)\S* ON \S+ CANCELLED AT \S+(?<why>.*)",
        r"(?:MPI_ABORT was invoked on rank|called MPI_Abort\(.*\) - process) (?<aborted>[0-9]+)",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// About the latest attempt that the file has.
pub fn read(file: File, job: u32) -> io::Result<SchedulerAccount> {
    Ok(parse(&tail(file)?, job))
}

/// The end of a job's output.
pub fn tail(mut file: File) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    let mut bytes = Vec::new();
    file.take(TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse(text: &str, job: u32) -> SchedulerAccount {
    let mut account = SchedulerAccount::default();
    for line in LINE.captures_iter(text) {
        let number = |name| line.name(name)?.as_str().parse::<u32>().ok();
        if number("job") == Some(job) {
            match stop_in(&line) {
                Some(SchedulerState::Requeued) => account = SchedulerAccount::default(),
                stop => account.state = account.state.or(stop),
            }
        }
        account.aborted_by = account.aborted_by.or(number("aborted"));
        let room = MOST_TASKS - account.tasks.len();
        (account.tasks).extend(tasks_in(&line).into_iter().flatten().take(room));
    }
    account
}

/// A step is also "cancelled" when one of its own tasks has failed.
fn stop_in(line: &Captures) -> Option<SchedulerState> {
    let reasons = [
        ("TIME LIMIT", SchedulerState::TimeLimit),
        ("PREEMPTION", SchedulerState::Preempted),
        ("NODE FAILURE", SchedulerState::NodeFailure),
        ("JOB REQUEUE", SchedulerState::Requeued),
    ];
    let reason = reasons
        .iter()
        .find(|(words, _)| line["why"].contains(words));
    let cancelled = (&line["part"] == "JOB").then_some(SchedulerState::Cancelled);
    reason.map(|(_, state)| *state).or(cancelled)
}

fn tasks_in<'a>(line: &Captures<'a>) -> Option<impl Iterator<Item = TaskEnd> + 'a> {
    let how = line.name("how")?.as_str().trim();
    let is_out_of_memory = how == "Out Of Memory";
    let ending = match how.strip_prefix("Exited with exit code ") {
        Some(status) => Ending::Exit(status.parse().ok()?),
        None if is_out_of_memory => Ending::KILL,
        None => Ending::Signal(SIGNALS.iter().position(|it| how.starts_with(it))? as i32 + 1),
    };
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let tasks = line.name("tasks")?.as_str().split(',').filter_map(range);
    Some(tasks.flatten().map(move |task| TaskEnd {
        step: None,
        time: None,
        task,
        ending,
        is_out_of_memory,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_come_in_their_order_and_a_cancelled_step_is_no_cancelled_job() {
        let account = parse(
            "srun: error: n2: task 3: Segmentation fault (core dumped)\r\n\
             slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-03-01T00:00:00 ***\r\n\
             srun: error: n1: tasks 0-1,5: Exited with exit code 4\r\n",
            7,
        );
        let tasks: Vec<_> = account
            .tasks
            .iter()
            .map(|it| (it.task, it.ending))
            .collect();
        let exit = Ending::Exit(4);
        assert_eq!(
            tasks,
            [(3, Ending::Signal(11)), (0, exit), (1, exit), (5, exit)]
        );
        assert_eq!(account.state, None);
    }

    #[test]
    fn only_this_jobs_latest_attempt_counts() {
        let text = "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD\n\
            *** JOB 7 ON n1 CANCELLED AT 2026-03-01T00:00:00 DUE TO JOB REQUEUE ***\n\
            Abort(3) on node 1: application called MPI_Abort(MPI_COMM_WORLD, 3) - process 1\n\
            *** JOB 7 ON n1 CANCELLED AT 2026-03-01T01:00:00 DUE TO TIME LIMIT ***\n";
        let account = parse(text, 7);
        assert_eq!(
            (account.state, account.aborted_by),
            (Some(SchedulerState::TimeLimit), Some(1))
        );
        assert_eq!(parse(text, 8).state, None);
    }
}
