//! Why some input was not read, and the limits that input must keep within.

use std::io;

/// In a directory or an archive: two for each rank of the largest jobs.
pub const MAX_FILES: usize = 500_000;
/// Archives and compression within each other. A zip of a `.tar.gz` of gzipped logs has four.
pub const MAX_LAYERS: usize = 6;
/// What one compressed file or archive may unpack to.
pub const MAX_UNPACKED_GB: u64 = 100;
/// The headers of one member of a tar archive, which are read into memory.
pub const MAX_HEADER_MB: u64 = 1;
/// The list of a zip's members, and the names of all members of any archive, which are too.
pub const MAX_NAMES_MB: u64 = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}")]
    Unreadable(String, io::Error),
    #[error("{0} is {1}")]
    NotText(String, &'static str),
    /// What came before the damage has been read.
    #[error("{0} could be read only in part: {1}")]
    CutShort(String, io::Error),
    #[error("{0} holds more than {MAX_FILES} files; name the job's own")]
    TooMany(String),
    #[error("{0} is packed more than {MAX_LAYERS} times over; unpack it first")]
    TooDeep(String),
    #[error("{0} unpacks to more than {MAX_UNPACKED_GB} GB; the rest was not read")]
    TooLarge(String),
    #[error("{0} has a header of more than {MAX_HEADER_MB} MB; the rest was not read")]
    HeaderTooLarge(String),
    #[error("{0} has more than {MAX_NAMES_MB} MB of file names; unpack the job's own files")]
    NamesTooLarge(String),
}

impl Error {
    pub fn file(&self) -> &str {
        match self {
            Self::Unreadable(file, _) | Self::CutShort(file, _) | Self::NotText(file, _) => file,
            Self::TooMany(file) | Self::TooDeep(file) | Self::TooLarge(file) => file,
            Self::HeaderTooLarge(file) | Self::NamesTooLarge(file) => file,
        }
    }
}
