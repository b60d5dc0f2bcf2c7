//! Reads the job's own memory.

use core::{cell::Cell, ptr};

use pintop_abi::decode::Memory;

use crate::{arch, system};

/// No processor has smaller pages.
pub const PAGE: usize = 4096;

/// Asks the kernel to take a signal set from that address for an operation that does not exist. It
/// reads the set first, so its error tells whether it could. Every seccomp filter allows this call,
/// while some kill a process for `process_vm_readv`.
pub fn is_readable(address: usize) -> bool {
    const EINVAL: isize = -22;
    // SAFETY: the kernel checks the pointer, and changes nothing.
    address >= PAGE
        && unsafe { system::call(arch::RT_SIGPROCMASK, [usize::MAX, address & !7, 0, 8]) == EINVAL }
}

/// Addresses that the kernel has just read or written with success.
pub struct Trusted;

impl Memory for Trusted {
    #[inline(always)]
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        // SAFETY: the decoder reads only inside the lengths that a command states, and the kernel
        // has accepted that command.
        Some(unsafe { ptr::read_unaligned(address as *const [u8; N]) })
    }
}

/// Addresses that may be anything, as after a call that failed.
pub struct Checked {
    /// The two pages that were last found readable. Most commands lie within them.
    known: Cell<[usize; 2]>,
}

impl Checked {
    #[inline(always)]
    pub fn new() -> Self {
        let on_the_stack = 0u8;
        let page = system::address(core::hint::black_box(&on_the_stack)) / PAGE;
        Self {
            known: Cell::new([page; 2]),
        }
    }

    #[inline(always)]
    fn can_read(&self, address: usize) -> bool {
        self.known.get().contains(&(address / PAGE)) || self.can_read_new(address)
    }

    #[cold]
    fn can_read_new(&self, address: usize) -> bool {
        let (is_readable, [last, _]) = (is_readable(address), self.known.get());
        if is_readable {
            self.known.set([address / PAGE, last]);
        }
        is_readable
    }
}

impl Memory for Checked {
    #[inline(always)]
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let (first, last) = (address as usize, (address as usize).checked_add(N - 1)?);
        let is_mapped = self.can_read(first) && self.can_read(last);
        // SAFETY: both ends are readable, and N is less than a page.
        is_mapped.then(|| unsafe { ptr::read_unaligned(address as *const [u8; N]) })
    }
}

/// The bytes of a C string. It does without `strlen`, which a sanitizer may have replaced.
///
/// # Safety
/// `text` must be a C string that outlives the result.
pub unsafe fn bytes_of<'a>(text: *const core::ffi::c_char) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: the caller's.
    unsafe {
        while text.add(length).read_volatile() != 0 {
            length += 1;
        }
        core::slice::from_raw_parts(text.cast(), length)
    }
}
