//! Which communication libraries some files are, and their versions, read without loading them.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use pintop_core::stacks::{self, Stack, StackId, Version, VersionIn};

/// More than the read-only data of any library whose strings we look in.
const MOST_READ: u64 = 64 << 20;

/// The stacks that these shared objects belong to.
pub fn stacks_among(files: &[PathBuf]) -> Vec<Stack> {
    let mut ids: Vec<StackId> = files.iter().filter_map(|file| stacks::owner_of(name(file))).collect();
    ids.sort();
    ids.dedup();
    ids.into_iter().map(|id| Stack { id, version: version(id, files) }).collect()
}

pub fn version(id: StackId, files: &[PathBuf]) -> Option<Version> {
    let named = |start: &str| files.iter().find(|file| name(file).starts_with(start));
    match id.library().version_in? {
        VersionIn::FileName(start) => {
            let real = named(start)?.canonicalize().ok()?;
            name(&real).split_once(".so.")?.1.parse().ok().filter(|version: &Version| version.patch.is_some())
        }
        VersionIn::Strings(start, majors) => in_strings(named(start)?, majors),
    }
}

fn name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The first C string that ends in `MAJOR.MINOR.PATCH` and is not a file or symbol version's name. The
/// bytes before a string can be other data, so only its end is looked at.
fn in_strings(file: &Path, majors: &[u32]) -> Option<Version> {
    let mut reader = BufReader::new(File::open(file).ok()?.take(MOST_READ));
    let mut string = Vec::new();
    while reader.read_until(0, &mut string).ok()? > 0 {
        let text = string.strip_suffix(b"\0").unwrap_or(&string);
        let text = text.strip_suffix(b"-impi").unwrap_or(text);
        let (before, digits) =
            text.split_at(text.iter().rposition(|b| !b.is_ascii_digit() && *b != b'.').map_or(0, |i| i + 1));
        let is_name = before.len() > 2 && before.iter().rev().take(3).all(u8::is_ascii_graphic);
        if digits.len() >= 5 && !is_name {
            let version = str::from_utf8(digits).ok()?.parse::<Version>().ok();
            if let Some(version) = version.filter(|v| v.patch.is_some() && majors.contains(&v.major)) {
                return Some(version);
            }
        }
        string.clear();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_librarys_own_and_not_a_symbols_or_a_files() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("libucp.so.0.0.0");
        std::fs::write(&file, b"GLIBC_2.2.5\0libx.so.1.20.0\0VER_1.2.3\0\x009.9.9\0\x80\xf0A1.13.1\0")
            .unwrap();
        assert_eq!(stacks_among(&[file]).iter().map(ToString::to_string).collect::<Vec<_>>(), ["UCX 1.13.1"]);
    }
}
