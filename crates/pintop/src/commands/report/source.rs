//! Finds the records that `report` is asked about.

use std::{collections::BTreeSet, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail, ensure};
use pintop_node::process::user_name;
use pintop_record::{Spool, job::Directory, job_name};

use crate::output;

const MOST_SKIPPED: usize = 5;

/// At least one run.
pub struct Found {
    pub records: Directory,
    /// What to call it in a message.
    pub place: String,
}

pub fn directory(path: &Path) -> Result<Found> {
    let place = path.display().to_string();
    let records = Directory::read(path).with_context(|| format!("cannot read {place}"))?;
    let hint = "a job's output is for `pintop explain`, and a snapshot for `pintop check`";
    with_a_run(records, place, hint)
}

pub fn job(id: &str, uid: Option<u32>) -> Result<Found> {
    let spool = Spool::from_environment();
    let (name, path) = (job_name(id), spool.path().display());
    let users = match spool.users() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        users => Some(users.with_context(|| format!("cannot read {path}"))?),
    };
    let has_spool = users.is_some();
    let (mut owners, mut folders) = (BTreeSet::new(), Vec::new());
    for user in users.into_iter().flatten() {
        if uid.is_none_or(|uid| uid == user.uid)
            && let Ok(folder) = user.job(name.as_ref())
        {
            owners.insert(user.uid);
            folders.push(folder);
        }
    }
    // Anybody can give a directory of their own any name, so these must not be mixed.
    let owners: Vec<String> = owners.into_iter().map(user_name).collect();
    ensure!(
        owners.len() < 2,
        "several users have records of a job {id}: {}; name its owner with --user",
        owners.join(", ")
    );
    if !folders.is_empty() {
        let place = format!("job {id}");
        let records =
            Directory::of_folders(folders).with_context(|| format!("cannot read {place}"));
        return with_a_run(records?, place, "the job may have only just started");
    }
    let own = format!("pintop-{name}");
    match (Path::new(&own).is_dir(), has_spool) {
        (true, _) => directory(own.as_ref()),
        (false, true) => bail!(
            "{path} has no records of job {id} that you may read; a job that uses no RDMA leaves \
             none, and `pintop jobs` lists the others"
        ),
        (false, false) => bail!(
            "there is no ./{own}, and no spool at {path}; name the directory of `pintop run`, or \
             set PINTOP_SPOOL to your site's spool"
        ),
    }
}

fn with_a_run(records: Directory, place: String, hint: &str) -> Result<Found> {
    if records.runs.is_empty() {
        for skipped in records.skipped.iter().take(MOST_SKIPPED) {
            output::warn(&format!("skipped {}: {}", skipped.file, skipped.reason));
        }
        bail!("{place} has no record of `pintop run`; {hint}");
    }
    Ok(Found { records, place })
}
