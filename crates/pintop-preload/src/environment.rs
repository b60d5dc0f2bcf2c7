//! Keeps the library in the environment of the programs that a job starts, where it can be loaded,
//! and out of it where it cannot.

use core::{ffi::c_char, mem::MaybeUninit, ptr};

use pintop_abi::{
    link::{SANITIZER_OPTION, SANITIZER_VARIABLE, VARIABLE},
    program::{self, FileStart},
    text::Text,
};

use crate::{
    memory::{bytes_of, is_readable},
    settings::{self, Settings, Variables, environ, libraries, settings, value_of},
    system,
};

const PRELOAD: &[u8] = b"LD_PRELOAD";

/// Programs that copy their environment to other nodes, where the copy of the library that
/// `pintop run` made is not. The ranks that they start here get it back from [`for_program`].
const REMOTE_LAUNCHERS: &[&[u8]] = &[
    b"mpirun", b"mpiexec", b"orterun", b"prterun", b"prun", b"oshrun", b"aprun", b"jsrun",
    b"blaunch", b"flux", b"pdsh",
];
/// Programs that copy it into a container or another job, where a site's copy may be missing too.
/// The site's hook gives the library to each task that can load it.
const JOB_AND_CONTAINER_LAUNCHERS: &[&[u8]] = &[
    b"srun",
    b"sbatch",
    b"salloc",
    b"qsub",
    b"bsub",
    b"apptainer",
    b"singularity",
];

/// `NAME=value`, or nothing.
type Entry = Text<2048>;

/// `LD_PRELOAD=...` with our library first or not at all, and then the others.
fn preload_entry(
    entry: &mut Entry,
    variables: Variables,
    settings: &Settings,
    is_wanted: bool,
) -> Option<()> {
    let ours = settings.library.bytes();
    let others = libraries(variables.get(PRELOAD).unwrap_or_default()).filter(|it| *it != ours);
    let all = is_wanted.then_some(ours).into_iter().chain(others);
    for (index, library) in all.enumerate() {
        entry.push(if index == 0 { b"LD_PRELOAD=" } else { b":" })?;
        entry.push(library)?;
    }
    Some(())
}

fn has_sanitizer_option(variables: Variables) -> bool {
    let options = variables.get(SANITIZER_VARIABLE.to_bytes());
    let mut options = options.unwrap_or_default().split(|byte| *byte == b':');
    options.any(|option| option == SANITIZER_OPTION.to_bytes())
}

/// `ASAN_OPTIONS=...` with our option first, and then the others.
fn sanitizer_entry(variables: Variables) -> Option<Entry> {
    let (mut entry, name) = (Entry::new(), SANITIZER_VARIABLE.to_bytes());
    let others = variables.get(name).unwrap_or_default();
    for piece in [name, b"=", SANITIZER_OPTION.to_bytes(), b":", others] {
        entry.push(piece)?;
    }
    Some(entry)
}

/// Called as the library is loaded. True if the program is a launcher.
pub fn hide_from_launchers() -> bool {
    static mut ENTRY: Entry = Text::new();
    let Some(settings) = settings() else {
        return false;
    };
    let name = settings::program_name()
        .split(|byte| matches!(byte, b'.' | b'_'))
        .next();
    let is_among = |names: &[&[u8]]| names.iter().any(|known| Some(*known) == name);
    let is_remote = settings.is_under_run() && is_among(REMOTE_LAUNCHERS);
    if !is_remote && !is_among(JOB_AND_CONTAINER_LAUNCHERS) {
        return false;
    }
    // SAFETY: the process has one thread yet. The list is the C library's and writable, and
    // `settings` found our variable in it. Entries only move toward its start.
    unsafe {
        let (entry, variables) = (&mut *ptr::addr_of_mut!(ENTRY), Variables::new(environ));
        if preload_entry(entry, variables, settings, false).is_some() {
            let mut next = environ;
            for kept in edited(variables, entry, None) {
                next.write(kept);
                next = next.add(1);
            }
            next.write(ptr::null());
        }
    }
    true
}

/// The entries without our variable, and with these in the place of those of their names.
fn edited<'a>(
    variables: Variables,
    preload: &'a Entry,
    sanitizer: Option<&'a Entry>,
) -> impl Iterator<Item = *const c_char> {
    let is_kept = move |entry: &&[u8]| {
        let is = |name: &[u8]| value_of(entry, name).is_some();
        let is_replaced = sanitizer.is_some() && is(SANITIZER_VARIABLE.to_bytes());
        !(is(PRELOAD) || is(VARIABLE.to_bytes()) || is_replaced)
    };
    let kept = variables.entries().filter(is_kept);
    let new = sanitizer.into_iter().chain([preload]);
    let new = new.filter(|entry| !entry.bytes().is_empty());
    (kept.map(|entry| entry.as_ptr().cast())).chain(new.map(Text::as_ptr))
}

/// The program that is about to be started.
#[derive(Clone, Copy)]
pub struct Program {
    pub name: *const c_char,
    /// A name without a slash is looked for in `PATH`.
    pub is_searched: bool,
}

/// Calls `start` with the environment that a new program should get in the place of `given`. It is
/// safe after `vfork` and in a signal handler.
///
/// # Safety
/// `given` must be null or an environment as `execve` takes it.
pub unsafe fn for_program<T>(
    program: Program,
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
    let can_load = system::can_read(library)
        && (!settings.is_under_run() || system::is_own(library))
        && program.can_take_library();
    let is_turned_off = collector == Some(b"") || variables.is_switched_off();
    let is_wanted = can_load && !is_turned_off;
    let is_right = match is_wanted {
        true => has_library && collector.is_some() && has_sanitizer_option(variables),
        false => !has_library || can_load && has_sanitizer_option(variables),
    };
    // The list is on the stack, which may be a small one.
    match variables.entries().count() {
        _ if is_right => start(given),
        ..250 => with_edited::<256, T>(variables, settings, is_wanted, given, start),
        250..2040 => with_edited::<2048, T>(variables, settings, is_wanted, given, start),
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
    let mut preload = Entry::new();
    if preload_entry(&mut preload, variables, settings, is_wanted).is_none() {
        return start(given);
    }
    let lacks_option = is_wanted && !has_sanitizer_option(variables);
    let sanitizer = lacks_option.then(|| sanitizer_entry(variables)).flatten();
    // The value may be that of another `pintop run`, or of a site's hook.
    let mut entries = variables.entries();
    let present = entries.find(|entry| value_of(entry, VARIABLE.to_bytes()).is_some());
    let ours = present.map_or(settings.entry.as_ptr(), |entry| entry.as_ptr().cast());
    let entries = edited(variables, &preload, sanitizer.as_ref());
    let entries = entries
        .chain(is_wanted.then_some(ours))
        .chain([ptr::null()]);
    let mut list = [MaybeUninit::uninit(); N];
    for (place, entry) in list.iter_mut().zip(entries) {
        place.write(entry);
    }
    start(list.as_ptr().cast())
}

impl Program {
    #[inline(never)]
    fn can_take_library(self) -> bool {
        let read = |path| {
            let (fd, mut start) = (system::open(path)?, FileStart::default());
            system::read(fd, &mut start);
            system::close(fd);
            Some(start)
        };
        // SAFETY: the list is the C library's own, and a name that can be read is a C string.
        !is_readable(self.name as usize)
            || unsafe {
                let path = Variables::new(environ).get(b"PATH");
                let path = path.filter(|_| self.is_searched);
                program::can_take_library(bytes_of(self.name), path, read)
            }
    }
}
