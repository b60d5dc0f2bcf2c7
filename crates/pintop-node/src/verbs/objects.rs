//! Protection domains and regions that are released when they are dropped.

use std::{
    ffi::{CStr, c_int, c_void},
    io,
    marker::PhantomData,
    ptr::{self, NonNull},
};

use pintop_core::{
    evidence::{CallKind, Errno, Failure, Request},
    units::Bytes,
};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::{context::Context, library::function};

pub(super) type Called<T> = Result<T, Box<Failure>>;

pub(super) fn failure(call: &CStr, makes: CallKind, error: &io::Error) -> Box<Failure> {
    let (call, errno) = (
        call.to_string_lossy().into_owned(),
        error.raw_os_error().map(Errno),
    );
    Box::new(Failure {
        call,
        makes,
        errno,
        ..Failure::default()
    })
}

/// A verbs object, and the function that destroys it.
pub(super) struct Owned {
    pointer: NonNull<c_void>,
    destroy: unsafe extern "C" fn(*mut c_void) -> c_int,
}

impl Owned {
    /// # Safety
    /// `F` is the type of the function `create`, and `destroy` takes what that returns.
    pub(super) unsafe fn new<F: Copy>(
        [create, destroy]: [&CStr; 2],
        makes: CallKind,
        call: impl FnOnce(F) -> *mut c_void,
    ) -> Called<Self> {
        let made = || {
            // SAFETY: the caller vouches for both types.
            let (create, destroy) = unsafe { (function::<F>(create)?, function(destroy)?) };
            Ok(Self {
                pointer: NonNull::new(call(create)).ok_or_else(io::Error::last_os_error)?,
                destroy,
            })
        };
        made().map_err(|error: io::Error| failure(create, makes, &error))
    }

    pub(super) fn pointer(&self) -> *mut c_void {
        self.pointer.as_ptr()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `new` paired the object with its destructor, and it is not used again.
        unsafe { (self.destroy)(self.pointer()) };
    }
}

pub struct Domain<'a> {
    pub(super) context: &'a Context,
    pub(super) pd: Owned,
}

struct Pages(*mut c_void, usize);

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that `register` made, and nothing refers to it any
        // more.
        let _ = unsafe { mm::munmap(self.0, self.1) };
    }
}

/// Fresh memory, registered. The fields are dropped in this order.
pub struct Region<'a> {
    mr: Owned,
    pages: Pages,
    domain: PhantomData<&'a Owned>,
}

impl Context {
    pub fn domain(&self) -> Called<Domain<'_>> {
        type Alloc = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
        let names = [c"ibv_alloc_pd", c"ibv_dealloc_pd"];
        // SAFETY: the types are those of <infiniband/verbs.h>, and the context outlives the domain.
        let pd = unsafe {
            Owned::new(names, CallKind::Handle, |alloc: Alloc| {
                alloc(self.0.as_ptr())
            })
        }?;
        Ok(Domain { context: self, pd })
    }
}

impl Domain<'_> {
    pub fn register(&self, length: Bytes) -> Called<Region<'_>> {
        type Register = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, c_int) -> *mut c_void;
        let (size, access) = (length.0 as usize, Request::LOCAL_WRITE);
        let request = Request {
            length: Some(length),
            access: Some(access),
            ..Request::default()
        };
        // SAFETY: the mapping is new, so it overlaps nothing. The types are those of
        // <infiniband/verbs.h>, and both the pages and the domain outlive the registration.
        let region = || unsafe {
            let protection = ProtFlags::READ | ProtFlags::WRITE;
            let start = mm::mmap_anonymous(ptr::null_mut(), size, protection, MapFlags::PRIVATE)
                .map_err(|errno| failure(c"mmap", CallKind::Mapping, &errno.into()))?;
            let pages = Pages(start, size);
            let call =
                |register: Register| register(self.pd.pointer(), start, size, access as c_int);
            let mr = Owned::new([c"ibv_reg_mr", c"ibv_dereg_mr"], CallKind::Region, call)?;
            Ok(Region {
                mr,
                pages,
                domain: PhantomData,
            })
        };
        region().map_err(|failure: Box<Failure>| {
            Box::new(Failure {
                request,
                ..*failure
            })
        })
    }
}

/// The start of `struct ibv_mr`.
#[repr(C)]
struct Mr {
    context_pd_address_length: [usize; 4],
    handle: u32,
    lkey: u32,
}

impl Region<'_> {
    pub(super) fn start(&self) -> *mut u8 {
        self.pages.0.cast()
    }

    pub(super) fn key(&self) -> u32 {
        // SAFETY: `ibv_reg_mr` returned this pointer, and the region is still registered.
        unsafe { (*self.mr.pointer().cast::<Mr>()).lkey }
    }
}
