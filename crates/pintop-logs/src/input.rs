//! Files, directories and gzip.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use regex::bytes::Regex;

use crate::{
    Account, Given, catalog::regex, prefix::number, reason, recognise::FilePart, scan::scan,
    tally::Tally,
};

/// Two for each rank of the largest jobs.
const MOST_FILES: usize = 500_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}")]
    Unreadable(String, io::Error),
    #[error("{0} is {1}")]
    NotText(String, &'static str),
    /// What came before the damage has been read.
    #[error("{0} could be read only in part: {1}")]
    CutShort(String, io::Error),
    #[error("{0} holds more than {MOST_FILES} files; name the job's own directory")]
    TooMany(String),
}

/// The file, or the regular files under the directory, in the order of their names.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let unreadable = |path: &Path, error| Error::Unreadable(path.display().to_string(), error);
    if !fs::metadata(path)
        .map_err(|error| unreadable(path, error))?
        .is_dir()
    {
        return Ok(vec![path.to_owned()]);
    }
    let (mut found, mut directories) = (Vec::new(), vec![path.to_owned()]);
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(&directory).map_err(|error| unreadable(&directory, error))? {
            let entry = entry.map_err(|error| unreadable(&directory, error))?;
            // A link to a directory could lead in a circle.
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => directories.push(entry.path()),
                false => found.extend(Some(entry.path()).filter(|path| path.is_file())),
            }
            if found.len() + directories.len() > MOST_FILES {
                return Err(Error::TooMany(path.display().to_string()));
            }
        }
    }
    found.sort();
    Ok(found)
}

const NOT_TEXT: &[(&[u8], &str)] = &[
    (
        b"\xfd7zXZ",
        "compressed with xz; pipe it in through `xzcat`",
    ),
    (
        b"\x28\xb5\x2f\xfd",
        "compressed with zstd; pipe it in through `zstdcat`",
    ),
    (b"BZh9", "compressed with bzip2; pipe it in through `bzcat`"),
    (
        b"PK\x03\x04",
        "a zip archive; pipe it in through `unzip -p`",
    ),
    (b"\x7fELF", "a program or a core dump, not a log"),
    (b"%PDF", "a PDF; pipe it in through `pdftotext FILE -`"),
    (b"\x89PNG", "an image, not a log"),
    (
        br#"{"format":"pintop-record""#,
        "a record of `pintop run`, which tells more than a log; use `pintop report`",
    ),
    (
        br#"{"pintop_snapshot""#,
        "a snapshot, not a log; give it with --snapshot",
    ),
];

/// Everything that has been read about one job.
#[derive(Debug, Default)]
pub struct Logs {
    names: Vec<String>,
    bytes: u64,
    tally: Tally,
}

impl Logs {
    /// Reads plain or gzipped text. `name` is for quotations, and gives the rank if it is like
    /// `rank.12/stderr`.
    pub fn read(&mut self, name: &str, mut reader: impl Read + Send) -> Result<(), Error> {
        static RANK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[^a-z])rank[._-]?(\d+)"));
        let mut start = Vec::new();
        reader
            .by_ref()
            .take(32)
            .read_to_end(&mut start)
            .map_err(|error| Error::Unreadable(name.into(), error))?;
        if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(Error::NotText(name.into(), what));
        }
        let whole = start.as_slice().chain(reader);
        let plain: Box<dyn Read + Send> = if start.starts_with(b"\x1f\x8b") {
            Box::new(MultiGzDecoder::new(whole))
        } else {
            Box::new(whole)
        };
        let rank = name
            .contains("rank")
            .then(|| number(&RANK.captures(name.as_bytes())?[1]))
            .flatten();
        let source = FilePart {
            file: self.names.len(),
            rank,
            offset: 0,
        };
        self.names.push(name.to_owned());
        let (bytes, error) = scan(DecodeReaderBytes::new(plain), source, &mut self.tally);
        self.bytes += bytes;
        error.map_or(Ok(()), |error| Err(Error::CutShort(name.into(), error)))
    }

    /// How much text there was.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn account(&self, given: &Given) -> Account {
        reason::account(&self.tally.groups(), &self.names, given)
    }
}
