//! Finds functions in libibverbs.

use std::{ffi::CStr, io, sync::OnceLock};

use libloading::Library;

/// A function of libibverbs.
///
/// # Safety
/// `F` must be that function's type.
pub(super) unsafe fn function<F: Copy>(name: &CStr) -> io::Result<F> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    let library = LIBRARY.get_or_init(|| {
        // SAFETY: libibverbs' initialisers only set up its own state, and the library is never
        // unloaded.
        unsafe { Library::new("libibverbs.so.1") }.map_err(|error| error.to_string())
    });
    let library = library
        .as_ref()
        .map_err(|error| io::Error::new(io::ErrorKind::Unsupported, error.clone()))?;
    // SAFETY: the caller vouches for the type.
    Ok(*unsafe { library.get::<F>(name.to_bytes_with_nul()) }.map_err(io::Error::other)?)
}
