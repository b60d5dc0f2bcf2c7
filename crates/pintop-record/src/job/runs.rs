//! A directory's records, as the runs that they belong to.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::Path,
    sync::Arc,
};

use pintop_core::{
    evidence::{Ending, SchedulerAccount},
    units::Pid,
};

use super::{
    files::{JobFile, Skipped},
    launches::{RankInFile, by_launch},
};
use crate::{
    folder::Folder,
    parallel,
    rank::{Header, Record},
    read::{Reader, Timelines, Unreadable},
};

#[derive(Debug, Default)]
pub struct Directory {
    /// The earliest first.
    pub runs: Vec<Run>,
    /// What the site's plugin has kept of what Slurm said.
    pub accounts: Vec<SchedulerAccount>,
    pub skipped: Vec<Skipped>,
}

/// The records of one launch. Times are seconds since 1970.
#[derive(Debug)]
pub struct Run {
    /// The header of its earliest record.
    pub first: Header,
    pub updated: f64,
    /// Some rank has no exit with status 0 on record.
    pub went_wrong: bool,
    /// Some rank ended badly, or had a failed call and no exit with status 0.
    pub may_have_failed: bool,
    pub hosts: BTreeSet<String>,
    /// The rank that was first to end badly without being told to.
    pub(crate) first_to_die: Option<Header>,
    pub(crate) ends: Vec<RecordedEnd>,
    pub files: Vec<RunFile>,
    /// Some rank's record does not reach its end.
    pub is_open: bool,
    /// torchrun has replaced its workers with those of a later run, and the job went on.
    pub was_restarted: bool,
    restart: u32,
}

/// A file, and which of its ranks belong to a run.
#[derive(Debug)]
pub struct RunFile {
    file: Arc<JobFile>,
    ranks: Vec<RankKey>,
}

/// Finds a rank again. Its place in the file will not do, since a running job replaces the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RankKey {
    rank: Option<u32>,
    parent: u32,
    started: f64,
}

/// What a file has of a run.
#[derive(Default)]
pub struct Loaded {
    pub ranks: Vec<Record>,
    /// The process that wrote the file.
    pub collector: Pid,
    pub skipped: Option<Skipped>,
}

/// How a rank ended, by its own record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordedEnd {
    pub rank: Option<u32>,
    pub ending: Option<Ending>,
    pub last_seen: f64,
}

impl Directory {
    /// Takes a directory of records, or one record. Only their headers are read.
    pub fn read(path: &Path) -> io::Result<Self> {
        if path.metadata()?.is_dir() {
            return Self::of_folders([Folder::open(path)?]);
        }
        let parent = path.parent().filter(|it| !it.as_os_str().is_empty());
        let folder = Folder::open(parent.unwrap_or(".".as_ref()))?;
        let file = JobFile::new(folder, path.file_name().unwrap_or_default());
        Ok(Self::of_files(vec![file]))
    }

    pub fn of_folders(folders: impl IntoIterator<Item = Folder>) -> io::Result<Self> {
        let mut files = Vec::new();
        for folder in folders {
            files.extend(JobFile::all_in(folder)?);
        }
        Ok(Self::of_files(files))
    }

    fn of_files(files: Vec<JobFile>) -> Self {
        let (of_slurm, files): (Vec<_>, Vec<_>) = files.into_iter().partition(JobFile::is_account);
        let headers = parallel::map(&files, |file| {
            let reader = file.open()?;
            Ok::<_, Unreadable>(reader.map(Reader::rank_headers))
        });
        let (mut listed, mut skipped) = (Vec::new(), Vec::new());
        for (file, headers) in files.into_iter().map(Arc::new).zip(headers) {
            match headers {
                Ok(Some(headers)) if headers.is_empty() => {
                    skipped.push(file.skipped("it is cut off before its first rank"))
                }
                Ok(headers) => {
                    listed.extend(headers.into_iter().flatten().map(|header| RankInFile {
                        header,
                        file: file.clone(),
                    }))
                }
                Err(error) => skipped.push(file.skipped(error)),
            }
        }
        let mut accounts = Vec::new();
        for file in of_slurm {
            match file.account() {
                Ok(account) => accounts.push(account),
                Err(error) => skipped.push(file.skipped(error)),
            }
        }
        Self {
            runs: into_runs(listed),
            accounts,
            skipped,
        }
    }
}

