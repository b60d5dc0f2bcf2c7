//! Starting another program, and ending this one.

use core::ffi::{c_char, c_int, c_void};

use super::next;
use crate::{
    environment::{Program, for_program},
    settings::environ,
    tracer,
};

type List = *const *const c_char;
type Exec = unsafe extern "C" fn(*const c_char, List, List) -> c_int;
type Spawn = unsafe extern "C" fn(
    *mut c_int,
    *const c_char,
    *const c_void,
    *const c_void,
    List,
    List,
) -> c_int;

macro_rules! execs {
    ($($name:ident $short:ident $next:ident $is_searched:literal;)*) => {$(
        /// # Safety
        /// As exec(3).
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(path: *const c_char, arguments: List, given: List) -> c_int {
            // SAFETY: that is the function's type, and the arguments are the caller's.
            unsafe { for_program(Program { name: path, is_searched: $is_searched }, given, |list| tracer::replacing(|| next::$next.get::<Exec>()(path, arguments, list))) }
        }

        /// # Safety
        /// As exec(3).
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $short(path: *const c_char, arguments: List) -> c_int {
            // SAFETY: as above, with the C library's own environment.
            unsafe { for_program(Program { name: path, is_searched: $is_searched }, environ, |list| tracer::replacing(|| next::$next.get::<Exec>()(path, arguments, list))) }
        }
    )*};
}

execs! {
    execve execv EXECVE false;
    execvpe execvp EXECVPE true;
}

macro_rules! spawns {
    ($($name:ident $next:ident $is_searched:literal;)*) => {$(
        /// # Safety
        /// As posix_spawn(3).
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            pid: *mut c_int,
            path: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: List,
            given: List,
        ) -> c_int {
            // SAFETY: that is the function's type, and the arguments are the caller's.
            unsafe {
                let spawn = next::$next.get::<Spawn>();
                for_program(Program { name: path, is_searched: $is_searched }, given, |list| spawn(pid, path, actions, attributes, arguments, list))
            }
        }
    )*};
}

spawns! {
    posix_spawn POSIX_SPAWN false;
    posix_spawnp POSIX_SPAWNP true;
}

/// `MPI_Abort` and Python's workers end this way, which runs no exit handler.
#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: c_int) -> ! {
    tracer::ending(status, 0);
    // SAFETY: that is its type.
    unsafe { next::EXIT.get::<extern "C" fn(c_int) -> !>()(status) }
}

#[unsafe(no_mangle)]
pub extern "C" fn abort() -> ! {
    const SIGABRT: c_int = 6;
    tracer::ending(0, SIGABRT);
    // SAFETY: that is its type.
    unsafe { next::ABORT.get::<extern "C" fn() -> !>()() }
}
