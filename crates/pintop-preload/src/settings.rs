//! What the environment said when the library was loaded. Programs may change it afterwards.

use core::{
    cell::UnsafeCell,
    ffi::c_char,
    sync::atomic::{AtomicU8, Ordering::*},
};

use pintop_abi::{
    link::{SWITCH, VARIABLE, is_library},
    text::Text,
};

use crate::{memory::bytes_of, procfs::number, system};

unsafe extern "C" {
    pub static mut environ: *mut *const c_char;
    static program_invocation_short_name: *const c_char;
}

pub struct Settings {
    /// `PINTOP_COLLECTOR=...`, whole.
    pub entry: Text<512>,
    /// This library, as LD_PRELOAD names it.
    pub library: Text<512>,
    /// The collector's name.
    pub name: Text<80>,
    /// The process id of the command of `pintop run`, or 0 where the site traces every job.
    pub command: u32,
    /// How many seccomp filters `pintop run` worked under.
    pub filters: u32,
    /// Where the site traces every job: the pintop program.
    pub program: Text<400>,
    /// What stderr was then. A program may later open a file of its own under that number.
    pub stderr: u64,
}

impl Settings {
    pub fn is_under_run(&self) -> bool {
        self.command != 0
    }
}

struct Cell(UnsafeCell<Settings>);

// SAFETY: one thread writes it once, and `STATE` keeps the others out until then.
unsafe impl Sync for Cell {}

static SETTINGS: Cell = Cell(UnsafeCell::new(Settings {
    entry: Text::new(),
    library: Text::new(),
    name: Text::new(),
    command: 0,
    filters: 0,
    program: Text::new(),
    stderr: 0,
}));

const UNREAD: u8 = 0;
const OFF: u8 = 1;
const ON: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNREAD);

/// `None` if the library is to do nothing. The first call reads them: that is when the library is
/// loaded, or earlier if another library's constructor opens a device.
pub fn settings() -> Option<&'static Settings> {
    if STATE.load(Relaxed) == UNREAD && STATE.compare_exchange(UNREAD, OFF, AcqRel, Acquire).is_ok()
    {
        // SAFETY: only this thread got here, and nobody reads it before the state is `ON`.
        if read(unsafe { &mut *SETTINGS.0.get() }).is_some() {
            STATE.store(ON, Release);
        }
    }
    // SAFETY: it does not change any more.
    (STATE.load(Acquire) == ON).then(|| unsafe { &*SETTINGS.0.get() })
}

fn read(settings: &mut Settings) -> Option<()> {
    // SAFETY: the C library's own list.
    let variables = unsafe { Variables::new(environ) };
    let value = variables.get(VARIABLE.to_bytes())?;
    let space = value.iter().position(|byte| *byte == b' ')?;
    let (name, rest) = (value.get(..space)?, value.get(space + 1..)?);
    if rest.first() == Some(&b'/') {
        if variables.is_switched_off() {
            return None;
        }
        settings.program.push(rest)?;
    } else {
        let mut numbers = rest.split(|byte| *byte == b' ').map(number);
        (settings.command, settings.filters) = (numbers.next()?, numbers.next()?);
    }
    settings.stderr = system::identity_of(2);
    // pintop's own commands look at devices too, and are not part of a job.
    if program_name() == b"pintop" {
        return None;
    }
    let library =
        libraries(variables.get(b"LD_PRELOAD").unwrap_or_default()).find(|it| is_library(it));
    settings.library.push(library.unwrap_or_default())?;
    settings.name.push(name)?;
    settings.entry.push(VARIABLE.to_bytes())?;
    settings.entry.push(b"=")?;
    settings.entry.push(value)
}

pub fn program_name() -> &'static [u8] {
    // SAFETY: null, or a C string that the C library set at the start.
    unsafe {
        match program_invocation_short_name.is_null() {
            true => &[],
            false => bytes_of(program_invocation_short_name),
        }
    }
}

/// The entries of an LD_PRELOAD.
pub fn libraries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| matches!(byte, b':' | b' '))
        .filter(|library| !library.is_empty())
}

/// An environment as `execve` takes it.
#[derive(Clone, Copy)]
pub struct Variables(*const *const c_char);

impl Variables {
    /// # Safety
    /// `list` must be null, or a list of C strings that ends with null, for as long as this is used.
    pub unsafe fn new(list: *const *const c_char) -> Self {
        Self(list)
    }

    /// Each `NAME=value`. The byte after it is zero.
    pub fn entries<'a>(self) -> impl Iterator<Item = &'a [u8]> {
        let mut next = self.0;
        core::iter::from_fn(move || {
            // SAFETY: as `new` asks.
            unsafe {
                let entry = next.as_ref().filter(|entry| !entry.is_null())?;
                next = next.add(1);
                Some(bytes_of(*entry))
            }
        })
    }

    pub fn get<'a>(self, name: &[u8]) -> Option<&'a [u8]> {
        self.entries().find_map(|entry| value_of(entry, name))
    }

    pub fn is_switched_off(self) -> bool {
        self.get(SWITCH.to_bytes()) == Some(b"off")
    }
}

/// An entry's value, if it has that name.
pub fn value_of<'a>(entry: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    entry.strip_prefix(name)?.strip_prefix(b"=")
}