fn into_runs(listed: Vec<RankInFile>) -> Vec<Run> {
    let mut runs: Vec<Run> = by_launch(listed).into_iter().map(Run::of).collect();
    let mut next_restart = HashMap::new();
    for run in runs.iter_mut().rev() {
        let identity = &run.first.identity;
        let job = (identity.job.clone(), identity.launch.clone());
        run.was_restarted = next_restart.insert(job, run.restart) > Some(run.restart);
    }
    runs
}

impl RankKey {
    pub fn of(header: &Header) -> Self {
        Self {
            rank: header.identity.rank,
            parent: header.parent.0,
            started: header.started,
        }
    }
}

impl Run {
    /// `ranks` is not empty, and has the earliest first.
    fn of(ranks: Vec<RankInFile>) -> Self {
        let header = &ranks[0].header;
        let mut run = Self {
            first: header.clone(),
            updated: header.last_seen(),
            went_wrong: false,
            may_have_failed: false,
            hosts: BTreeSet::new(),
            first_to_die: None,
            ends: Vec::new(),
            files: Vec::new(),
            is_open: false,
            was_restarted: false,
            restart: 0,
        };
        ranks.into_iter().for_each(|rank| run.add(rank));
        run.group_by_file();
        run
    }

    fn add(&mut self, RankInFile { header, file }: RankInFile) {
        self.updated = self.updated.max(header.last_seen());
        self.ends.push(RecordedEnd {
            rank: header.identity.rank,
            ending: header.ending,
            last_seen: header.last_seen(),
        });
        self.went_wrong |= header.ending.is_none_or(Ending::is_bad);
        self.may_have_failed |= match header.ending {
            Some(ending) => ending.is_bad(),
            None => header.has_failed_calls || !header.ended_unseen,
        };
        self.is_open |= !header.is_over();
        self.restart = self.restart.max(header.identity.restart);
        let has_died = (header.ending).is_some_and(|it| it.is_bad() && !it.was_told_to());
        if has_died
            && (self.first_to_die.as_ref()).is_none_or(|it| header.last_seen() < it.last_seen())
        {
            self.first_to_die = Some(header.clone());
        }
        self.files.push(RunFile {
            file,
            ranks: vec![RankKey::of(&header)],
        });
        self.hosts.insert(header.host);
    }

    fn group_by_file(&mut self) {
        self.files.sort_by(|a, b| a.file.name.cmp(&b.file.name));
        self.files.dedup_by(|next, kept| {
            let is_same = Arc::ptr_eq(&next.file, &kept.file);
            if is_same {
                kept.ranks.append(&mut next.ranks);
            }
            is_same
        });
    }

    pub fn record_count(&self) -> usize {
        self.files.iter().map(RunFile::record_count).sum()
    }

    /// A file at a time, so that memory does not follow the size of the job. A file that is not
    /// whole gives its ranks, and then the reason.
    pub fn records(&self) -> impl Iterator<Item = Result<Record, Skipped>> {
        self.files.iter().flat_map(|file| {
            let loaded = file.load(Timelines::Skip);
            (loaded.ranks.into_iter().map(Ok)).chain(loaded.skipped.map(Err))
        })
    }
}

impl RunFile {
    pub fn record_count(&self) -> usize {
        self.ranks.len()
    }

    pub fn load(&self, timelines: Timelines) -> Loaded {
        let skipped = |reason: String| Some(self.file.skipped(reason));
        let reader = self
            .file
            .open()
            .and_then(|it| it.ok_or(Unreadable::Foreign));
        let contents = match reader {
            Ok(reader) => reader.contents(timelines),
            Err(error) => {
                return Loaded {
                    skipped: skipped(error.to_string()),
                    ..Loaded::default()
                };
            }
        };
        let mut ranks = contents.record.ranks;
        ranks.retain(|rank| self.ranks.contains(&RankKey::of(&rank.header)));
        Loaded {
            skipped: match contents.fault {
                Some(fault) => skipped(format!("{fault}; the lines before it were used")),
                None if ranks.iter().any(|rank| rank.is_cut_off) => {
                    skipped("it is cut off; its whole lines were used".into())
                }
                None => None,
            },
            collector: contents.record.collector,
            ranks,
        }
    }
}
