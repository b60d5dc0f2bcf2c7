//! Sends events to the collector, and decides when the job waits for it.

use core::{
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, Ordering::*},
};

use pintop_abi::{
    event::{Action, Awaits, Call, Event, MAX_WAIT, Stack, What},
    ring::{Doorbell, SLOTS},
    ticks::ticks,
};

use crate::{
    attach::{self, Link},
    descriptors, mailbox, role,
    settings::settings,
    stack, system, tcp, waiting,
};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const core::ffi::c_char) -> *mut c_void;
}

/// How long an event waits for room in the ring, while the collector is at work on others.
const WAIT_FOR_ROOM: u64 = 10 * MAX_WAIT;

type OnExit = extern "C" fn(extern "C" fn(c_int, *mut c_void), *mut c_void) -> c_int;
static ON_EXIT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Not every C library has `on_exit`. It is looked up as the library is loaded, because a later
/// `dlsym` could wait for a `dlopen` that waits for this thread.
pub fn find_on_exit() {
    // SAFETY: the name is a C string.
    ON_EXIT.store(
        unsafe { dlsym(ptr::null_mut(), c"on_exit".as_ptr()) },
        Relaxed,
    );
}

/// The link to the collector, which is made now if the process has none.
#[inline(always)]
pub fn link() -> Option<Link> {
    attach::current().or_else(first_link)
}

#[cold]
fn first_link() -> Option<Link> {
    // A forked child inherits the exit handler.
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        ending(status, 0);
    }
    if attach::attach() && !HAS_HANDLER.swap(true, Relaxed) {
        // SAFETY: null, or the function of that type.
        let on_exit =
            unsafe { core::mem::transmute::<*mut c_void, Option<OnExit>>(ON_EXIT.load(Relaxed)) };
        on_exit.map(|on_exit| on_exit(exiting, ptr::null_mut()));
    }
    attach::current()
}

/// Runs `exec`, which returns only if it fails.
pub fn replacing(exec: impl FnOnce() -> c_int) -> c_int {
    let link = attach::current().filter(|link| link.is_ours());
    let tell = |is_under_way: bool| {
        let values = [is_under_way.into(), 0, 0, 0, 0];
        let action = Action {
            values,
            ..Action::new(What::Replacing, Call::Other)
        };
        link.into_iter().for_each(|link| note(link, action));
    };
    tell(true);
    let result = exec();
    tell(false);
    result
}

/// For what is not RDMA. Where the site traces every job, that alone starts no collector.
pub fn link_if_under_run() -> Option<Link> {
    match settings()?.is_under_run() {
        true => link(),
        false => attach::current(),
    }
}

/// The process is about to exit with `status`, or to die of `signal`.
pub fn ending(status: c_int, signal: c_int) {
    let Some(link) = attach::current().filter(|link| link.is_ours()) else {
        return;
    };
    if descriptors::are_ours() {
        for fd in descriptors::sockets() {
            tcp::carried(fd)
                .into_iter()
                .for_each(|action| note(link, action));
            descriptors::set(fd, descriptors::Mark::None);
        }
    }
    let values = [(status & 0xff) as u64, signal as u64, 0, 0, 0];
    note(
        link,
        Action {
            values,
            ..Action::new(What::Ending, Call::Other)
        },
    );
}

/// For an action that is on no device.
pub fn note(link: Link, action: Action) {
    report(link, Event::new(action, -1, 0));
}

#[inline(always)]
pub fn report(link: Link, mut event: Event) {
    let (ring, what) = (link.ring, event.action.what);
    if ring.stopped.load(Relaxed) != 0 {
        return;
    }
    event.awaits = awaits(link, &event.action);
    if event.awaits == Awaits::Diagnosis || what == What::Ending {
        event.time = system::now();
    }
    if matches!(what, What::Made | What::Changed | What::Failed) {
        event.stack = stack::capture(link, event.awaits == Awaits::Diagnosis);
    }
    let Some(position) = ring
        .push(&event)
        .or_else(|| waiting::until(link, WAIT_FOR_ROOM, || ring.push(&event)))
    else {
        return ring.stopped.store(1, Relaxed);
    };
    if event.awaits != Awaits::Nothing {
        await_answer(link, event.awaits, position);
    } else if position.wrapping_sub(ring.position()) >= SLOTS / 2
        || matches!(event.stack, Stack::Copied(_))
        || link.doorbell.state.load(SeqCst) == Doorbell::ASLEEP
    {
        waiting::wake(link.doorbell);
    }
    if ring.mailbox.length.load(Relaxed) != 0 {
        mailbox::deliver(&ring.mailbox);
    }
}

#[cold]
fn await_answer(link: Link, awaits: Awaits, position: u64) {
    let is_answered = || (link.ring.answered.load(Acquire) > position).then_some(());
    waiting::wake(link.doorbell);
    // The collector cannot ration a wait that it never ends, as when stderr is blocked.
    let began = ticks();
    if waiting::until(link, MAX_WAIT, is_answered).is_none() && awaits == Awaits::Diagnosis {
        let later = began.saturating_add(ticks().wrapping_sub(began).saturating_mul(40));
        link.ring.quiet_until.fetch_max(later, Relaxed);
        link.ring.repeats_quiet_until.fetch_max(later, Relaxed);
    }
}

#[inline(always)]
fn awaits(link: Link, action: &Action) -> Awaits {
    let Link { ring, state, .. } = link;
    // Racing threads may lose a count here, which only moves a sample.
    let step = |by: i64| {
        let live = state.live.load(Relaxed).wrapping_add(by);
        state.live.store(live, Relaxed);
        if by > 0 {
            state.is_failing.store(false, Relaxed);
        }
        live
    };
    match action.what {
        What::Made if action.call == Call::OpenDevice => Awaits::Sample,
        // Growth can exhaust mappings in 70 ms, too soon for a timer. The steps grow, so that half
        // a million objects cost 22 samples.
        What::Made => match step(1) {
            live if live < state.next_sample.load(Relaxed) => Awaits::Nothing,
            live => {
                state
                    .next_sample
                    .store(live.saturating_add(live / 2 + 32), Relaxed);
                Awaits::Sample
            }
        },
        What::Destroyed => {
            step(-1);
            Awaits::Nothing
        }
        What::Failed if action.call == Call::TcpConnect => Awaits::Nothing,
        // Some stacks fail and retry by design. The collector rations their waits, but a new kind
        // of failure always gets one.
        What::Failed => {
            let kind = 1 << ((action.call as u32 * 13 + u32::from(action.errno)) % 64);
            let is_new = ring.failures_seen.fetch_or(kind, Relaxed) & kind == 0;
            let quiet_until = match state.is_failing.swap(true, Relaxed) {
                true => &ring.repeats_quiet_until,
                false => &ring.quiet_until,
            };
            let is_due = is_new || ticks() >= quiet_until.load(Relaxed);
            match is_due && !link.doorbell.is_silent() {
                true => Awaits::Diagnosis,
                false => Awaits::Nothing,
            }
        }
        // A scheduler may kill the collector as soon as the last rank has gone, so the collector
        // may need this process to wait for the record.
        What::Ending if role::is_a_rank() || settings().is_some_and(|it| !it.is_under_run()) => {
            Awaits::Diagnosis
        }
        // After a bad end, the collector reads the process's view of the network.
        What::Ending if action.values != [0; 5] => Awaits::Sample,
        _ => Awaits::Nothing,
    }
}
