//! The jobs of a spool, and the limits that they met or came near.

use std::{cmp::Reverse, collections::BTreeMap};

use pintop_core::{
    Cause,
    evidence::{Ending, SchedulerState},
    finding::Confidence,
    judge::job::{CLOSE_CALL, State},
    units::{count, counted, duration, percent},
};
use pintop_record::job::Listed;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    findings::{BOLD, limit_name},
    report::{date, state_words},
    table::table,
};

const MOST_ROWS: usize = 40;

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    pub jobs: Vec<JobRow>,
    /// For each limit and user, the jobs that failed of it or used 90% of it; the worst first.
    pub limits: Vec<LimitRow>,
}

#[derive(Serialize, JsonSchema)]
pub struct JobRow {
    pub job: String,
    /// What Slurm calls it, if it is a task of an array: `123_4`.
    pub array_task: Option<String>,
    pub user: String,
    pub command: String,
    /// Seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    pub nodes: usize,
    /// `null` if none of the job's records can be read.
    pub state: Option<State>,
    /// `null` also if its state is unknown.
    pub failed: Option<bool>,
    /// What the scheduler says of it, where its records do not tell how it ended.
    pub scheduler_state: Option<SchedulerState>,
    /// The rank that failed first, its host, and how it ended.
    pub first_rank: Option<u32>,
    pub first_host: Option<String>,
    pub ending: Option<Ending>,
    /// Why it failed; or, if it did not, what it was warned of.
    pub cause: Option<Cause>,
    pub confidence: Option<Confidence>,
    /// The limit that it came nearest to, and the share of it.
    pub nearest_limit: Option<Cause>,
    pub nearest_share: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct LimitRow {
    pub limit: Cause,
    pub user: String,
    /// Jobs of which it is the likely or confirmed cause.
    pub failed: u64,
    /// Other jobs that used 90% of it or more.
    pub near: u64,
    /// The latest of them all.
    pub latest_job: String,
    #[serde(skip)]
    latest: f64,
}

impl JobRow {
    pub fn of(job: Listed, user: String) -> Self {
        let digest = job.digest.unwrap_or_default();
        Self {
            job: job.job,
            array_task: job.array_task,
            user,
            command: job.command,
            started: job.started,
            seconds: job.updated - job.started,
            nodes: job.nodes,
            state: job.digest.map(|it| it.state),
            failed: (job.digest.filter(|it| it.state != State::Unknown))
                .map(|it| it.state == State::Failed),
            scheduler_state: None,
            first_rank: digest.first_rank,
            first_host: job.first_host,
            ending: digest.first_ending,
            cause: digest.cause,
            confidence: digest.confidence,
            nearest_limit: digest.nearest_limit,
            nearest_share: digest.nearest_share,
        }
    }

    fn limit_met(&self) -> Option<Cause> {
        let is_known = self.failed == Some(true) && self.confidence > Some(Confidence::Possible);
        self.cause
            .filter(|cause| is_known && cause.rule().is_limit())
    }
}

impl Answer {
    pub fn of(jobs: Vec<JobRow>) -> Self {
        let mut rows: BTreeMap<Cause, BTreeMap<&str, LimitRow>> = BTreeMap::new();
        for job in &jobs {
            let near = (job.nearest_limit).filter(|_| job.nearest_share >= Some(CLOSE_CALL));
            let Some(limit) = job.limit_met().or(near) else {
                continue;
            };
            let of_users = rows.entry(limit).or_default();
            let row = of_users.entry(&job.user).or_insert_with(|| LimitRow {
                limit,
                user: job.user.clone(),
                failed: 0,
                near: 0,
                latest_job: String::new(),
                latest: f64::MIN,
            });
            match job.limit_met() {
                Some(_) => row.failed += 1,
                None => row.near += 1,
            }
            if job.started > row.latest {
                (row.latest, row.latest_job) = (job.started, job.job.clone());
            }
        }
        let mut limits: Vec<LimitRow> =
            rows.into_values().flat_map(BTreeMap::into_values).collect();
        limits.sort_by_key(|row| Reverse((row.failed, row.near)));
        Self { jobs, limits }
    }
}

pub fn jobs(answer: &Answer, shows_all: bool) -> String {
    if answer.jobs.is_empty() {
        return "no job was found; one that uses no RDMA leaves no record\n".into();
    }
    let most = if shows_all { usize::MAX } else { MOST_ROWS };
    let more = |rows: usize| match rows.saturating_sub(most) {
        0 => String::new(),
        rest => format!("and {} more, with --all\n", count(rest as u64)),
    };
    let headings = [
        "job",
        "user",
        "command",
        "started (UTC)",
        ">ran for",
        ">nodes",
        "state",
        "cause",
        "nearest limit",
        "ending",
    ];
    let mut text = table(0, &headings, answer.jobs.iter().take(most).map(job_cells));
    text += &more(answer.jobs.len());
    if !answer.limits.is_empty() {
        let headings = ["limit", "user", ">failed", ">above 90%", "latest job"];
        text += &format!("\n{BOLD}Limits that these jobs met or came near{BOLD:#}\n");
        text += &table(
            0,
            &headings,
            answer.limits.iter().take(most).map(limit_cells),
        );
        text += &more(answer.limits.len());
    }
    let failed = answer.jobs.iter().filter(|job| job.failed == Some(true));
    let unknown = match answer
        .jobs
        .iter()
        .filter(|job| job.failed.is_none())
        .count()
    {
        0 => String::new(),
        unknown => format!(", and of {} that is unknown", count(unknown as u64)),
    };
    text + &format!(
        "\n{} of {} failed{unknown}; `pintop report --job ID` explains one, and says what to change\n",
        count(failed.count() as u64),
        counted(answer.jobs.len() as u64, "job"),
    )
}

fn job_cells(job: &JobRow) -> Vec<String> {
    let cause = job.cause.map(|cause| match (job.failed, job.confidence) {
        (Some(true), Some(Confidence::Possible)) => format!("{cause} (possible)"),
        (Some(true), _) => cause.to_string(),
        _ => format!("{cause} (warning)"),
    });
    let nearest = job.nearest_limit.zip(job.nearest_share);
    let nearest = nearest.map(|(limit, share)| format!("{} {}", limit_name(limit), percent(share)));
    let known = |text: Option<String>| text.unwrap_or("-".into());
    let ending = job
        .ending
        .zip(job.first_host.as_ref())
        .map(|(ending, host)| {
            let who = (job.first_rank).map_or("the command".into(), |rank| format!("rank {rank}"));
            format!("{who} on {host} {ending}")
        });
    vec![
        job.array_task.clone().unwrap_or(job.job.clone()),
        job.user.clone(),
        job.command.clone(),
        known(job.state.and_then(|_| date(job.started))),
        known(job.state.map(|_| duration(job.seconds))),
        known(job.state.map(|_| count(job.nodes as u64))),
        job.state.map_or("unreadable", state_words).into(),
        known(cause),
        known(nearest),
        known(ending.or(job.scheduler_state.map(|state| state.to_string()))),
    ]
}

fn limit_cells(row: &LimitRow) -> Vec<String> {
    vec![
        limit_name(row.limit).into(),
        row.user.clone(),
        count(row.failed),
        count(row.near),
        row.latest_job.clone(),
    ]
}
