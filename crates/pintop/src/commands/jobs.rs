//! `pintop jobs`

use std::{
    collections::HashMap,
    io::ErrorKind,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow};
use pintop_core::{Cause, units::counted};
use pintop_node::process::user_name;
use pintop_record::{Spool, job::list};

use super::Outcome;
pub use crate::views::jobs::Answer;
use crate::{
    output,
    views::{self, jobs::JobRow},
};

/// Lists the jobs that your site has traced: which failed, why, and which came near a limit
///
/// It reads $PINTOP_SPOOL, or /var/spool/pintop. You see your own jobs, and root sees everybody's.
#[derive(clap::Args)]
pub struct Args {
    /// Only jobs that ran after this time: an age such as 7d, or a date such as 2026-03-01 (UTC)
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<f64>,
    /// Only jobs that started before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<f64>,
    /// Only this user's jobs, by name or uid
    #[arg(long, value_name = "NAME", value_parser = uid)]
    user: Option<u32>,
    /// Only jobs that failed
    #[arg(long)]
    failed: bool,
    /// Only jobs that failed of this cause, or were warned of it
    #[arg(long, value_name = "CAUSE")]
    cause: Option<Cause>,
    /// Only jobs that used at least this much of some limit, such as 90%
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    near: Option<f64>,
    /// The order of the list
    #[arg(long, value_enum, default_value_t)]
    sort: Order,
    /// Show every job, not only the first 40
    #[arg(long)]
    all: bool,
    /// Remove the records of jobs that ended before this time, such as 30d, and list nothing
    #[arg(long, value_name = "TIME", value_parser = time)]
    #[arg(conflicts_with_all = ["since", "until", "failed", "cause", "near", "sort", "all", "json"])]
    prune: Option<f64>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Order {
    /// The latest first
    #[default]
    Time,
    /// The nearest to a limit first
    Share,
    User,
    Cause,
}

pub fn run(args: Args) -> Result<Outcome> {
    let spool = Spool::from_environment();
    let path = spool.path().display();
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => anyhow!(
            "there is no spool at {path}; set PINTOP_SPOOL if your site has it elsewhere, or use \
             `pintop report DIR` for a job that you traced yourself"
        ),
        _ => anyhow!(error).context(format!("cannot read {path}")),
    };
    let is_wanted = |uid| args.user.is_none_or(|wanted| wanted == uid);
    if let Some(time) = args.prune {
        let users = spool.users().map_err(unreadable)?;
        return prune(users.filter(|user| is_wanted(user.uid)), time);
    }

    let listed = list(&spool, is_wanted, now()).map_err(unreadable)?;
    let mut names = HashMap::new();
    let rows = listed.into_iter().map(|job| {
        let user = names.entry(job.uid).or_insert_with(|| user_name(job.uid));
        JobRow::of(job, user.clone())
    });
    let mut jobs: Vec<JobRow> = rows.filter(|job| args.admits(job)).collect();
    jobs.sort_by(|a, b| b.started.total_cmp(&a.started));
    match args.sort {
        Order::Time => {}
        Order::Share => {
            let share = |job: &JobRow| job.nearest_share.unwrap_or(-1.0);
            jobs.sort_by(|a, b| share(b).total_cmp(&share(a)));
        }
        Order::User => jobs.sort_by(|a, b| a.user.cmp(&b.user)),
        Order::Cause => jobs.sort_by_key(|job| (job.cause.is_none(), job.cause.map(Cause::id))),
    }
    let answer = Answer::of(jobs);
    match args.json {
        true => output::print_json(&answer)?,
        false => output::print(&views::jobs::jobs(&answer, args.all))?,
    }
    Ok(Outcome::Fine)
}

impl Args {
    fn admits(&self, job: &JobRow) -> bool {
        self.since
            .is_none_or(|since| job.started + job.seconds >= since)
            && self.until.is_none_or(|until| job.started < until)
            && (!self.failed || job.failed == Some(true))
            && self.cause.is_none_or(|cause| job.cause == Some(cause))
            && self.near.is_none_or(|near| job.nearest_share >= Some(near))
    }
}

fn prune(users: impl Iterator<Item = pintop_record::UserFolder>, time: f64) -> Result<Outcome> {
    let mut removed = 0;
    for user in users {
        // One user's directory must not keep the others' from being pruned.
        match user.prune(time) {
            Ok(pruned) => {
                removed += pruned.removed;
                for kept in pruned.kept {
                    output::warn(&format!("cannot remove {kept}"));
                }
            }
            Err(error) => {
                let user = user_name(user.uid);
                output::warn(&format!("cannot prune the jobs of {user}: {error}"));
            }
        }
    }
    output::print(&format!(
        "removed the records of {}\n",
        counted(removed, "job")
    ))?;
    Ok(Outcome::Fine)
}

fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Seconds since 1970. A bare number is refused, since `--prune 30` seldom means seconds.
fn time(text: &str) -> Result<f64> {
    let date = ["", ":00", " 00:00:00"].iter().find_map(|rest| {
        let time = humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok()?;
        time.duration_since(UNIX_EPOCH).ok()
    });
    let age = || humantime::parse_duration(text).ok();
    (date.as_ref().map(Duration::as_secs_f64))
        .or_else(|| Some(now() - age()?.as_secs_f64()))
        .context(
            "give an age such as 12h or 7d, or a date such as 2026-03-01 or '2026-03-01 14:30'",
        )
}

/// `90%` and `90` are the same, and so is `0.9`.
fn share(text: &str) -> Result<f64> {
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    match number.filter(|it| it.is_finite() && *it >= 0.0) {
        Some(share @ ..1.0) if !text.ends_with('%') => Ok(share),
        percent => Ok(percent.context("give a share such as 90%")? / 100.0),
    }
}

pub fn uid(user: &str) -> Result<u32> {
    (pintop_node::process::uid_of(user).or(user.parse().ok())).context("there is no such user")
}
