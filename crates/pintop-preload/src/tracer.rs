//! Sends events to the parent, and decides when the job waits for it.

use core::{
    ffi::c_char,
    ptr,
    sync::atomic::{AtomicI64, AtomicPtr, Ordering::*},
};

use pintop_abi::{
    RING_VARIABLE,
    event::{Action, Awaits, Call, Event, PATIENCE, What},
    ring::{Ring, reader},
};

use crate::{descriptors, stack, system};

static RING: AtomicPtr<Ring> = AtomicPtr::new(ptr::null_mut());
static LIVE: AtomicI64 = AtomicI64::new(0);
/// The parent samples the process when it first holds this many objects. Growth can exhaust
/// mappings in 70 ms, too soon for a timer; the steps grow, so that half a million objects cost 22
/// samples.
static NEXT_SAMPLE: AtomicI64 = AtomicI64::new(32);

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
}

/// Runs as the library is loaded, or earlier if another library's constructor opens a device.
/// Attaching needs a descriptor, which a job that has run out of them could not spare later.
pub extern "C" fn attach() {
    if !RING.load(Acquire).is_null() {
        return;
    }
    // SAFETY: the name is a C string, and so is a value that is not null.
    let ring = unsafe {
        Some(getenv(RING_VARIABLE.as_ptr()))
            .filter(|path| !path.is_null())
            .and_then(|path| system::map_ring(path))
    };
    if let Some(ring) = ring {
        RING.store(ptr::from_ref(ring).cast_mut(), Release);
        report(Action::new(What::Started, Call::Other), -1);
    }
}

#[inline(never)]
pub fn report(action: Action, fd: i32) {
    // SAFETY: null, or a mapping that is never removed.
    let Some(ring) =
        (unsafe { RING.load(Acquire).as_ref() }).filter(|ring| ring.stopped.load(Relaxed) == 0)
    else {
        return;
    };
    let pid = system::pid();
    let device = match descriptors::device(fd) {
        // Duplicated, inherited through `exec`, or opened behind our back.
        0 if fd >= 0 => descriptors::mark(fd, pid),
        device => device,
    };
    let mut event = Event::new(action, system::pid_in_proc(pid), fd, device);
    event.awaits = awaits(ring, &action);
    if action.what == What::Failed {
        event.action.set_failed_at(system::now());
    }
    if matches!(action.what, What::Made | What::Changed | What::Failed) {
        stack::capture(ring, pid, &mut event);
    }

    let mut position = ring.push(&event);
    if position.is_none() {
        wait_for(ring, || {
            position = ring.push(&event);
            position.is_some() || {
                system::wait(&ring.stopped, 0, 1_000_000);
                false
            }
        });
    }
    let Some(position) = position else {
        return ring.stopped.store(1, Relaxed);
    };

    let Some(awaits) = event.awaits else {
        let urgent = action.what == What::Failed && ring.backlog() == 1 || ring.is_filling();
        if urgent || action.what != What::Started && ring.reader.load(SeqCst) == reader::ASLEEP {
            wake(ring);
        }
        return;
    };
    let answered = ring.answered(awaits);
    wait_for(ring, || {
        let seen = answered.futex.load(Acquire);
        answered.position.load(Acquire) > position || {
            system::wait(&answered.futex, seen, 20_000_000);
            false
        }
    });
    // The parent cannot ration a wait that it never ends, as when its stderr is blocked.
    if awaits == Awaits::Diagnosis && answered.position.load(Acquire) <= position {
        ring.quiet_until
            .fetch_max(system::now().saturating_add(20 * PATIENCE), Relaxed);
    }
}

fn awaits(ring: &Ring, action: &Action) -> Option<Awaits> {
    match action.what {
        What::Made if action.call == Call::OpenDevice => Some(Awaits::Sample),
        What::Made => {
            let live = LIVE.fetch_add(1, Relaxed).saturating_add(1);
            let due = live >= NEXT_SAMPLE.load(Relaxed);
            due.then(|| NEXT_SAMPLE.store(live.saturating_add(live / 2 + 32), Relaxed))
                .map(|()| Awaits::Sample)
        }
        What::Destroyed => {
            LIVE.fetch_sub(1, Relaxed);
            None
        }
        // Some stacks fail and retry by design. The parent rations their waits, but a new kind
        // always gets one.
        What::Failed => {
            let kind = 1 << ((action.call as u32 * 13 + u32::from(action.errno)) % 64);
            let is_new = ring.failures_seen.fetch_or(kind, Relaxed) & kind == 0;
            let is_due = is_new || system::now() >= ring.quiet_until.load(Relaxed);
            (is_due && ring.unanswered.load(Relaxed) == 0).then_some(Awaits::Diagnosis)
        }
        _ => None,
    }
}

fn wake(ring: &Ring) {
    if ring.reader.load(SeqCst) != reader::AWAKE
        && ring.reader.swap(reader::AWAKE, SeqCst) != reader::AWAKE
    {
        system::wake(&ring.reader);
    }
}

/// Repeats `attempt`, which sleeps briefly when it fails, until it succeeds or patience ends.
fn wait_for(ring: &Ring, mut attempt: impl FnMut() -> bool) {
    let (mut waited, mut before) = (0u64, system::now());
    wake(ring);
    while ring.unanswered.load(Relaxed) == 0 && ring.stopped.load(Relaxed) == 0 && !attempt() {
        let now = system::now();
        // A longer gap means that the whole job was suspended, the parent included.
        waited = waited.saturating_add(now.wrapping_sub(before).min(PATIENCE / 8));
        before = now;
        if waited >= PATIENCE {
            ring.unanswered.store(1, Relaxed);
        }
    }
}
