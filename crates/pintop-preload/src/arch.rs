//! Everything that depends on the processor.

use core::arch::asm;

use pintop_abi::event::Registers;
pub use this::*;

#[cfg(target_arch = "x86_64")]
mod this {
    use super::*;

    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const CLOSE: usize = 3;
    pub const FSTAT: usize = 5;
    pub const MMAP: usize = 9;
    pub const MUNMAP: usize = 11;
    pub const RT_SIGPROCMASK: usize = 14;
    pub const IOCTL: usize = 16;
    pub const MADVISE: usize = 28;
    pub const GETPID: usize = 39;
    pub const SOCKET: usize = 41;
    pub const CONNECT: usize = 42;
    pub const SENDTO: usize = 44;
    pub const SENDMSG: usize = 46;
    pub const RECVMSG: usize = 47;
    pub const BIND: usize = 49;
    pub const LISTEN: usize = 50;
    pub const GETSOCKNAME: usize = 51;
    pub const GETPEERNAME: usize = 52;
    pub const GETSOCKOPT: usize = 55;
    pub const EXECVE: usize = 59;
    pub const WAIT4: usize = 61;
    pub const FCNTL: usize = 72;
    pub const GETEUID: usize = 107;
    pub const GETPPID: usize = 110;
    pub const SETSID: usize = 112;
    pub const RT_SIGTIMEDWAIT: usize = 128;
    pub const FSTATAT: usize = 262;
    pub const PRCTL: usize = 157;
    pub const FUTEX: usize = 202;
    pub const CLOCK_GETTIME: usize = 228;
    pub const OPENAT: usize = 257;
    pub const FACCESSAT: usize = 269;
    pub const PPOLL: usize = 271;
    pub const SET_ROBUST_LIST: usize = 273;
    pub const GET_ROBUST_LIST: usize = 274;
    pub const DUP3: usize = 292;
    /// Where `struct stat` has `st_rdev`, in words.
    pub const RDEV_WORD: usize = 5;
    /// Where it has `st_uid`, in half words.
    pub const UID_PLACE: usize = 7;

    /// # Safety
    /// The arguments must suit the call.
    #[inline(always)]
    pub unsafe fn syscall(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
        let result;
        // SAFETY: the kernel's calling convention, which clobbers only rcx and r11.
        unsafe {
            asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
                in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
        }
        result
    }

    #[inline(always)]
    pub fn registers() -> Registers {
        let (ip, sp, fp);
        // SAFETY: only reads registers.
        unsafe {
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") ip, out("rcx") sp, out("rdx") fp,
                options(nomem, preserves_flags));
        }
        Registers {
            ip,
            sp,
            fp,
            link: 0,
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod this {
    use super::*;

    pub const DUP3: usize = 24;
    pub const FCNTL: usize = 25;
    pub const IOCTL: usize = 29;
    pub const FACCESSAT: usize = 48;
    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const READ: usize = 63;
    pub const WRITE: usize = 64;
    pub const PPOLL: usize = 73;
    pub const FSTAT: usize = 80;
    pub const FUTEX: usize = 98;
    pub const SET_ROBUST_LIST: usize = 99;
    pub const GET_ROBUST_LIST: usize = 100;
    pub const CLOCK_GETTIME: usize = 113;
    pub const RT_SIGPROCMASK: usize = 135;
    pub const RT_SIGTIMEDWAIT: usize = 137;
    pub const SETSID: usize = 157;
    pub const FSTATAT: usize = 79;
    pub const PRCTL: usize = 167;
    pub const GETPID: usize = 172;
    pub const GETPPID: usize = 173;
    pub const GETEUID: usize = 175;
    pub const SOCKET: usize = 198;
    pub const BIND: usize = 200;
    pub const LISTEN: usize = 201;
    pub const CONNECT: usize = 203;
    pub const GETSOCKNAME: usize = 204;
    pub const GETPEERNAME: usize = 205;
    pub const SENDTO: usize = 206;
    pub const GETSOCKOPT: usize = 209;
    pub const SENDMSG: usize = 211;
    pub const RECVMSG: usize = 212;
    pub const MUNMAP: usize = 215;
    pub const EXECVE: usize = 221;
    pub const MMAP: usize = 222;
    pub const MADVISE: usize = 233;
    pub const WAIT4: usize = 260;
    pub const RDEV_WORD: usize = 4;
    pub const UID_PLACE: usize = 6;

    /// # Safety
    /// The arguments must suit the call.
    #[inline(always)]
    pub unsafe fn syscall(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
        let result;
        // SAFETY: the kernel's calling convention, which clobbers only x0.
        unsafe {
            asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
                in("x4") e, in("x5") f, options(nostack));
        }
        result
    }

    #[inline(always)]
    pub fn registers() -> Registers {
        let (ip, sp, fp, link);
        // SAFETY: only reads registers.
        unsafe {
            asm!("adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30", out("x0") ip, out("x1") sp, out("x2") fp,
                out("x3") link, options(nomem, preserves_flags));
        }
        Registers { ip, sp, fp, link }
    }
}
