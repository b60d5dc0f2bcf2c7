//! The jobs in a spool, from the first lines of their files.

use std::{collections::BTreeMap, ffi::OsStr, io};

use pintop_core::{
    judge,
    judge::job::{Digest, State},
};

use super::{runs::RecordFile, summary::SILENT_FOR_GOOD};
use crate::{
    line::NodeHeader,
    parallel,
    read::Timelines,
    spool::{Spool, UserFolder},
};

/// Times are seconds since 1970.
#[derive(Clone, Debug)]
pub struct Listed {
    pub job: String,
    pub uid: u32,
    pub command: String,
    pub started: f64,
    pub updated: f64,
    pub nodes: usize,
    /// `None` if none of its files can be read.
    pub digest: Option<Digest>,
}

/// The jobs of the users that are `wanted`, in no order.
pub fn list(spool: &Spool, wanted: impl Fn(u32) -> bool, now: f64) -> io::Result<Vec<Listed>> {
    // A user can have two directories, if two nodes each made one at once.
    let mut by_user: BTreeMap<u32, BTreeMap<String, Files>> = BTreeMap::new();
    for user in spool.users()?.filter(|user| wanted(user.uid)) {
        // One user's unreadable directory must not hide the others'.
        let names = user.jobs().unwrap_or_default();
        let read = parallel::map(&names, |name| Files::read(&user, name));
        let jobs = by_user.entry(user.uid).or_default();
        for (name, mut files) in names.iter().zip(read) {
            let job = jobs.entry(name.to_string_lossy().into_owned()).or_default();
            job.headers.append(&mut files.headers);
            job.has_unreadable |= files.has_unreadable;
        }
    }
    let of_user = |(uid, jobs): (u32, BTreeMap<String, Files>)| {
        let jobs = jobs.into_iter();
        jobs.filter_map(move |(job, files)| files.listed(job, uid, now))
    };
    Ok(by_user.into_iter().flat_map(of_user).collect())
}

/// Those of one job.
#[derive(Default)]
struct Files {
    headers: Vec<NodeHeader>,
    has_unreadable: bool,
}

impl Files {
    fn read(user: &UserFolder, job: &OsStr) -> Self {
        let mut files = Self::default();
        let all = user.job(job).and_then(RecordFile::all_in);
        for file in all.unwrap_or_default() {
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
                digest.state = State::EndedFromOutside;
            }
            digest
        };
        self.headers.sort_by(|a, b| a.started.total_cmp(&b.started));
        let digests: Vec<Digest> = self.headers.iter().map(digest_of).collect();
        let failed = digests.iter().position(|it| it.state == State::Failed);
        let shown = self.headers.get(failed.unwrap_or(0));
        let mut hosts: Vec<&str> = self.headers.iter().map(|it| it.host.as_str()).collect();
        hosts.sort_unstable();
        hosts.dedup();
        Some(Listed {
            job,
            uid,
            command: shown.map(|it| it.command.clone()).unwrap_or_default(),
            started: self.headers.first().map_or(0.0, |it| it.started),
            updated: self.headers.iter().map(|it| it.updated).fold(0.0, f64::max),
            nodes: hosts.len(),
            digest: (!digests.is_empty()).then(|| judge(&digests[..])),
        })
    }
}
