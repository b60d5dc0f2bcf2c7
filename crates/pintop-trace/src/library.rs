//! The preloaded library and the Slurm plugin, which the program carries inside itself.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use pintop_abi::link::{LIBRARY_DESCRIPTOR, LIBRARY_NAME, PLUGIN_VERSION_MARK};
use rustix::fs::{MemfdFlags, SealFlags, StatVfsMountFlags};

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpintop_preload.so"));

const PLUGIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpintop_spank.so"));

/// The plugin for one release of Slurm, such as 23 and 11.
pub fn slurm_plugin(major: u8, minor: u8) -> Vec<u8> {
    let (mut bytes, mark) = (PLUGIN.to_vec(), PLUGIN_VERSION_MARK.to_ne_bytes());
    let place = memchr::memmem::find(&bytes, &mark).expect("the plugin has its mark");
    let version = u32::from_be_bytes([0, major, minor, 0]);
    bytes[place..][..mark.len()].copy_from_slice(&version.to_ne_bytes());
    bytes
}

/// A copy that a job can load: a small file in a directory of the user's own. It stays there, since
/// a process of the job may start another program at any later time.
pub(crate) fn as_file() -> Option<PathBuf> {
    ["/dev/shm", "/tmp"].into_iter().find_map(as_file_under)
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

/// Where no directory can take a file, the collector holds a copy that nobody can change.
pub(crate) fn in_memory() -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create(LIBRARY_NAME, flags)?);
    file.write_all(BYTES)?;
    let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE | SealFlags::SEAL;
    rustix::fs::fcntl_add_seals(&file, seals)?;
    Ok(rustix::io::fcntl_dupfd_cloexec(file, LIBRARY_DESCRIPTOR)?.into())
}
