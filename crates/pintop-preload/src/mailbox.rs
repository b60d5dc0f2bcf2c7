//! Prints the collector's messages where it cannot write to the process's stderr itself.

use core::sync::atomic::{AtomicBool, Ordering::*};

use pintop_abi::ring::Mailbox;

use crate::{
    arch,
    settings::settings,
    system::{self, POLLOUT, address, address_mut, call},
};

const STDERR: i32 = 2;
const SIGPIPE: u64 = 1 << 12;
const SIGTTOU: u64 = 1 << 21;
const SIGXFSZ: u64 = 1 << 24;
/// A pipe that polls as writable takes this much without blocking.
const PIPE_BUF: usize = 4096;
/// Nanoseconds.
const MOST_TIME: u64 = 200_000_000;

#[cold]
pub fn deliver(mailbox: &Mailbox) {
    static IS_DELIVERING: AtomicBool = AtomicBool::new(false);
    if IS_DELIVERING.swap(true, Acquire) {
        return;
    }
    if settings().is_some_and(|it| it.stderr != 0 && it.stderr == system::identity_of(STDERR)) {
        system::with_blocked(SIGPIPE | SIGTTOU | SIGXFSZ, || write(mailbox));
    }
    mailbox.length.store(0, Release);
    IS_DELIVERING.store(false, Release);
}

fn write(mailbox: &Mailbox) {
    const EFBIG: isize = -27;
    const EPIPE: isize = -32;
    const FIONREAD: usize = 0x541b;
    let deadline = system::now().saturating_add(MOST_TIME);
    let text = mailbox.bytes.get(..mailbox.length.load(Acquire) as usize);
    for piece in text.unwrap_or_default().chunks(PIPE_BUF) {
        if system::poll(STDERR, POLLOUT, MOST_TIME / 2) != POLLOUT {
            return;
        }
        // SAFETY: each pointer is to as many bytes as the call needs.
        unsafe {
            let raised = match call(arch::WRITE, [STDERR as usize, address(piece), piece.len()]) {
                EPIPE => SIGPIPE,
                EFBIG => SIGXFSZ,
                _ => continue,
            };
            // The job must not get the signal that our write has raised.
            call(
                arch::RT_SIGTIMEDWAIT,
                [address(&raised), 0, address(&[0u64; 2]), 8],
            );
            return;
        }
    }
    // Hydra drops whatever is still in a rank's pipe when that rank aborts.
    while system::now() < deadline {
        let mut unread = 0i32;
        // SAFETY: FIONREAD writes an int.
        unsafe {
            call(
                arch::IOCTL,
                [STDERR as usize, FIONREAD, address_mut(&mut unread)],
            )
        };
        if unread <= 0 {
            break;
        }
        system::sleep(2_000_000);
    }
}
