//! The preloaded library, which the program carries inside itself.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use pintop_abi::link::{LIBRARY_DESCRIPTOR, LIBRARY_NAME};
use pintop_node::mappings::Mapping;
use rustix::fs::{MemfdFlags, SealFlags, StatVfsMountFlags};

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpintop_preload.so"));

/// A copy that a job can load.
pub(crate) struct Installed {
    pub path: PathBuf,
    /// If the copy is in memory, the path works while this is open.
    pub descriptor: Option<OwnedFd>,
}

/// The copy is a small file in a directory of the user's own. It stays there, since a process of
/// the job may start another program at any later time.
pub(crate) fn install() -> io::Result<Installed> {
    if let Some(path) = ["/dev/shm", "/tmp"].into_iter().find_map(as_file_under) {
        return Ok(Installed {
            path,
            descriptor: None,
        });
    }
    let file = File::from(rustix::io::fcntl_dupfd_cloexec(
        in_memory()?,
        LIBRARY_DESCRIPTOR,
    )?);
    Ok(Installed {
        path: path_for_others(&file)?.into(),
        descriptor: Some(file.into()),
    })
}

fn as_file_under(base: &str) -> Option<PathBuf> {
    let mount = rustix::fs::statvfs(base).ok()?;
    if mount.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return None;
    }
    let directory = private_directory(base)?;
    let mut version = DefaultHasher::new();
    BYTES.hash(&mut version);
    let path = directory.join(format!("{LIBRARY_NAME}-{:016x}.so", version.finish()));
    if fs::read(&path).is_ok_and(|found| found == BYTES) {
        return Some(path);
    }
    let draft = directory.join(format!("draft-{}", std::process::id()));
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o400)
        .open(&draft);
    let written = file.and_then(|mut file| file.write_all(BYTES));
    let renamed = written.and_then(|()| fs::rename(&draft, &path));
    renamed.inspect_err(|_| _ = fs::remove_file(&draft)).ok()?;
    Some(path)
}

/// A directory that only we can enter. Anybody could have made one of that name first.
fn private_directory(base: &str) -> Option<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    let path = Path::new(base).join(format!("pintop-{uid}"));
    let _ = DirBuilder::new().mode(0o700).create(&path);
    let about = path.symlink_metadata().ok()?;
    (about.is_dir() && about.uid() == uid && about.mode() & 0o077 == 0).then_some(path)
}

/// A copy that nobody can change.
pub(crate) fn in_memory() -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create(LIBRARY_NAME, flags)?);
    file.write_all(BYTES)?;
    let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE | SealFlags::SEAL;
    rustix::fs::fcntl_add_seals(&file, seals)?;
    Ok(file)
}

pub(crate) fn is_mapped_by(mapping: &Mapping) -> bool {
    let name = mapping.file_name();
    name.trim_start_matches("memfd:").starts_with(LIBRARY_NAME)
}

/// The path at which the user's other processes can open one of our files.
pub(crate) fn path_for_others(file: &File) -> io::Result<String> {
    let own = fs::read_link("/proc/self")?;
    Ok(format!("/proc/{}/fd/{}", own.display(), file.as_raw_fd()))
}
