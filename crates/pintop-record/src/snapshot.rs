//! Files of snapshots, which have one JSON object on each line. Fields are only ever added, so that
//! every later release opens what this one wrote.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use pintop_core::{evidence::Snapshot, units::Bytes};

const FORMAT: u32 = Snapshot::FORMAT;
/// Room for 50,000 nodes with eight adapters each.
const LARGEST_FILE: Bytes = Bytes::gib(1);

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct LoadError {
    pub path: PathBuf,
    pub problem: Unreadable,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is larger than {LARGEST_FILE}, the most that pintop reads as snapshots")]
    TooLarge,
    #[error("it is not a snapshot; `pintop check --save FILE` writes one")]
    NotOne,
    #[error(
        "it is a snapshot of format {0}, and this pintop reads up to {FORMAT}; use a newer pintop"
    )]
    Newer(u32),
    #[error("the snapshot is cut off at line {0}")]
    CutOff(usize),
    #[error("the snapshot is damaged: {0}")]
    Damaged(serde_json::Error),
}

/// Every snapshot in a file; at least one.
pub fn load(path: &Path) -> Result<Vec<Snapshot>, LoadError> {
    read(path).map_err(|problem| LoadError {
        path: path.to_owned(),
        problem,
    })
}

fn read(path: &Path) -> Result<Vec<Snapshot>, Unreadable> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    if file
        .metadata()
        .is_ok_and(|about| about.len() > LARGEST_FILE.0)
    {
        return Err(Unreadable::TooLarge);
    }
    let mut file = file.take(LARGEST_FILE.0 + 1);
    file.by_ref().take(4096).read_to_end(&mut bytes)?;
    if !matches!(
        without_bom(&bytes).trim_ascii_start().first(),
        Some(b'{' | b'[')
    ) {
        return Err(Unreadable::NotOne);
    }
    file.read_to_end(&mut bytes)?;
    match file.limit() {
        0 => Err(Unreadable::TooLarge),
        _ => parse(&bytes),
    }
}

/// Takes objects one after another, however they are indented, or an array of them.
pub fn parse(bytes: &[u8]) -> Result<Vec<Snapshot>, Unreadable> {
    let bytes = without_bom(bytes);
    let format = format_of(bytes).ok_or(Unreadable::NotOne)?;
    if format > FORMAT {
        return Err(Unreadable::Newer(format));
    }
    let parsed: serde_json::Result<Vec<Snapshot>> = match bytes.trim_ascii_start().first() {
        Some(b'[') => serde_json::from_slice(bytes),
        _ => serde_json::Deserializer::from_slice(bytes)
            .into_iter()
            .collect(),
    };
    let snapshots = parsed.map_err(|error| match error.is_eof() {
        true => Unreadable::CutOff(error.line()),
        false => Unreadable::Damaged(error),
    })?;
    let mut formats = snapshots.iter().map(|one| one.pintop_snapshot);
    match formats.find(|format| !(1..=FORMAT).contains(format)) {
        Some(0) => Err(Unreadable::NotOne),
        Some(format) => Err(Unreadable::Newer(format)),
        None => Ok(snapshots),
    }
}

/// The format of the first snapshot in some text; `None` if there is no snapshot in it.
pub fn format_of(bytes: &[u8]) -> Option<u32> {
    const KEY: &[u8] = b"\"pintop_snapshot\"";
    let after = &bytes[memchr::memmem::find(bytes, KEY)? + KEY.len()..];
    let value = after
        .trim_ascii_start()
        .strip_prefix(b":")?
        .trim_ascii_start();
    let digits = value.split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// One line of a file, without its end.
pub fn to_line(snapshot: &Snapshot) -> String {
    serde_json::to_string(snapshot).expect("a snapshot has only string keys")
}

/// Some editors put a byte order mark at the start of a file.
fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
