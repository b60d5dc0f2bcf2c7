//! The functions that the library exports. Each calls the next one of its name first, and looks
//! afterwards.
//!
//! The variadic ones are defined with fixed arguments, which x86-64 and Arm Linux pass alike.

use core::{
    ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void},
    mem, ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use pintop_abi::{
    decode::{self, Memory},
    event::{Action, Call, What},
    uverbs::VERBS_IOCTL,
};

use crate::{descriptors, system, tracer};

const EBADF: u16 = 9;
const EFAULT: u16 = 14;
const EMFILE: u16 = 24;
const ENOSYS: c_int = 38;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn __errno_location() -> *mut c_int;
}

/// 0 if the call succeeded.
fn errno_of(result: isize) -> u16 {
    if result < 0 {
        // SAFETY: errno is the thread's own.
        (unsafe { *__errno_location() }) as u16
    } else {
        0
    }
}

/// The function that we stand in front of.
struct Next {
    name: &'static CStr,
    found: AtomicPtr<c_void>,
}

impl Next {
    #[inline(always)]
    fn get(&self) -> *mut c_void {
        let found = self.found.load(Relaxed);
        if found.is_null() { self.find() } else { found }
    }

    #[cold]
    fn find(&self) -> *mut c_void {
        extern "C" fn missing() -> isize {
            // SAFETY: errno is the thread's own.
            unsafe { *__errno_location() = ENOSYS };
            -1
        }
        let rtld_next = ptr::without_provenance_mut(usize::MAX);
        // SAFETY: the name is a C string, and errno is the thread's own.
        let found = unsafe {
            let errno = *__errno_location();
            let found = dlsym(rtld_next, self.name.as_ptr());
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

macro_rules! nexts {
    ($($next:ident $name:literal,)*) => {
        $(static $next: Next = Next { name: $name, found: AtomicPtr::new(ptr::null_mut()) };)*

        /// Looks them all up at load time, since `dlsym` is not safe in a signal handler or after `vfork`.
        extern "C" fn start() {
            $($next.get();)*
            tracer::attach();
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
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

/// The job's own memory, at addresses that it has just passed to the kernel.
struct Own;

impl Memory for Own {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        // SAFETY: the decoder reads only inside the lengths that a uverbs command states. The
        // caller built the command, and the kernel has read it.
        Some(unsafe { ptr::read_unaligned(address as *const [u8; N]) })
    }
}

/// The kernel gives EFAULT both for a range that cannot be pinned and for a command that cannot be
/// read, so after it the kernel does the reading.
struct Doubtful;

impl Memory for Doubtful {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        // SAFETY: `bytes` has room for N.
        let copied = unsafe {
            system::copy_what_is_mapped(
                system::pid(),
                address as usize,
                bytes.as_mut_ptr() as usize,
                N,
            )
        };
        (copied == N).then_some(bytes)
    }
}

/// # Safety
/// As ioctl(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: that is ioctl's type, and the arguments are the caller's.
    let result = unsafe {
        mem::transmute::<*mut c_void, unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int>(
            IOCTL.get(),
        )(fd, request, argument)
    };
    if request as u32 == VERBS_IOCTL {
        after_ioctl(fd, argument as u64, errno_of(result as isize));
    }
    result
}

#[inline(never)]
fn after_ioctl(fd: c_int, header: u64, errno: u16) {
    const ENOTTY: u16 = 25;
    let action = match errno {
        // The kernel has not looked at the command.
        EBADF | ENOTTY => None,
        EFAULT => decode::ioctl(&Doubtful, header, errno),
        _ => decode::ioctl(&Own, header, errno),
    };
    if let Some(action) = action {
        tracer::report(action, fd);
    }
}

/// # Safety
/// As write(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn write(fd: c_int, buffer: *const c_void, count: usize) -> isize {
    // SAFETY: that is write's type, and the arguments are the caller's.
    let result = unsafe {
        mem::transmute::<*mut c_void, unsafe extern "C" fn(c_int, *const c_void, usize) -> isize>(
            WRITE.get(),
        )(fd, buffer, count)
    };
    if descriptors::device(fd) != 0 {
        after_write(fd, buffer as u64, count as u64, result);
    }
    result
}

#[inline(never)]
fn after_write(fd: c_int, buffer: u64, count: u64, result: isize) {
    let errno = errno_of(result);
    let is_uverbs = || system::device_of(fd) == descriptors::device(fd);
    let action = match errno {
        0 if result as u64 == count
            && decode::is_tracked_write(&Own, buffer, count)
            && is_uverbs() =>
        {
            decode::write(&Own, buffer, count, 0)
        }
        1.. if is_uverbs() => decode::write(&Doubtful, buffer, count, errno),
        _ => None,
    };
    if let Some(action) = action {
        tracer::report(action, fd);
    }
}

/// # Safety
/// As close(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn close(fd: c_int) -> c_int {
    // First, because another thread may be given the same number at once.
    if descriptors::device(fd) != 0 {
        closed(fd);
    }
    // SAFETY: that is close's type.
    unsafe { mem::transmute::<*mut c_void, unsafe extern "C" fn(c_int) -> c_int>(CLOSE.get())(fd) }
}

#[cold]
fn closed(fd: c_int) {
    tracer::report(Action::new(What::Closed, Call::Other), fd);
    descriptors::unmark(fd, system::pid());
}

/// # Safety
/// `path` is what `open` has just returned `fd` for.
unsafe fn after_open(path: *const c_char, fd: c_int) {
    let errno = errno_of(fd as isize);
    if fd < 0 && errno != EMFILE {
        return;
    }
    // SAFETY: the kernel has read the path, and the comparison stops at its end.
    let is_uverbs = b"/dev/infiniband/uverbs"
        .iter()
        .enumerate()
        .all(|(index, byte)| unsafe { *path.add(index) as u8 == *byte });
    if fd < 0 {
        let call = if is_uverbs {
            Call::OpenDevice
        } else {
            Call::Open
        };
        return tracer::report(
            Action {
                errno,
                ..Action::new(What::Failed, call)
            },
            -1,
        );
    }
    if descriptors::device(fd) != 0 {
        closed(fd);
    }
    if is_uverbs {
        tracer::attach();
        descriptors::mark(fd, system::pid());
    }
}

macro_rules! opens {
    ($($name:ident $next:ident ($($directory:ident)?) ($($mode:ident)?) $type:ty;)*) => {$(
        /// # Safety
        /// As open(2).
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($directory: c_int,)? path: *const c_char, flags: c_int $(, $mode: c_uint)?) -> c_int {
            // SAFETY: that is the function's type, and the arguments are the caller's.
            unsafe {
                let fd = mem::transmute::<*mut c_void, $type>($next.get())($($directory,)? path, flags $(, $mode)?);
                after_open(path, fd);
                fd
            }
        }
    )*};
}

type Open = unsafe extern "C" fn(*const c_char, c_int, ...) -> c_int;
type OpenAt = unsafe extern "C" fn(c_int, *const c_char, c_int, ...) -> c_int;

opens! {
    open OPEN () (mode) Open;
    open64 OPEN64 () (mode) Open;
    __open_2 OPEN_2 () () Open;
    __open64_2 OPEN64_2 () () Open;
    openat OPENAT (directory) (mode) OpenAt;
    openat64 OPENAT64 (directory) (mode) OpenAt;
    __openat_2 OPENAT_2 (directory) () OpenAt;
    __openat64_2 OPENAT64_2 (directory) () OpenAt;
}
