//! py-spy reads a process with `process_vm_readv`, and takes no descriptor in its place. This
//! definition of that function comes before the C library's, and falls back on lent memory.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;

use libc::{c_ulong, iovec, pid_t};
use pintop_core::units::Pid;

use crate::memory;

/// # Safety
/// As process_vm_readv(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn process_vm_readv(
    pid: pid_t,
    local: *const iovec,
    local_count: c_ulong,
    remote: *const iovec,
    remote_count: c_ulong,
    flags: c_ulong,
) -> isize {
    let lent = memory::lent(Pid(pid as u32)).filter(|_| remote_count == 1);
    // SAFETY: the caller vouches for both lists, and for the buffers in the first.
    unsafe {
        match lent {
            Some(file) if local_count == 1 && (*local).iov_len == (*remote).iov_len => {
                libc::preadv(
                    file.as_raw_fd(),
                    local,
                    1,
                    (*remote).iov_base as libc::off_t,
                )
            }
            _ => {
                let call = libc::SYS_process_vm_readv;
                libc::syscall(call, pid, local, local_count, remote, remote_count, flags) as isize
            }
        }
    }
}
