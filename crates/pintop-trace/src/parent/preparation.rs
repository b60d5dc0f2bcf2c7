//! What is checked and set before the command starts.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
};

use object::{
    Endianness, ReadCache, elf,
    read::elf::{FileHeader, ProgramHeader},
};
use pintop_abi::link::{VARIABLE, is_library};
use rustix::process::getuid;

/// Whether the program is static or setuid, so that the loader will not give it the library.
pub fn lacks_library(program: &OsStr) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = match program.as_bytes().contains(&b'/') {
        true => Some(PathBuf::from(program)),
        false => env::split_paths(&path)
            .map(|it| it.join(program))
            .find(|it| it.is_file()),
    };
    let inspect = |path: PathBuf| {
        let about = path.metadata().ok().filter(|it| it.is_file())?;
        let cache = ReadCache::new(File::open(path).ok()?);
        let header = elf::FileHeader64::<Endianness>::parse(&cache).ok()?;
        let endian = header.endian().ok()?;
        let mut segments = header.program_headers(endian, &cache).ok()?.iter();
        let is_static = segments.all(|segment| segment.p_type(endian) != elf::PT_INTERP);
        Some(is_static || about.mode() & libc::S_ISUID != 0 && about.uid() != getuid().as_raw())
    };
    found.and_then(inspect).unwrap_or(false)
}

pub fn preload(command: &mut Command, library: &Path, collector: &str) {
    let before = |name: &str| env::var_os(name).unwrap_or_default();
    let inherited = before("LD_PRELOAD");
    // Inside a job that is traced already, a second copy would report every object twice.
    let others = inherited.as_bytes().split(|byte| b": ".contains(byte));
    let others = others.filter(|other| !other.is_empty() && !is_library(other));
    let all: Vec<&OsStr> = [library.as_os_str()]
        .into_iter()
        .chain(others.map(OsStr::from_bytes))
        .collect();
    // AddressSanitizer refuses to start unless it is the first library.
    let mut sanitizer = OsString::from("verify_asan_link_order=0:");
    sanitizer.push(before("ASAN_OPTIONS"));
    command
        .env("LD_PRELOAD", all.join(OsStr::new(":")))
        .env(
            OsStr::from_bytes(VARIABLE.to_bytes()),
            format!("{collector} {}", std::process::id()),
        )
        .env("ASAN_OPTIONS", sanitizer);
}
