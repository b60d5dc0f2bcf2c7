//! The functions that the library exports. Most call the next one of their name first, and look
//! afterwards.
//!
//! The variadic ones are defined with fixed arguments, which x86-64 and Arm Linux pass alike.

mod commands;
mod files;
mod next;
mod programs;
mod sockets;

use pintop_abi::{
    event::{Action, Call, What},
    link::SANITIZER_OPTION,
};

use crate::{environment, role, tracer};

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        next::find_all();
        tracer::find_on_exit();
        if role::attaches_at_once() {
            tracer::link();
        }
        if environment::hide_from_launchers()
            && let Some(link) = tracer::link_if_under_run()
        {
            tracer::note(link, Action::new(What::Launching, Call::Other));
        }
    }
    start
};

/// For a program that is started in a way that we do not wrap, with `ASAN_OPTIONS` replaced.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    SANITIZER_OPTION.as_ptr()
}
