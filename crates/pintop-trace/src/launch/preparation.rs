//! What is checked and set before the command starts.

use std::{
    env,
    ffi::{CStr, OsStr, OsString},
    fs::File,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
};

use object::{
    Endianness, FileKind, ReadCache, elf,
    read::elf::{FileHeader, ProgramHeader},
};
use pintop_abi::link::{SANITIZER_OPTION, SANITIZER_VARIABLE, VARIABLE, is_library};
use pintop_node::Root;
use rustix::process::getuid;

/// What a program's loader does with the library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Dynamic,
    /// It ignores it, as for a static or setuid program.
    Closed,
    /// It would print an error, as for a 32-bit program.
    Foreign,
}

pub fn kind_of(program: &OsStr) -> Kind {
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
        if FileKind::parse(&cache) == Ok(FileKind::Elf32) {
            return Some(Kind::Foreign);
        }
        let header = elf::FileHeader64::<Endianness>::parse(&cache).ok()?;
        let endian = header.endian().ok()?;
        let mut segments = header.program_headers(endian, &cache).ok()?.iter();
        let is_static = segments.all(|segment| segment.p_type(endian) != elf::PT_INTERP);
        let is_setuid = about.mode() & libc::S_ISUID != 0 && about.uid() != getuid().as_raw();
        (is_static || is_setuid).then_some(Kind::Closed)
    };
    found.and_then(inspect).unwrap_or(Kind::Dynamic)
}

pub fn preload(command: &mut Command, library: Option<&Path>, collector: &str) {
    let as_os = |text: &'static CStr| OsStr::from_bytes(text.to_bytes());
    let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
    // Inside a job that is traced already, a second copy would report every object twice.
    let others = inherited.as_bytes().split(|byte| b": ".contains(byte));
    let others = others.filter(|other| !other.is_empty() && !is_library(other));
    let ours = library.map(Path::as_os_str).into_iter();
    let all: Vec<&OsStr> = ours.chain(others.map(OsStr::from_bytes)).collect();
    let mut sanitizer = OsString::from(as_os(SANITIZER_OPTION));
    sanitizer.push(":");
    sanitizer.push(env::var_os(as_os(SANITIZER_VARIABLE)).unwrap_or_default());
    let link = format!("{collector} {} {}", std::process::id(), seccomp_filters());
    command
        .env("LD_PRELOAD", all.join(OsStr::new(":")))
        .env(as_os(VARIABLE), link)
        .env(as_os(SANITIZER_VARIABLE), sanitizer);
}

/// As the library counts them.
fn seccomp_filters() -> u32 {
    let status = Root::live().text("/proc/self/status").unwrap_or_default();
    let field = |name| (status.lines()).find_map(|it| it.strip_prefix(name)?.trim().parse().ok());
    let mode = || field("Seccomp:").map(|mode: u32| mode.min(1));
    field("Seccomp_filters:").or_else(mode).unwrap_or(0)
}
