//! Where records are written, so that no other user can read or replace them.

use std::{
    fs::{self, DirBuilder, File},
    hash::{BuildHasher, RandomState},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::process::geteuid;

/// Makes the directory, or takes it if it is the caller's or root's. If another user has made it
/// first, which they can in a shared working directory, it is `DIRECTORY.UID` instead.
pub fn own_directory(wanted: &Path) -> io::Result<PathBuf> {
    if make_or_own(wanted)? {
        return Ok(wanted.into());
    }
    let uid = geteuid().as_raw();
    for suffix in [uid.to_string(), format!("{uid}.{:x}", random())] {
        let other = wanted.components().as_path().with_added_extension(suffix);
        match make_or_own(&other) {
            Ok(true) => return Ok(other),
            Ok(false) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            // Nobody can have taken a name where we cannot make one, so it was meant.
            Err(_) => break,
        }
    }
    Ok(wanted.into())
}

fn make_or_own(directory: &Path) -> io::Result<bool> {
    directory.parent().map(fs::create_dir_all).transpose()?;
    match DirBuilder::new().mode(0o700).create(directory) {
        Err(_) if directory.is_dir() => {}
        made => return made.map(|()| true),
    }
    let link = directory.components().as_path().symlink_metadata()?;
    let owners = [link.uid(), directory.metadata()?.uid()];
    let are_ours = |ours: u32| owners.iter().all(|it| [0, ours].contains(it));
    // A file system may show our files under another id, and a new file tells which.
    let shown_as = || {
        let (draft, file) = new_draft(directory)?;
        let owner = file.metadata().map(|about| about.uid());
        fs::remove_file(draft).and(owner)
    };
    Ok(are_ours(geteuid().as_raw()) || shown_as().is_ok_and(are_ours))
}

/// The standard library takes a hasher's keys from the kernel's random source.
pub fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// A file that only we can read, under a name that nobody can have foreseen or linked elsewhere.
/// Readers pass over a name that begins with a dot.
fn new_draft(directory: &Path) -> io::Result<(PathBuf, File)> {
    let draft = directory.join(format!(".{:016x}.new", random()));
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)?;
    Ok((draft, file))
}

/// Replaces the file whole, by a rename. That needs no locks or appends, which NFS and Lustre do
/// badly, and a reader always finds a complete version.
pub fn replace(directory: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let (draft, mut file) = match new_draft(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            make_or_own(directory).and_then(|_| new_draft(directory))
        }
        made => made,
    }?;
    (file.write_all(bytes))
        .and_then(|()| fs::rename(&draft, directory.join(name)))
        .inspect_err(|_| _ = fs::remove_file(&draft))
}
