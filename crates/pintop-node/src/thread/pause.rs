//! Reads the registers of a running thread by pausing it, for a few tens of microseconds.
//!
//! A pause wakes a system call that sleeps, which can then fail with EINTR or write only a part. So
//! it is only for a thread that has long been making no such call.
#![allow(unsafe_code)]

use std::{io, mem};

use pintop_abi::event::Registers;
use pintop_core::units::Pid;

use super::state::Thread;
use crate::regions::hold;

pub struct Paused<T> {
    pub registers: Registers,
    /// All general registers but the instruction pointer and the flags.
    pub values: Vec<u64>,
    pub result: T,
}

/// `is_safe` is asked at the last moment before the pause, and `work` gets the stack pointer during
/// it.
pub fn paused<T: Send>(
    thread: Thread,
    is_safe: impl FnOnce() -> bool + Send,
    work: impl FnOnce(u64) -> T + Send,
) -> Option<Paused<T>> {
    let read = || {
        // SAFETY: the struct holds only integers.
        let mut all: libc::user_regs_struct = unsafe { mem::zeroed() };
        exchange(libc::PTRACE_GETREGSET as i32, thread.id, &mut all)?;
        let (registers, values) = of_this_processor(thread.id, &mut all);
        Ok(Paused {
            registers,
            values,
            result: work(registers.sp),
        })
    };
    hold::held_alone(thread.process, thread.id, is_safe, read).ok()
}

/// Gets or sets the general registers.
fn exchange(request: i32, thread: Pid, all: &mut libc::user_regs_struct) -> io::Result<()> {
    let mut buffer = libc::iovec {
        iov_base: std::ptr::from_mut(all).cast(),
        iov_len: size_of::<libc::user_regs_struct>(),
    };
    let (id, set) = (thread.0 as libc::pid_t, libc::NT_PRSTATUS as usize);
    // SAFETY: the kernel touches no more than the buffer's length.
    match unsafe { libc::ptrace(request as _, id, set, &raw mut buffer) } {
        // The registers of a 32-bit program are fewer.
        0 if buffer.iov_len == size_of::<libc::user_regs_struct>() => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(target_arch = "x86_64")]
fn of_this_processor(thread: Pid, all: &mut libc::user_regs_struct) -> (Registers, Vec<u64>) {
    /// The kernel makes the call again, unless a signal's handler runs.
    const ERESTARTNOHAND: i64 = 514;
    // The thread began to sleep in the very moment of the pause.
    let call = all.orig_rax as i64;
    if call >= 0 && call != libc::SYS_close && all.rax as i64 == -i64::from(libc::EINTR) {
        all.rax = -ERESTARTNOHAND as u64;
        let _ = exchange(libc::PTRACE_SETREGSET as i32, thread, all);
    }
    let registers = Registers {
        ip: all.rip,
        sp: all.rsp,
        fp: all.rbp,
        link: 0,
    };
    let first = [
        all.rax, all.rbx, all.rcx, all.rdx, all.rsi, all.rdi, all.rbp, all.rsp,
    ];
    let second = [
        all.r8, all.r9, all.r10, all.r11, all.r12, all.r13, all.r14, all.r15,
    ];
    (registers, [first, second].concat())
}

#[cfg(target_arch = "aarch64")]
fn of_this_processor(_: Pid, all: &mut libc::user_regs_struct) -> (Registers, Vec<u64>) {
    let registers = Registers {
        ip: all.pc,
        sp: all.sp,
        fp: all.regs[29],
        link: all.regs[30],
    };
    (registers, all.regs.to_vec())
}
