//! `pintop jobs`

use std::{
    collections::HashMap,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow};
use pintop_core::{Cause, judge::job::Digest, units::counted};
use pintop_node::process::user_name;
use pintop_record::{
    Folder, Spool, UserFolder,
    job::{Listed, Sources, list},
};

use super::Outcome;
pub use crate::views::jobs::Answer;
use crate::{
    output,
    traced_job::{Slurm, TracedJob, find},
    views::{self, jobs::JobRow},
};

/// Only for this many jobs, the latest, is Slurm asked what their records do not say.
const MOST_ASKED: usize = 500;

/// Lists the jobs that were traced: which failed, why, and which came near a limit
///
/// It reads the site's spool ($PINTOP_SPOOL, or /var/spool/pintop), and the pintop-ID directories in
/// this one. You see your own jobs, and root sees everybody's.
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
        let users = users.filter(|user| user.as_ref().ok().is_none_or(|it| is_wanted(it.uid)));
        return prune(users, time);
    }

    find::await_records(args.user);
    let local = find::local_jobs();
    let mut listed = match list(&spool, is_wanted, now()) {
        Err(error) if error.kind() == ErrorKind::NotFound && !local.is_empty() => Vec::new(),
        listed => listed.map_err(unreadable)?,
    };
    let mut directories = HashMap::new();
    for (job, path) in local {
        let owner = path
            .metadata()
            .map(|about| about.uid())
            .ok()
            .filter(|it| is_wanted(*it));
        if let Some((folder, uid)) = Folder::open(&path).ok().zip(owner)
            && !listed.iter().any(|it| it.job == job && it.uid == uid)
        {
            // No plugin has kept what Slurm said of these.
            let found = Listed::of(folder, job.clone(), uid, now());
            listed.extend(found.map(|it| Listed {
                is_settled: false,
                ..it
            }));
            directories.insert((job, uid), path);
        }
    }
    listed.retain(|job| args.is_in_period(job));
    listed.sort_by(|a, b| b.started.total_cmp(&a.started));
    let unsettled = listed.iter().filter(|job| !job.is_settled).take(MOST_ASKED);
    let slurm = Slurm::ask(unsettled.filter_map(|job| job.job.parse().ok()));
    let (mut names, mut left) = (HashMap::new(), MOST_ASKED);
    let rows = listed.into_iter().map(|job| {
        let user = names.entry(job.uid).or_insert_with(|| user_name(job.uid));
        let read = || match directories.get(&(job.job.clone(), job.uid)) {
            Some(path) => find::directory(path).ok(),
            None => find::in_spool(&spool, &job.job, Some(job.uid)).ok()?,
        };
        let whole = (!job.is_settled && left > 0).then(read).flatten();
        left -= usize::from(whole.is_some());
        match whole {
            Some(whole) => settled(job, user.clone(), &whole, &slurm),
            None => JobRow::of(job, user.clone()),
        }
    });
    let mut jobs: Vec<JobRow> = rows.filter(|job| args.admits(job)).collect();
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

/// The row as `report --job` would have it.
fn settled(mut job: Listed, user: String, whole: &TracedJob, slurm: &Slurm) -> JobRow {
    let summary = whole.summary(whole.decisive_run(slurm), slurm, Sources::default(), None);
    let diagnosis = summary.diagnosis;
    job.digest = job.digest.map(|listed| Digest {
        nearest_limit: listed.nearest_limit,
        nearest_share: listed.nearest_share,
        ..Digest::of(&diagnosis)
    });
    job.first_host = diagnosis.first_to_fail.map(|first| first.host);
    job.command = summary.command;
    JobRow {
        scheduler_state: diagnosis.scheduler_state,
        ..JobRow::of(job, user)
    }
}

impl Args {
    fn is_in_period(&self, job: &Listed) -> bool {
        self.since.is_none_or(|since| job.updated >= since)
            && self.until.is_none_or(|until| job.started < until)
    }

    fn admits(&self, job: &JobRow) -> bool {
        (!self.failed || job.failed == Some(true))
            && self.cause.is_none_or(|cause| job.cause == Some(cause))
            && self.near.is_none_or(|near| job.nearest_share >= Some(near))
    }
}

fn prune(users: impl Iterator<Item = std::io::Result<UserFolder>>, time: f64) -> Result<Outcome> {
    let (mut removed, mut unreadable) = (0, None);
    for user in users {
        let Some(user) = user.map_err(|error| unreadable = Some(error)).ok() else {
            continue;
        };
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
    unreadable.map_or(Ok(Outcome::Fine), |error| {
        Err(error).context("cannot read all of the spool")
    })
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
