//! Reads the job's own memory.

use core::ptr;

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
pub struct Checked;

impl Memory for Checked {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let (first, last) = (address as usize, (address as usize).checked_add(N - 1)?);
        let is_mapped = is_readable(first) && (first / PAGE == last / PAGE || is_readable(last));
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

/// A C string of fewer than N bytes, built from pieces.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Text<N> {
    pub const fn new() -> Self {
        Self {
            bytes: [0; N],
            length: 0,
        }
    }

    /// `None` if it does not fit.
    pub fn push(&mut self, piece: &[u8]) -> Option<()> {
        let room = self
            .bytes
            .get_mut(self.length..N - 1)?
            .get_mut(..piece.len())?;
        room.iter_mut()
            .zip(piece)
            .for_each(|(to, from)| *to = *from);
        self.length += piece.len();
        Some(())
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn as_ptr(&self) -> *const core::ffi::c_char {
        self.bytes.as_ptr().cast()
    }
}
