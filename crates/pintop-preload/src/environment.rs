//! Keeps the library in the environment of the programs that a job starts, where it can be loaded,
//! and out of it where it cannot.

use core::{ffi::c_char, mem::MaybeUninit, ptr};

use pintop_abi::link::VARIABLE;

use crate::{
    arch,
    memory::Text,
    settings::{self, Settings, Variables, environ, libraries, settings, value_of},
    system::{self, AT_FDCWD, address_mut},
};

const PRELOAD: &[u8] = b"LD_PRELOAD";

/// Programs that copy their environment to other nodes or into a container, where the library's
/// file may not be. The ranks that they start here get it back from [`for_program`].
const EXPORTERS: &[&[u8]] = &[
    b"srun", b"mpirun", b"mpiexec", b"orterun", b"prterun", b"prun", b"oshrun", b"aprun", b"jsrun",
    b"blaunch", b"flux", b"pdsh",
];
/// The same, where even a site's copy of the library is of no use.
const STARTERS_OF_OTHER_WORLDS: &[&[u8]] = &[
    b"sbatch",
    b"salloc",
    b"qsub",
    b"bsub",
    b"apptainer",
    b"singularity",
];

type Preload = Text<2048>;

/// `LD_PRELOAD=...` with our library first or not at all, and then the others.
fn preload_entry(
    entry: &mut Preload,
    variables: Variables,
    settings: &Settings,
    is_wanted: bool,
) -> Option<()> {
    let ours = settings.library.bytes();
    let others = libraries(variables.get(PRELOAD).unwrap_or_default()).filter(|it| *it != ours);
    entry.push(b"LD_PRELOAD=")?;
    for (index, library) in is_wanted
        .then_some(ours)
        .into_iter()
        .chain(others)
        .enumerate()
    {
        entry.push(if index == 0 { b"" } else { b":" })?;
        entry.push(library)?;
    }
    Some(())
}

/// Called as the library is loaded.
pub fn hide_from_launchers() {
    static mut ENTRY: Preload = Text::new();
    let Some(settings) = settings() else { return };
    let name = settings::program_name()
        .split(|byte| matches!(byte, b'.' | b'_'))
        .next();
    let is_among = |names: &[&[u8]]| names.iter().any(|known| Some(*known) == name);
    if !(is_among(STARTERS_OF_OTHER_WORLDS) || settings.parent != 0 && is_among(EXPORTERS)) {
        return;
    }
    // SAFETY: the process has one thread yet. The list is the C library's and writable, and
    // `settings` found our variable in it. Entries only move toward its start.
    unsafe {
        let (entry, variables) = (&mut *ptr::addr_of_mut!(ENTRY), Variables::new(environ));
        if preload_entry(entry, variables, settings, false).is_none() {
            return;
        }
        let mut next = environ;
        for kept in edited(variables, entry) {
            next.write(kept);
            next = next.add(1);
        }
        next.write(ptr::null());
    }
}

/// The entries without our variable, and with `preload` in the place of LD_PRELOAD.
fn edited(variables: Variables, preload: &Preload) -> impl Iterator<Item = *const c_char> {
    let is_ours = |entry: &&[u8]| {
        value_of(entry, PRELOAD).is_some() || value_of(entry, VARIABLE.to_bytes()).is_some()
    };
    let others = variables.entries().filter(move |entry| !is_ours(entry));
    let preload = Some(preload).filter(|entry| !entry.bytes().ends_with(b"="));
    others
        .map(|entry| entry.as_ptr().cast())
        .chain(preload.map(Text::as_ptr))
}

/// Calls `start` with the environment that a new program should get in the place of `given`. It is
/// safe after `vfork` and in a signal handler.
///
/// # Safety
/// `given` must be null or an environment as `execve` takes it.
pub unsafe fn for_program<T>(
    path: *const c_char,
    given: *const *const c_char,
    start: impl FnOnce(*const *const c_char) -> T,
) -> T {
    let Some(settings) = settings().filter(|it| !it.library.bytes().is_empty()) else {
        return start(given);
    };
    // SAFETY: the caller's.
    let variables = unsafe { Variables::new(given) };
    let collector = variables.get(VARIABLE.to_bytes());
    let mut preloaded = libraries(variables.get(PRELOAD).unwrap_or_default());
    let has_library = preloaded.any(|library| library == settings.library.bytes());
    // If a cleaner removes the user's directory, anybody can make another with a library in it.
    let library = settings.library.as_ptr();
    let can_load = system::can_read(library) && (settings.parent == 0 || system::is_own(library));
    let is_turned_off = collector == Some(b"") || variables.is_switched_off();
    let is_right = match has_library {
        true => can_load && collector.is_some(),
        false => !can_load || is_turned_off || !can_take_library(path),
    };
    // The list is on the stack, which may be a small one.
    match variables.entries().count() {
        _ if is_right => start(given),
        ..250 => with_edited::<256, T>(variables, settings, can_load, given, start),
        250..2040 => with_edited::<2048, T>(variables, settings, can_load, given, start),
        _ => start(given),
    }
}

#[inline(never)]
fn with_edited<const N: usize, T>(
    variables: Variables,
    settings: &Settings,
    is_wanted: bool,
    given: *const *const c_char,
    start: impl FnOnce(*const *const c_char) -> T,
) -> T {
    let mut preload = Preload::new();
    if preload_entry(&mut preload, variables, settings, is_wanted).is_none() {
        return start(given);
    }
    let ours = is_wanted.then(|| settings.entry.as_ptr());
    let entries = edited(variables, &preload).chain(ours).chain([ptr::null()]);
    let mut list = [MaybeUninit::uninit(); N];
    for (place, entry) in list.iter_mut().zip(entries) {
        place.write(entry);
    }
    start(list.as_ptr().cast())
}

/// False for a 32-bit program, whose loader would complain about the library.
fn can_take_library(path: *const c_char) -> bool {
    const RDONLY_NONBLOCK_NOCTTY_CLOEXEC: usize = 0o4000 | 0o400 | 0o2000000;
    let mut start = [0u8; 5];
    // SAFETY: the kernel checks the path, and `start` has that many bytes.
    unsafe {
        let fd = system::call(
            arch::OPENAT,
            [AT_FDCWD, path as usize, RDONLY_NONBLOCK_NOCTTY_CLOEXEC],
        );
        if fd >= 0 {
            system::call(arch::READ, [fd as usize, address_mut(&mut start), 5]);
            system::close(fd as i32);
        }
    }
    start != *b"\x7fELF\x01"
}
