//! Gives the process a ring when it first uses the network. Until then the library has made no
//! contact with anybody.

use core::{
    ptr,
    sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicU32, Ordering::*},
};

use pintop_abi::ring::{Doorbell, PART, Ring};

use crate::{
    arch,
    collector::{self, Welcome},
    exit_alarm,
    memory::PAGE,
    settings::settings,
    system::{self, call},
};

/// What belongs to one process, and not to its forked children. All zeroes is a process that has
/// not tried to attach.
#[repr(C)]
pub struct State {
    ring: AtomicPtr<Ring>,
    doorbell: AtomicPtr<Doorbell>,
    /// The process that attached, or has tried to.
    pid: AtomicU32,
    /// The same, once that attempt is over.
    settled: AtomicU32,
    /// A call has failed, and no object has been made since.
    pub is_failing: AtomicBool,
    /// Objects made less objects destroyed.
    pub live: AtomicI64,
    /// The collector samples the process when `live` first reaches this.
    pub next_sample: AtomicI64,
    /// How often it has waited for room to copy a stack.
    pub stack_waits: AtomicU32,
}

#[derive(Clone, Copy)]
pub struct Link {
    pub ring: &'static Ring,
    pub doorbell: &'static Doorbell,
    pub state: &'static State,
}

static STATE: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());
/// The kernel zeroes the state in a forked child (Linux 4.14), which saves a `getpid` for each event.
static IS_WIPED_ON_FORK: AtomicBool = AtomicBool::new(false);

/// The link, if the process has one that works.
#[inline(always)]
pub fn current() -> Option<Link> {
    // SAFETY: each pointer is null, or to a mapping that is never removed.
    let link = unsafe {
        let state = STATE.load(Acquire).as_ref()?;
        Link {
            ring: state.ring.load(Acquire).as_ref()?,
            doorbell: state.doorbell.load(Relaxed).as_ref()?,
            state,
        }
    };
    (IS_WIPED_ON_FORK.load(Relaxed) || link.is_ours()).then_some(link)
}

impl Link {
    /// False in a child of `vfork`, which shares its parent's memory.
    pub fn is_ours(self) -> bool {
        self.state.pid.load(Relaxed) == system::pid()
    }
}

/// Tries once in each process. True if this call made the link.
#[cold]
pub fn attach() -> bool {
    let Some((settings, state)) = settings().and_then(|it| Some((it, state()?))) else {
        return false;
    };
    let pid = system::pid();
    // A child of `vfork` shares its parent's state.
    if IS_WIPED_ON_FORK.load(Relaxed) && ![0, pid].contains(&state.pid.load(Relaxed)) {
        return false;
    }
    if state.pid.swap(pid, AcqRel) == pid {
        // Another thread may be at it. The wait is bounded, since this may be a signal handler that
        // has interrupted it.
        for _ in 0..4000 {
            if state.settled.load(Acquire) == pid {
                break;
            }
            system::sleep(1_000_000);
        }
        return false;
    }
    state.ring.store(ptr::null_mut(), Release);
    state.live.store(0, Relaxed);
    state.next_sample.store(32, Relaxed);
    let is_linked = collector::greet(settings).is_some_and(|Welcome { fd, offset }| {
        let (doorbell, ring) = (map(PAGE, fd, 0), map(PART, fd, offset));
        system::close(fd);
        state.doorbell.store(doorbell.cast(), Relaxed);
        state.ring.store(ring.cast(), Release);
        !doorbell.is_null() && !ring.is_null()
    });
    if let Some(link) = current() {
        link.ring.attached.store(1, Release);
        exit_alarm::set(&link.doorbell.exits);
    }
    state.settled.store(pid, Release);
    is_linked
}

fn state() -> Option<&'static State> {
    const MADV_WIPEONFORK: usize = 18;
    if STATE.load(Acquire).is_null() {
        let page = map(PAGE, -1, 0);
        // SAFETY: the page is ours, and nothing points into it unless the exchange succeeds.
        unsafe {
            let is_wiped = call(arch::MADVISE, [page as usize, PAGE, MADV_WIPEONFORK]) == 0;
            IS_WIPED_ON_FORK.store(is_wiped, Relaxed);
            let exchanged = STATE.compare_exchange(ptr::null_mut(), page.cast(), AcqRel, Acquire);
            if exchanged.is_err() && !page.is_null() {
                call(arch::MUNMAP, [page as usize, PAGE]);
            }
        }
    }
    // SAFETY: null, or a mapping that is never removed.
    unsafe { STATE.load(Acquire).as_ref() }
}

/// A part of the collector's file, or new memory if `fd` is -1; null if that fails. The collector
/// has sealed the file against shrinking.
fn map(length: usize, fd: i32, offset: usize) -> *mut u8 {
    const READ_WRITE: usize = 3;
    const SHARED: usize = 1;
    const PRIVATE_ANONYMOUS: usize = 0x22;
    let flags = if fd < 0 { PRIVATE_ANONYMOUS } else { SHARED };
    // SAFETY: a new mapping, where the kernel chooses.
    let address = unsafe {
        call(
            arch::MMAP,
            [0, length, READ_WRITE, flags, fd as usize, offset],
        )
    };
    address.max(0) as *mut u8
}
