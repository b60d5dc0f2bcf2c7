//! Everything that depends on the processor.

use core::arch::asm;

use pintop_abi::event::Registers;
pub use this::*;

#[cfg(target_arch = "x86_64")]
mod this {
    use super::*;

    pub const CLOSE: usize = 3;
    pub const FSTAT: usize = 5;
    pub const MMAP: usize = 9;
    pub const MUNMAP: usize = 11;
    pub const GETPID: usize = 39;
    pub const FUTEX: usize = 202;
    pub const CLOCK_GETTIME: usize = 228;
    pub const OPENAT: usize = 257;
    pub const READLINKAT: usize = 267;
    pub const PROCESS_VM_READV: usize = 310;
    /// Where `struct stat` has `st_rdev`, in words.
    pub const RDEV_WORD: usize = 5;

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

    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const READLINKAT: usize = 78;
    pub const FSTAT: usize = 80;
    pub const FUTEX: usize = 98;
    pub const CLOCK_GETTIME: usize = 113;
    pub const GETPID: usize = 172;
    pub const MUNMAP: usize = 215;
    pub const MMAP: usize = 222;
    pub const PROCESS_VM_READV: usize = 270;
    pub const RDEV_WORD: usize = 4;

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
