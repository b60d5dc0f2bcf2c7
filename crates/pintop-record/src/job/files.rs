//! The files in a job's directory.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
    sync::Arc,
};

use pintop_core::evidence::SchedulerAccount;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    folder::Folder,
    read::{Reader, Unreadable},
    write::ACCOUNT_EXTENSION,
};

/// Enough for the tasks of the largest job.
const LARGEST_ACCOUNT: u64 = 128 << 20;

/// A file that could not be used, or not all of it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

#[derive(Debug)]
pub(crate) struct JobFile {
    folder: Arc<Folder>,
    pub name: OsString,
}

impl JobFile {
    pub fn new(folder: Folder, name: &OsStr) -> Self {
        Self {
            folder: Arc::new(folder),
            name: name.into(),
        }
    }

    /// All but the drafts of records, and the pages that people keep beside them.
    pub fn all_in(folder: Folder) -> io::Result<Vec<Self>> {
        let (mut names, folder) = (folder.names()?, Arc::new(folder));
        names.retain(|name| {
            let name = name.as_encoded_bytes();
            !name.starts_with(b".") && !name.ends_with(b".html")
        });
        names.sort_unstable();
        let file = |name| Self {
            folder: folder.clone(),
            name,
        };
        Ok(names.into_iter().map(file).collect())
    }

    /// Whether it has the scheduler's account, and no record.
    pub fn is_account(&self) -> bool {
        Path::new(&self.name).extension() == Some(ACCOUNT_EXTENSION.as_ref())
    }

    pub fn account(&self) -> io::Result<SchedulerAccount> {
        let file = self.folder.file(&self.name)?;
        let file = file.ok_or(io::Error::other("it is not a regular file"))?;
        Ok(serde_json::from_reader(BufReader::new(
            file.take(LARGEST_ACCOUNT),
        ))?)
    }

    /// Opens it as a record; `None` if it is no regular file.
    pub fn open(&self) -> Result<Option<Reader<BufReader<File>>>, Unreadable> {
        let file = self.folder.file(&self.name)?;
        file.map(Reader::of_file).transpose()
    }

    pub fn skipped(&self, reason: impl ToString) -> Skipped {
        Skipped {
            file: self.name.to_string_lossy().into_owned(),
            reason: reason.to_string(),
        }
    }
}
