//! The functions that the library exports. Most call the next one of their name first, and look
//! afterwards.
//!
//! The variadic ones are defined with fixed arguments, which x86-64 and Arm Linux pass alike.

mod commands;
mod files;
mod next;
mod programs;
mod sockets;

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        next::find_all();
        crate::tracer::find_on_exit();
        crate::tracer::attach_if_command();
        crate::environment::hide_from_launchers();
    }
    start
};

/// AddressSanitizer refuses to start unless it is the first library, or is told this.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
