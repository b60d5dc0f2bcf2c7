//! A directory that is held open, so that nobody can swap it for another while it is read.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};

const DIRECTORY: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::CLOEXEC);

/// Directory walkers go by path, and a user could put a link on that path between two of root's
/// calls. So this goes by descriptor.
#[derive(Debug)]
pub struct Folder {
    descriptor: OwnedFd,
    /// In the spool, the user whose it is. Links, and whatever belongs to another, are refused.
    owner: Option<u32>,
}

impl Folder {
    /// A directory that the caller named and so trusts. Links are followed.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            descriptor: fs::open(path, DIRECTORY, Mode::empty())?,
            owner: None,
        })
    }

    /// A directory in this one, which must be no link and belong to `owner`.
    pub(crate) fn enter(&self, name: &OsStr, owner: u32) -> io::Result<Self> {
        let flags = DIRECTORY | OFlags::NOFOLLOW;
        let folder = Self {
            descriptor: fs::openat(&self.descriptor, name, flags, Mode::empty())?,
            owner: Some(owner),
        };
        folder.check_owner(&folder.status()?)?;
        Ok(folder)
    }

    /// Whether that name is a directory of that user's, and no link.
    pub(crate) fn has_directory_of(&self, name: &OsStr, owner: u32) -> bool {
        fs::statat(&self.descriptor, name, AtFlags::SYMLINK_NOFOLLOW)
            .is_ok_and(|it| it.st_uid == owner && FileType::from_raw_mode(it.st_mode).is_dir())
    }

    pub(crate) fn status(&self) -> io::Result<Stat> {
        Ok(fs::fstat(&self.descriptor)?)
    }

    /// In no order.
    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(&self.descriptor)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        Ok(names)
    }

    /// `None` if it is no regular file. A named pipe does not make it wait.
    pub(crate) fn file(&self, name: &OsStr) -> io::Result<Option<File>> {
        let mut flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        flags.set(OFlags::NOFOLLOW, self.owner.is_some());
        let file = match fs::openat(&self.descriptor, name, flags, Mode::empty()) {
            // A link, or a socket.
            Err(rustix::io::Errno::LOOP | rustix::io::Errno::NXIO) => return Ok(None),
            opened => opened?,
        };
        let status = fs::fstat(&file)?;
        self.check_owner(&status)?;
        let is_regular = FileType::from_raw_mode(status.st_mode).is_file();
        Ok(is_regular.then(|| file.into()))
    }

    /// Only its owner can enter it.
    pub(crate) fn make_directory(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::mkdirat(&self.descriptor, name, Mode::RWXU)?)
    }

    /// Removes a link, and never what it leads to.
    pub(crate) fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.descriptor, name, AtFlags::empty())?)
    }

    pub(crate) fn remove_empty_directory(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.descriptor, name, AtFlags::REMOVEDIR)?)
    }

    fn check_owner(&self, status: &Stat) -> io::Result<()> {
        match self.owner {
            Some(owner) if owner != status.st_uid => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it belongs to another user",
            )),
            _ => Ok(()),
        }
    }
}
