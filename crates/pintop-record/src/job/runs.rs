//! Sorts a directory's records into runs, since every step and rerun of a job writes to the same
//! one.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use pintop_core::evidence::Ending;
use schemars::JsonSchema;
use serde::Serialize;

use crate::record::{Header, Record, read_header};

/// A file that could not be used, or not all of it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

#[derive(Debug, Default)]
pub struct Directory {
    /// The earliest first.
    pub runs: Vec<Run>,
    pub skipped: Vec<Skipped>,
}

/// The records of one launch. Times are seconds since 1970.
#[derive(Debug)]
pub struct Run {
    /// The header of its earliest record.
    pub first: Header,
    pub updated: f64,
    pub went_wrong: bool,
    pub files: Vec<PathBuf>,
    is_open: bool,
    ranks: HashSet<u32>,
}

impl Directory {
    /// Takes a directory of records, or one record. Only their first lines are read.
    pub fn read(path: &Path) -> io::Result<Self> {
        let files: Vec<PathBuf> = match path.metadata()?.is_dir() {
            true => fs::read_dir(path)?
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<_>>()?,
            false => vec![path.to_owned()],
        };
        let (mut directory, mut headers) = (Self::default(), Vec::new());
        let is_draft = |file: &Path| {
            file.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        // People keep the page that `report` writes beside its records.
        let is_page = |file: &Path| file.extension().is_some_and(|end| end == "html");
        for file in files
            .into_iter()
            .filter(|file| !is_draft(file) && !is_page(file) && file.is_file())
        {
            match read_header(&file) {
                Ok(header) => headers.push((header, file)),
                Err(error) => directory.skipped.push(Skipped::new(&file, &error)),
            }
        }
        directory.skipped.sort_by(|a, b| a.file.cmp(&b.file));
        headers.sort_by(|a, b| {
            a.0.started
                .total_cmp(&b.0.started)
                .then_with(|| a.1.cmp(&b.1))
        });
        for (header, file) in headers {
            let latest_alike = directory
                .runs
                .iter()
                .rposition(|run| run.is_launched_like(&header));
            let index = latest_alike
                .filter(|index| directory.runs[*index].has_room_for(&header))
                .unwrap_or_else(|| {
                    let (first, updated) = (header.clone(), header.updated);
                    directory.runs.push(Run {
                        first,
                        updated,
                        went_wrong: false,
                        files: Vec::new(),
                        is_open: false,
                        ranks: HashSet::new(),
                    });
                    directory.runs.len() - 1
                });
            let run = &mut directory.runs[index];
            run.updated = run.updated.max(header.updated);
            run.went_wrong |= header.ending.is_none_or(Ending::is_bad);
            run.is_open |= header.ending.is_none();
            run.ranks.extend(header.identity.rank);
            run.files.push(file);
        }
        Ok(directory)
    }
}

impl Run {
    fn is_launched_like(&self, header: &Header) -> bool {
        let (ours, theirs) = (&self.first.identity, &header.identity);
        (&ours.job, &ours.launch, ours.ranks, ours.rank.is_some())
            == (
                &theirs.job,
                &theirs.launch,
                theirs.ranks,
                theirs.rank.is_some(),
            )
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

    /// One at a time, so that memory does not follow the size of the job.
    pub fn records(&self) -> impl Iterator<Item = Result<Record, Skipped>> {
        self.files
            .iter()
            .map(|file| Record::load(file).map_err(|error| Skipped::new(file, &error)))
    }
}

impl Skipped {
    pub(super) fn new(file: &Path, reason: &impl ToString) -> Self {
        Self {
            file: file
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            reason: reason.to_string(),
        }
    }
}
