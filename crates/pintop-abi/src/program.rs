//! Whether a program can be given the library. The loader of a 32-bit one would print an error.

use core::ffi::c_char;

use crate::text::Text;

/// How an ELF file begins, up to the byte that gives its word size.
pub type FileStart = [u8; 5];

/// A `name` without a slash is looked for in the directories of `path`, as `execvp` does. `read`
/// gives the start of a file, or `None` if it cannot be opened.
pub fn can_take_library(
    name: &[u8],
    path: Option<&[u8]>,
    read: impl Fn(*const c_char) -> Option<FileStart>,
) -> bool {
    let path = path.filter(|_| !name.contains(&b'/')).unwrap_or_default();
    let found = path.split(|byte| *byte == b':').find_map(|directory| {
        let mut file = Text::<1024>::new();
        if !directory.is_empty() {
            file.push(directory)?;
            file.push(b"/")?;
        }
        file.push(name)?;
        read(file.as_ptr())
    });
    found != Some(*b"\x7fELF\x01")
}
