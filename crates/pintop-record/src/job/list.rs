//! The jobs in a spool, from the first lines of their files.

use std::{collections::BTreeMap, io};

use pintop_core::{
    finding::Confidence,
    judge,
    judge::job::{Digest, State},
};

use super::{files::JobFile, summary::SILENT_FOR_GOOD};
use crate::{folder::Folder, line::NodeHeader, parallel, read::Timelines, spool::Spool};

/// A job's latest attempt. Times are seconds since 1970.
#[derive(Clone, Debug)]
pub struct Listed {
    pub job: String,
    pub array_task: Option<String>,
    pub uid: u32,
    pub command: String,
    pub started: f64,
    pub updated: f64,
    pub nodes: usize,
    /// `None` if none of its files can be read.
    pub digest: Option<Digest>,
    /// The host of the rank that failed first.
    pub first_host: Option<String>,
    /// False if the scheduler may know more of how it ended than the digest does.
    pub is_settled: bool,
}

/// The jobs of the users that are `wanted`, in no order.
pub fn list(spool: &Spool, wanted: impl Fn(u32) -> bool, now: f64) -> io::Result<Vec<Listed>> {
    // A user can have two directories, if two nodes each made one at once.
    let mut by_user: BTreeMap<u32, BTreeMap<String, Files>> = BTreeMap::new();
    for user in spool.users()? {
        let Some(user) = Some(user?).filter(|user| wanted(user.uid)) else {
            continue;
        };
        // One user's directory that changes under us must not hide the others'.
        let names = user.jobs().unwrap_or_default();
        let read = parallel::map(&names, |name| user.job(name).map(Files::read));
        let jobs = by_user.entry(user.uid).or_default();
        for (name, mut files) in names
            .iter()
            .zip(read.into_iter().map(Result::unwrap_or_default))
        {
            let job = jobs.entry(name.to_string_lossy().into_owned()).or_default();
            job.headers.append(&mut files.headers);
            job.has_unreadable |= files.has_unreadable;
            job.has_account |= files.has_account;
        }
    }
    let of_user = |(uid, jobs): (u32, BTreeMap<String, Files>)| {
        let jobs = jobs.into_iter();
        jobs.filter_map(move |(job, files)| files.listed(job, uid, now))
    };
    Ok(by_user.into_iter().flat_map(of_user).collect())
}

impl Listed {
    /// The job whose records are in that directory, if any are.
    pub fn of(folder: Folder, job: String, uid: u32, now: f64) -> Option<Self> {
        Files::read(folder).listed(job, uid, now)
    }
}

/// What Slurm calls the job in that directory, if it is a task of an array.
pub fn array_task_in(folder: Folder) -> Option<String> {
    let files = JobFile::all_in(folder).ok()?;
    let reader = files.iter().find_map(|file| file.open().ok().flatten());
    reader?.header.array_task
}

/// Those of one job.
#[derive(Default)]
struct Files {
    headers: Vec<NodeHeader>,
    has_unreadable: bool,
    has_account: bool,
}

impl Files {
    fn read(folder: Folder) -> Self {
        let mut files = Self::default();
        for file in JobFile::all_in(folder).unwrap_or_default() {
            if file.is_account() {
                files.has_account = true;
                continue;
            }
            match file.open() {
                Ok(Some(reader)) if reader.header.digest.is_some() => {
                    files.headers.push(reader.header);
                }
                Ok(Some(reader)) => {
                    let header = reader.header.clone();
                    let digest = Some(reader.contents(Timelines::Skip).record.digest());
                    files.headers.push(NodeHeader { digest, ..header });
                }
                Ok(None) => {}
                Err(_) => files.has_unreadable = true,
            }
        }
        files
    }

    fn listed(mut self, job: String, uid: u32, now: f64) -> Option<Listed> {
        if self.headers.is_empty() && !self.has_unreadable {
            return None;
        }
        let digest_of = |header: &NodeHeader| {
            let mut digest = header.digest.unwrap_or_default();
            if digest.state == State::Open && now - header.updated > SILENT_FOR_GOOD {
                digest.state = State::Unknown;
            }
            digest
        };
        let latest = self.headers.iter().map(|it| it.attempt).max();
        self.headers.retain(|it| Some(it.attempt) == latest);
        self.headers.sort_by(|a, b| a.started.total_cmp(&b.started));
        let digests: Vec<Digest> = self.headers.iter().map(digest_of).collect();
        let digest = (!digests.is_empty()).then(|| judge(&digests[..]));
        let failed_at = digest.and_then(|it| it.failed_at);
        let first =
            (digests.iter()).position(|it| failed_at.is_some() && it.failed_at == failed_at);
        let shown = self.headers.get(first.unwrap_or(0));
        let mut hosts: Vec<&str> = self.headers.iter().map(|it| it.host.as_str()).collect();
        hosts.sort_unstable();
        hosts.dedup();
        let is_known = |it: &Digest| it.state == State::Finished;
        Some(Listed {
            job,
            array_task: shown.and_then(|it| it.array_task.clone()),
            uid,
            command: shown.map(|it| it.command.clone()).unwrap_or_default(),
            started: self.headers.first().map_or(0.0, |it| it.started),
            updated: self.headers.iter().map(|it| it.updated).fold(0.0, f64::max),
            nodes: hosts.len(),
            digest,
            first_host: first.map(|place| self.headers[place].host.clone()),
            is_settled: !self.has_account && digests.iter().all(is_known)
                || digest.is_none_or(|it| {
                    it.state == State::Failed && it.confidence > Some(Confidence::Possible)
                }),
        })
    }
}
