//! The part of `<slurm/spank.h>` that the plugin needs. It is the same in Slurm 20.11 to 26.05.

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
};

pub type Handle = *mut c_void;
pub type List = *const *const c_char;

unsafe extern "C" {
    fn spank_get_item(handle: Handle, item: c_int, ...) -> c_int;
    fn spank_setenv(
        handle: Handle,
        name: *const c_char,
        value: *const c_char,
        replace: c_int,
    ) -> c_int;
}

/// The members of `enum spank_item` that are 32-bit numbers.
#[derive(Clone, Copy)]
pub enum Number {
    User = 0,
    Group = 1,
    Job = 2,
    Step = 3,
    Node = 5,
    LocalTasks = 6,
    Task = 12,
    WaitStatus = 13,
    Restarts = 29,
}

const COMMAND: c_int = 9;
const ENVIRONMENT: c_int = 10;
const GROUPS: c_int = 19;

/// Steps from this number on are the batch script, the interactive shell and the like.
pub const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// One call of a hook.
pub struct Step<'a> {
    handle: Handle,
    /// The words after the plugin's path in `plugstack.conf`.
    arguments: &'a [*const c_char],
}

impl Step<'_> {
    /// # Safety
    /// These must be the arguments of the hook that is running.
    pub unsafe fn new(handle: Handle, count: c_int, arguments: List) -> Self {
        let arguments = match usize::try_from(count) {
            // SAFETY: the caller's.
            Ok(count @ 1..) => unsafe { core::slice::from_raw_parts(arguments, count) },
            _ => &[],
        };
        Self { handle, arguments }
    }

    /// What follows a prefix such as `spool=` in `plugstack.conf`.
    pub fn option(&self, prefix: &[u8]) -> Option<&CStr> {
        self.arguments.iter().find_map(|word| {
            // SAFETY: each is a C string, and so is its rest.
            unsafe {
                let value = CStr::from_ptr(*word).to_bytes().strip_prefix(prefix)?;
                Some(CStr::from_ptr(value.as_ptr().cast()))
            }
        })
    }

    pub fn program(&self) -> &CStr {
        self.option(b"program=").unwrap_or(c"/usr/bin/pintop")
    }

    pub fn library(&self) -> &CStr {
        let usual = c"/usr/lib/pintop/libpintop.so";
        self.option(b"library=").unwrap_or(usual)
    }

    pub fn number(&self, item: Number) -> Option<u32> {
        let mut value = 0u32;
        // SAFETY: each of these items takes a pointer to 32 bits.
        let result = unsafe { spank_get_item(self.handle, item as c_int, &raw mut value) };
        (result == 0).then_some(value)
    }

    /// The first word of the task's command.
    pub fn command(&self) -> Option<&[u8]> {
        let (mut count, mut words): (c_int, List) = (0, ptr::null());
        // SAFETY: the item takes these two pointers, and gives that many C strings.
        unsafe {
            let result = spank_get_item(self.handle, COMMAND, &raw mut count, &raw mut words);
            let first = words.as_ref().filter(|_| result == 0 && count > 0)?;
            (!first.is_null()).then(|| CStr::from_ptr(*first).to_bytes())
        }
    }

    /// The job's environment, which ends with null; valid until a variable is set.
    fn environment(&self) -> Option<List> {
        let mut list: List = ptr::null();
        // SAFETY: the item takes that pointer.
        let result = unsafe { spank_get_item(self.handle, ENVIRONMENT, &raw mut list) };
        (result == 0 && !list.is_null()).then_some(list)
    }

    /// Each `NAME=value` of that environment.
    pub fn variables(&self) -> impl Iterator<Item = &[u8]> {
        let mut next = self.environment().unwrap_or(ptr::null());
        core::iter::from_fn(move || {
            // SAFETY: a list of C strings that ends with null.
            unsafe {
                let entry = next.as_ref().filter(|entry| !entry.is_null())?;
                next = next.add(1);
                Some(CStr::from_ptr(*entry).to_bytes())
            }
        })
    }

    pub fn variable(&self, name: &CStr) -> Option<&[u8]> {
        (self.variables()).find_map(|it| it.strip_prefix(name.to_bytes())?.strip_prefix(b"="))
    }

    /// # Safety
    /// `value` must be a C string, and nothing that `variables` gave may be used afterwards.
    pub unsafe fn set(&self, name: &CStr, value: *const c_char) {
        // SAFETY: the caller's.
        unsafe { spank_setenv(self.handle, name.as_ptr(), value, 1) };
    }

    /// The user's further groups, and how many they are.
    pub fn groups(&self) -> (*const u32, usize) {
        let (mut groups, mut count): (*const u32, c_int) = (ptr::null(), 0);
        // SAFETY: the item takes these two pointers.
        match unsafe { spank_get_item(self.handle, GROUPS, &raw mut groups, &raw mut count) } {
            0 => (groups, count.max(0) as usize),
            _ => (ptr::null(), 0),
        }
    }

    pub fn is_switched_off(&self) -> bool {
        self.variable(pintop_abi::link::SWITCH) == Some(b"off")
    }
}
