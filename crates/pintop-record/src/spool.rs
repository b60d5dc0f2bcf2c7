//! Where a site keeps the records of all jobs: `SPOOL/UID/JOB/`.
//!
//! Anybody may make a directory in the spool, as in `/tmp`, and only its owner may enter it. If
//! somebody has taken the name of another's uid, that user gets `UID.RANDOM`. A directory counts
//! only if it belongs to the uid in its name.

use std::{
    ffi::{OsStr, OsString},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use rustix::{fs::Mode, process::geteuid};

use crate::{destination::random, folder::Folder};

const VARIABLE: &str = "PINTOP_SPOOL";
const DEFAULT: &str = "/var/spool/pintop";

#[derive(Clone, Debug)]
pub struct Spool {
    path: PathBuf,
}

/// One user's part of the spool.
#[derive(Debug)]
pub struct UserFolder {
    pub uid: u32,
    name: OsString,
    folder: Folder,
}

/// What pruning did to one user's jobs.
#[derive(Debug, Default)]
pub struct Pruned {
    pub removed: u64,
    /// Old jobs that are still there, each with the reason.
    pub kept: Vec<String>,
}

impl Spool {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn from_environment() -> Self {
        let named = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
        Self::at(named.unwrap_or(DEFAULT.into()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the directory for the records of one of the calling user's jobs, unless it is there.
    pub fn job_directory(&self, job: &str) -> io::Result<PathBuf> {
        let spool = Folder::open(&self.path)?;
        let mode = Mode::from_raw_mode(spool.status()?.st_mode);
        if mode.intersects(Mode::WGRP | Mode::WOTH) && !mode.contains(Mode::SVTX) {
            return Err(io::Error::other(format!(
                "users could replace each other's records in {}; it needs mode 1777",
                self.path.display()
            )));
        }
        let (user, name) = (own_folder(&spool)?, job_name(job));
        match user.folder.make_directory(name.as_ref()) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(self.path.join(user.name).join(name)),
        }
    }

    /// Those that the caller may read: for root all, and for anybody else their own. Each is opened
    /// when its turn comes, since a site can have more users than a process has descriptors. One
    /// that the caller should be able to read and cannot is an error.
    pub fn users(&self) -> io::Result<impl Iterator<Item = io::Result<UserFolder>> + use<>> {
        let (spool, caller) = (Folder::open(&self.path)?, geteuid());
        let mut names = spool.names()?;
        names.sort();
        let open = move |name: OsString| {
            let uid = uid_in(&name).filter(|uid| caller.is_root() || *uid == caller.as_raw())?;
            // Anybody may have put anything under that name.
            spool.has_directory_of(&name, uid).then_some(())?;
            match UserFolder::open(&spool, name.clone()) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    let hint = match caller.is_root() {
                        true => "; if the spool is on NFS, its export needs no_root_squash",
                        false => "",
                    };
                    let why = format!("{}: {error}{hint}", name.display());
                    Some(Err(io::Error::new(error.kind(), why)))
                }
                opened => opened.ok().map(Ok),
            }
        };
        Ok(names.into_iter().filter_map(open))
    }
}

fn own_folder(spool: &Folder) -> io::Result<UserFolder> {
    let uid = geteuid().as_raw();
    let usual = OsString::from(uid.to_string());
    match spool.make_directory(&usual) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    if let Ok(folder) = UserFolder::open(spool, usual) {
        return Ok(folder);
    }
    let mut names = spool.names()?;
    names.retain(|name| uid_in(name) == Some(uid));
    names.sort();
    let open = |name| UserFolder::open(spool, name);
    if let Some(folder) = names.into_iter().find_map(|name| open(name).ok()) {
        return Ok(folder);
    }
    let name = OsString::from(format!("{uid}.{:016x}", random()));
    spool.make_directory(&name)?;
    open(name)
}

fn uid_in(name: &OsStr) -> Option<u32> {
    name.to_str()?.split('.').next()?.parse().ok()
}

/// A job's id as the name of a directory.
pub fn job_name(job: &str) -> String {
    let name = job.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-");
    match name.is_empty() || name.starts_with('.') {
        true => format!("-{name}"),
        false => name,
    }
}

impl UserFolder {
    fn open(spool: &Folder, name: OsString) -> io::Result<Self> {
        let uid = uid_in(&name).ok_or(ErrorKind::InvalidData)?;
        let folder = spool.enter(&name, uid)?;
        Ok(Self { uid, name, folder })
    }

    /// The names of its jobs' directories, in no order.
    pub fn jobs(&self) -> io::Result<Vec<OsString>> {
        self.folder.names()
    }

    pub fn job(&self, name: &OsStr) -> io::Result<Folder> {
        self.folder.enter(name, self.uid)
    }

    /// Removes the jobs that have saved no record since `time`, in seconds since 1970. Each save
    /// is a rename, which dates the job's directory.
    pub fn prune(&self, time: f64) -> io::Result<Pruned> {
        let mut pruned = Pruned::default();
        for name in self.jobs()? {
            let Ok(job) = self.job(&name) else { continue };
            if job.status()?.st_mtime as f64 >= time {
                continue;
            }
            match self.remove(&name, &job) {
                Ok(()) => pruned.removed += 1,
                Err(error) => {
                    let path = Path::new(&self.name).join(name);
                    pruned.kept.push(format!("{}: {error}", path.display()));
                }
            }
        }
        Ok(pruned)
    }

    /// pintop makes no directory inside a job's, and goes into none.
    fn remove(&self, name: &OsStr, job: &Folder) -> io::Result<()> {
        let files = job.names()?;
        let removed: Vec<_> = files.iter().map(|file| job.remove_file(file)).collect();
        removed.into_iter().collect::<io::Result<()>>()?;
        self.folder.remove_empty_directory(name)
    }
}
