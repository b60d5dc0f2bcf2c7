//! The functions that the wrappers stand in front of.

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

const ENOSYS: c_int = 38;
const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn __errno_location() -> *mut c_int;
}

/// 0 if the call succeeded.
#[inline(always)]
pub fn errno_of(result: isize) -> u16 {
    if result < 0 {
        // SAFETY: errno is the thread's own.
        (unsafe { *__errno_location() }) as u16
    } else {
        0
    }
}

/// The function that we stand in front of.
pub struct Next {
    name: &'static CStr,
    found: AtomicPtr<c_void>,
}

impl Next {
    /// # Safety
    /// `F` must be the function's type.
    #[inline(always)]
    pub unsafe fn get<F>(&self) -> F {
        let found = self.found.load(Relaxed);
        let found = if found.is_null() { self.find() } else { found };
        // SAFETY: the caller's.
        unsafe { mem::transmute_copy(&found) }
    }

    #[cold]
    fn find(&self) -> *mut c_void {
        extern "C" fn missing() -> isize {
            // SAFETY: errno is the thread's own.
            unsafe { *__errno_location() = ENOSYS };
            -1
        }
        // SAFETY: the name is a C string, and errno is the thread's own.
        let found = unsafe {
            let errno = *__errno_location();
            let found = current_version(self.name, dlsym(RTLD_NEXT, self.name.as_ptr()));
            *__errno_location() = errno;
            found
        };
        let found = if found.is_null() {
            missing as *mut c_void
        } else {
            found
        };
        self.found.store(found, Relaxed);
        found
    }
}

/// Before glibc 2.36, `dlsym(RTLD_NEXT)` gives a function's oldest version. That of `posix_spawn` on
/// x86-64 hands a file that is no program to the shell, where the current one fails.
fn current_version(name: &CStr, found: *mut c_void) -> *mut c_void {
    type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
    if !cfg!(target_arch = "x86_64") || !name.to_bytes().starts_with(b"posix_spawn") {
        return found;
    }
    // SAFETY: null, or the function of that type; not every C library has it. All are C strings.
    unsafe {
        let dlvsym: Option<Dlvsym> = mem::transmute(dlsym(ptr::null_mut(), c"dlvsym".as_ptr()));
        match dlvsym {
            Some(dlvsym) if dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.2.5".as_ptr()) == found => {
                // `black_box` prevents a tail call, since RTLD_NEXT goes by the caller's address.
                core::hint::black_box(dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.15".as_ptr()))
            }
            _ => found,
        }
    }
}

macro_rules! nexts {
    ($($next:ident $name:literal,)*) => {
        $(pub static $next: Next = Next { name: $name, found: AtomicPtr::new(ptr::null_mut()) };)*

        /// Looks them all up at load time, since `dlsym` is not safe in a signal handler or after `vfork`.
        pub fn find_all() {
            $($next.find();)*
        }
    };
}

nexts! {
    IOCTL c"ioctl",
    WRITE c"write",
    CLOSE c"close",
    OPEN c"open",
    OPEN64 c"open64",
    OPEN_2 c"__open_2",
    OPEN64_2 c"__open64_2",
    OPENAT c"openat",
    OPENAT64 c"openat64",
    OPENAT_2 c"__openat_2",
    OPENAT64_2 c"__openat64_2",
    SOCKET c"socket",
    CONNECT c"connect",
    ACCEPT c"accept",
    ACCEPT4 c"accept4",
    EXECVE c"execve",
    EXECVPE c"execvpe",
    POSIX_SPAWN c"posix_spawn",
    POSIX_SPAWNP c"posix_spawnp",
    EXIT c"_exit",
    ABORT c"abort",
}

/// Runs `work`, which may call the C library, and leaves errno as it was.
#[inline(always)]
pub fn keeping_errno(work: impl FnOnce()) {
    let errno = __errno_location();
    // SAFETY: errno is the thread's own.
    unsafe {
        let before = *errno;
        work();
        *errno = before;
    }
}
