//! Sorts a directory's records into runs, since every step and rerun of a job writes to the same
//! one.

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
use rustc_hash::FxHashSet;

use super::files::{JobFile, Skipped};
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
    ranks: FxHashSet<u32>,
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

/// What the ranks of one launch have in common.
#[derive(PartialEq, Eq, Hash)]
struct Launch {
    job: Option<String>,
    attempt: u32,
    id: Option<String>,
    ranks: Option<u32>,
    has_ranks: bool,
}

struct RankInFile {
    header: Header,
    file: Arc<JobFile>,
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
        listed.sort_by(|a, b| a.header.started.total_cmp(&b.header.started));
        Self {
            runs: into_runs(listed),
            accounts,
            skipped,
        }
    }
}

fn into_runs(earliest_first: Vec<RankInFile>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut latest: HashMap<Launch, usize> = HashMap::new();
    for listed in earliest_first {
        let identity = &listed.header.identity;
        let launch = Launch {
            job: identity.job.clone(),
            attempt: identity.attempt,
            id: identity.launch.clone(),
            ranks: identity.ranks,
            has_ranks: identity.rank.is_some(),
        };
        let index = latest.entry(launch).or_insert(runs.len());
        if !(runs.get(*index)).is_some_and(|run| run.has_room_for(&listed.header)) {
            *index = runs.len();
            runs.push(Run::starting_with(&listed.header));
        }
        runs[*index].add(listed);
    }
    runs.iter_mut().for_each(Run::group_by_file);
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
    fn starting_with(header: &Header) -> Self {
        Self {
            first: header.clone(),
            updated: header.last_seen(),
            went_wrong: false,
            may_have_failed: false,
            hosts: BTreeSet::new(),
            first_to_die: None,
            ends: Vec::new(),
            files: Vec::new(),
            is_open: false,
            ranks: FxHashSet::default(),
        }
    }

    /// Some launchers give a launch no id, and others reuse theirs. A run has each rank once, and
    /// commands without ranks belong together if they ran at the same time.
    fn has_room_for(&self, header: &Header) -> bool {
        match header.identity.rank {
            Some(rank) => !self.ranks.contains(&rank),
            None => {
                header.started <= self.updated
                    || self.is_open && header.started < self.first.started + 1.0
            }
        }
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
        self.ranks.extend(header.identity.rank);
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
