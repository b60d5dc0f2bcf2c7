//! Opening and closing.

use core::ffi::{c_char, c_int, c_uint};

use pintop_abi::event::{Action, Call, Event, What};

use super::next::{self, errno_of, keeping_errno};
use crate::{
    attach,
    descriptors::{self, Mark},
    memory::{bytes_of, is_readable},
    procfs, system, tcp, tracer,
};

const EMFILE: u16 = 24;

/// # Safety
/// As close(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn close(fd: c_int) -> c_int {
    // First, because another thread may be given the same number at once.
    if descriptors::get(fd) != Mark::None {
        closing(fd);
    }
    // SAFETY: that is close's type.
    unsafe { next::CLOSE.get::<unsafe extern "C" fn(c_int) -> c_int>()(fd) }
}

#[cold]
fn closing(fd: c_int) {
    if let Some(link) = attach::current().filter(|link| link.is_ours()) {
        let closed = Action::new(What::Closed, Call::Other);
        match descriptors::get(fd) {
            Mark::Uverbs(device) => tracer::report(link, Event::new(closed, fd, device)),
            Mark::Socket => tcp::carried(fd)
                .into_iter()
                .for_each(|it| tracer::note(link, it)),
            Mark::ConnectionManager(_) | Mark::None => {}
        }
    }
    descriptors::set(fd, Mark::None);
}

/// # Safety
/// `path` is what `open` has just returned `fd` for.
unsafe fn after_open(path: *const c_char, fd: c_int) {
    let errno = errno_of(fd as isize);
    // EPERM, ENOENT, ENXIO, EACCES, ENODEV and EMFILE. After others the path may be unreadable.
    if fd < 0 && !(matches!(errno, 1 | 2 | 6 | 13 | 19 | EMFILE) && is_readable(path as usize)) {
        return;
    }
    // A mark that is still there belongs to a descriptor that was closed behind our back.
    match descriptors::get(fd) {
        Mark::None => {}
        Mark::Socket => descriptors::set(fd, Mark::None),
        _ => closing(fd),
    }
    // SAFETY: the kernel has read the path.
    let path = unsafe { bytes_of(path) };
    let is_rdma = path.starts_with(b"/dev/infiniband/")
        || path.starts_with(b"/sys/class/infiniband_verbs/abi");
    if is_rdma || errno == EMFILE {
        keeping_errno(|| after_rdma_open(path, fd, errno));
    }
}

#[cold]
fn after_rdma_open(path: &[u8], fd: c_int, errno: u16) {
    let uverbs = path.strip_prefix(b"/dev/infiniband/uverbs");
    let link = match uverbs.is_none() && errno == EMFILE {
        true => attach::current().filter(|link| link.is_ours()),
        false => tracer::link(),
    };
    let Some(link) = link else { return };
    match uverbs {
        Some(_) if fd >= 0 => descriptors::set(fd, Mark::Uverbs(system::device_of(fd))),
        Some(digits) => {
            // The collector finds the device by the number of its file, plus one.
            let handle = procfs::number(digits).wrapping_add(1);
            tracer::note(
                link,
                Action {
                    handle,
                    ..Action::failure(Call::OpenDevice, errno)
                },
            );
        }
        None if errno == EMFILE => tracer::note(link, Action::failure(Call::Open, errno)),
        None if fd >= 0 && path.ends_with(b"/rdma_cm") => {
            descriptors::set(fd, Mark::ConnectionManager(system::device_of(fd)));
        }
        None => tracer::note(link, Action::new(What::Looked, Call::Other)),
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
                let fd = next::$next.get::<$type>()($($directory,)? path, flags $(, $mode)?);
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
