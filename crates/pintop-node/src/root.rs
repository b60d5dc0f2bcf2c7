//! The file system that readers start from: `/`, or a tree of fixtures.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use bstr::ByteVec;
use pintop_core::units::Bytes;
use procfs_core::FromBufRead;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub cause: io::Error,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self {
            path: path.to_owned(),
            cause,
        }
    }

    /// Whether the process or device has gone.
    pub fn is_gone(&self) -> bool {
        matches!(
            self.cause.raw_os_error(),
            Some(libc::ENOENT | libc::ESRCH | libc::ENODEV)
        )
    }
}

#[derive(Clone, Debug)]
pub struct Root(PathBuf);

impl Root {
    pub fn live() -> Self {
        Self::at("/")
    }

    pub fn at(directory: impl Into<PathBuf>) -> Self {
        Self(directory.into())
    }

    /// Whether system calls describe the same machine as the files do.
    pub fn is_live(&self) -> bool {
        self.0 == Path::new("/")
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    pub fn text(&self, path: &str) -> Result<String> {
        let path = self.path(path);
        Ok(fs::read(&path)
            .map_err(Error::at(&path))?
            .into_string_lossy())
    }

    /// A file of procfs. Names in these files need not be UTF-8, which the parsers require.
    pub(crate) fn parsed<T: FromBufRead>(&self, path: &str) -> Result<T> {
        self.parse(path, &self.text(path)?)
    }

    pub(crate) fn parse<T: FromBufRead>(&self, path: &str, text: &str) -> Result<T> {
        T::from_buf_read(text.as_bytes())
            .map_err(|error| Error::at(&self.path(path))(io::Error::other(error)))
    }

    /// A one-line file, as sysfs has them.
    pub fn line(&self, path: &str) -> Option<String> {
        Some(self.text(path).ok()?.trim().to_owned())
    }

    pub fn number(&self, path: &str) -> Option<u64> {
        self.line(path)?.parse().ok()
    }

    /// The sorted names in a directory; none if it cannot be read.
    pub fn names(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory))
            .into_iter()
            .flatten()
            .flatten();
        let mut names: Vec<_> = entries
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    pub fn link(&self, path: &str) -> Option<String> {
        Some(
            fs::read_link(self.path(path))
                .ok()?
                .to_string_lossy()
                .into_owned(),
        )
    }
}

/// The rest of the line that begins with `key` and a colon or white space.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let begins_a_line = |at: &usize| *at == 0 || text.as_bytes()[at - 1] == b'\n';
    let places = memchr::memmem::find_iter(text.as_bytes(), key).filter(begins_a_line);
    let mut rests = places.filter_map(|at| text[at + key.len()..].strip_prefix([':', ' ', '\t']));
    Some(rests.next()?.split('\n').next()?.trim())
}

/// The first word of such a line, as a number.
pub(crate) fn number(text: &str, key: &str) -> Option<u64> {
    field(text, key)?.split_whitespace().next()?.parse().ok()
}

pub(crate) fn kib(text: &str, key: &str) -> Option<Bytes> {
    number(text, key).map(Bytes::kib)
}
