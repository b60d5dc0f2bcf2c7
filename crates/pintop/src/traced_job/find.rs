//! Finds the records that `report` and `jobs` are asked about.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use pintop_node::process::user_name;
use pintop_record::{
    EXTENSION, Folder, Spool, UserFolder,
    job::{Directory, array_task_in},
    job_name,
};
use pintop_trace::flush;
use rustix::process::geteuid;

use super::TracedJob;
use crate::output;

const MOST_SKIPPED: usize = 5;

/// A rank that was killed a moment ago may not be on record yet. Only root may ask the collectors
/// of another user.
pub fn await_records(owner: Option<u32>) {
    flush::all_of(
        owner
            .filter(|_| geteuid().is_root())
            .unwrap_or(geteuid().as_raw()),
    );
}

pub fn directory(path: &Path) -> Result<TracedJob> {
    await_records(path.metadata().ok().map(|about| about.uid()));
    let name = path.display().to_string();
    let records = Directory::read(path).with_context(|| format!("cannot read {name}"))?;
    let hint = "a job's output is for `pintop explain`, and a snapshot for `pintop check`";
    Ok(TracedJob {
        neighbourhood: path.parent().map(Into::into),
        ..with_a_run(records, name, hint)?
    })
}

/// The records that were saved last, in the working directory or in a directory in it.
pub fn newest() -> Result<TracedJob> {
    await_records(None);
    let entries = |path: &Path| std::fs::read_dir(path).into_iter().flatten().flatten();
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let last_save = |directory: &Path| {
        let files = entries(directory).map(|entry| entry.path());
        let records = files.filter(|it| it.extension() == Some(EXTENSION.as_ref()));
        records.filter_map(|record| modified(&record)).max()
    };
    let inside = entries(".".as_ref()).map(|entry| PathBuf::from(entry.file_name()));
    let inside = inside.filter(|path| path.is_dir()).chain([".".into()]);
    let mut directories: Vec<_> = inside.map(|path| (modified(&path), path)).collect();
    directories.sort();
    let (mut saved, mut newest) = (None, None);
    // Each save dates its directory, so one that is older than a record need not be read.
    while let Some((_, path)) = directories.pop().filter(|it| it.0 >= saved) {
        let its = last_save(&path);
        if its > saved {
            (saved, newest) = (its, Some(path));
        }
    }
    let path = newest.context(
        "there are no records here; name the directory of `pintop run`, or a job with --job ID",
    )?;
    output::warn(&format!("the newest records are in {}", path.display()));
    directory(&path)
}

/// The directories that `pintop run` has made in the working directory under its usual name, each
/// with its job's id.
pub fn local_jobs() -> Vec<(String, PathBuf)> {
    let own = format!(".{}", geteuid().as_raw());
    let entries = std::fs::read_dir(".").into_iter().flatten().flatten();
    let of_entry = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let job = name
            .strip_prefix("pintop-")
            .filter(|_| entry.path().is_dir())?;
        Some((
            job.strip_suffix(&own).unwrap_or(job).to_owned(),
            PathBuf::from(&name),
        ))
    };
    let mut jobs: Vec<_> = entries.filter_map(of_entry).collect();
    // `run` adds the uid when somebody else has taken the name, so that directory comes first.
    jobs.sort_by(|a, b| (&a.0, &b.1).cmp(&(&b.0, &a.1)));
    jobs.dedup_by(|next, kept| next.0 == kept.0);
    jobs
}

/// `id` may also be that of an array's task, such as `123_4`.
pub fn job(id: &str, uid: Option<u32>) -> Result<TracedJob> {
    await_records(uid);
    let spool = Spool::from_environment();
    if let Some(found) = in_spool(&spool, id, uid)? {
        return Ok(found);
    }
    let (name, path) = (job_name(id), spool.path().display());
    let is_the_task =
        |path: &Path| Folder::open(path).ok().and_then(array_task_in).as_deref() == Some(id);
    let local = local_jobs().into_iter();
    let mut local =
        local.filter(|(job, path)| *job == name || id.contains('_') && is_the_task(path));
    match (local.next(), spool.path().exists()) {
        (Some((_, path)), _) => directory(&path),
        (None, true) => bail!(
            "{path} has no records of job {id} that you may read; a job that uses no RDMA leaves \
             none, and `pintop jobs` lists the others"
        ),
        (None, false) => bail!(
            "there is no ./pintop-{name}, and no spool at {path}; name the directory of `pintop \
             run`, or set PINTOP_SPOOL to your site's spool"
        ),
    }
}

pub fn in_spool(spool: &Spool, id: &str, uid: Option<u32>) -> Result<Option<TracedJob>> {
    let unreadable = || format!("cannot read {}", spool.path().display());
    let users = match spool.users() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        users => users.with_context(unreadable)?,
    };
    let (mut owners, mut folders) = (BTreeSet::new(), Vec::new());
    for user in users {
        let user = user.with_context(unreadable)?;
        if uid.is_none_or(|uid| uid == user.uid)
            && let Some(folder) = folder_of(&user, id)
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
    if folders.is_empty() {
        return Ok(None);
    }
    let name = format!("job {id}");
    let records = Directory::of_folders(folders).with_context(|| format!("cannot read {name}"))?;
    with_a_run(records, name, "the job may have only just started").map(Some)
}

/// An array's task has a job id of its own, which is the array's or a later one.
fn folder_of(user: &UserFolder, id: &str) -> Option<Folder> {
    if let Ok(folder) = user.job(job_name(id).as_ref()) {
        return Some(folder);
    }
    let array: u32 = id.split_once('_')?.0.parse().ok()?;
    let number = |name: OsString| Some((name.to_str()?.parse::<u32>().ok()?, name));
    let later: BTreeSet<_> = user.jobs().ok()?.into_iter().filter_map(number).collect();
    let mut later = later.into_iter().filter(|(number, _)| *number >= array);
    let is_it =
        |name: &OsString| user.job(name).ok().and_then(array_task_in).as_deref() == Some(id);
    user.job(&later.find(|(_, name)| is_it(name))?.1).ok()
}

fn with_a_run(records: Directory, name: String, hint: &str) -> Result<TracedJob> {
    if records.runs.is_empty() {
        for skipped in records.skipped.iter().take(MOST_SKIPPED) {
            output::warn(&format!("skipped {}: {}", skipped.file, skipped.reason));
        }
        bail!("{name} has no record of `pintop run`; {hint}");
    }
    Ok(TracedJob {
        records,
        name,
        neighbourhood: None,
        logs: Vec::new(),
    })
}
