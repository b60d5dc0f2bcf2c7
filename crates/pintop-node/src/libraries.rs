//! Which communication libraries some files are, and their versions, read without loading them.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use pintop_core::stacks::{self, Stack, StackId, Version, VersionIn};

/// More than the read-only data of any library whose strings we look in.
const MOST_READ: u64 = 64 << 20;

const CHUNK: u64 = 64 << 10;
/// More than a version, with what is looked at around it.
const OVERLAP: usize = 64;

/// The stacks that these shared objects belong to.
pub fn stacks_among(files: &[PathBuf]) -> Vec<Stack> {
    let mut ids: Vec<StackId> = files
        .iter()
        .filter_map(|file| stacks::owner_of(name(file)))
        .collect();
    ids.sort();
    ids.dedup();
    ids.into_iter()
        .map(|id| Stack {
            id,
            version: version(id, files),
        })
        .collect()
}

pub fn version(id: StackId, files: &[PathBuf]) -> Option<Version> {
    let named = |start: &str| files.iter().find(|file| name(file).starts_with(start));
    match id.library().version_in? {
        VersionIn::FileName(start) => {
            let real = named(start)?.canonicalize().ok()?;
            name(&real)
                .split_once(".so.")?
                .1
                .parse()
                .ok()
                .filter(|version: &Version| version.patch.is_some())
        }
        VersionIn::Strings(start, majors) => in_strings(named(start)?, majors),
        VersionIn::After(start, words) => in_chunks(named(start)?, |bytes, _| {
            memchr::memmem::find_iter(bytes, words).find_map(|place| {
                let rest = &bytes[place + words.len()..];
                let end = rest
                    .iter()
                    .position(|it| !it.is_ascii_digit() && *it != b'.')?;
                str::from_utf8(&rest[..end]).ok()?.parse().ok()
            })
        }),
    }
}

/// The MPI library among these shared objects.
pub fn mpi_file(files: &[PathBuf]) -> Option<&PathBuf> {
    let starts = [
        "libmpi.so",
        "libmpich.so",
        "libmpi_gnu",
        "libmpi_cray",
        "libmpi_intel",
    ];
    (files.iter()).find(|file| starts.iter().any(|start| name(file).starts_with(start)))
}

/// `Open MPI 4.1.4`, or only `MPICH`: its family has its version where only running it tells.
pub fn mpi_name(file: &Path) -> Option<String> {
    if let Some((major, minor)) = open_mpi_series(name(file)) {
        let version = in_strings(file, &[major]).filter(|it| it.minor == minor);
        return Some(format!(
            "Open MPI {}",
            version.unwrap_or(Version::new(major, minor))
        ));
    }
    // From what `MPI_Get_library_version` prints. MPICH's descendants keep its words too.
    const MARKS: [(&str, &str); 6] = [
        ("Open MPI v%d", "Open MPI"),
        ("Intel(R) MPI Library", "Intel MPI"),
        ("MVAPICH2 Version", "MVAPICH2"),
        ("MVAPICH Version", "MVAPICH"),
        ("CRAY MPICH version", "Cray MPICH"),
        ("MPICH Version", "MPICH"),
    ];
    let mut best = MARKS.len();
    in_chunks(file, |bytes, _| {
        let has = |(mark, _): &(&str, &str)| memchr::memmem::find(bytes, mark.as_bytes()).is_some();
        best = MARKS[..best].iter().position(has).unwrap_or(best);
        (best + 1 < MARKS.len()).then_some(())
    });
    MARKS.get(best).map(|(_, name)| (*name).into())
}

/// From `libmpi_so_version` in Open MPI's `VERSION`.
fn open_mpi_series(file: &str) -> Option<(u32, u32)> {
    match file.strip_prefix("libmpi.so.40.")?.split('.').next()? {
        "10" => Some((3, 1)),
        "20" => Some((4, 0)),
        "30" => Some((4, 1)),
        "40" => Some((5, 0)),
        _ => None,
    }
}

fn name(file: &Path) -> &str {
    file.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// The first C string that ends in `MAJOR.MINOR.PATCH` and is not a file or symbol version's name.
/// The bytes before a string can be other data, so only its end is looked at.
fn in_strings(file: &Path, majors: &[u32]) -> Option<Version> {
    in_chunks(file, |bytes, kept| {
        // Dots are rare in code, and the job's own core pays for this search.
        let dots = memchr::memchr_iter(b'.', bytes).filter(|dot| *dot >= kept / 2);
        let mut versions = dots
            .filter_map(|dot| around(&bytes[dot.saturating_sub(OVERLAP / 2)..dot], &bytes[dot..]));
        versions.find(|version| majors.contains(&version.major))
    })
}

/// Reads until `find` finds something. It also gets how many bytes are from the chunk before.
fn in_chunks<T>(file: &Path, mut find: impl FnMut(&[u8], usize) -> Option<T>) -> Option<T> {
    let (mut file, mut bytes) = (File::open(file).ok()?.take(MOST_READ), Vec::new());
    loop {
        let kept = bytes.len();
        if (&mut file).take(CHUNK).read_to_end(&mut bytes).ok()? == 0 {
            return None;
        }
        if let Some(found) = find(&bytes, kept) {
            return Some(found);
        }
        bytes.drain(..bytes.len().saturating_sub(OVERLAP));
    }
}

/// The version whose first dot begins `after`.
fn around(before: &[u8], after: &[u8]) -> Option<Version> {
    let in_number = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let (before, major) =
        before.split_at(before.len() - before.iter().rev().take_while(in_number).count());
    let (rest, after) =
        after.split_at(after.iter().take(OVERLAP / 4).take_while(in_number).count());
    let is_name = before.len() > 2 && before.iter().rev().take(3).all(u8::is_ascii_graphic);
    if is_name
        || !after
            .strip_prefix(b"-impi")
            .unwrap_or(after)
            .starts_with(b"\0")
    {
        return None;
    }
    str::from_utf8(&[major, rest].concat())
        .ok()?
        .parse()
        .ok()
        .filter(|version: &Version| version.patch.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_mpi_is_named_by_its_own_words_and_not_those_of_its_ancestor() {
        let directory = tempfile::tempdir().unwrap();
        for (file, strings, expected) in [
            (
                "libmpi.so.40.30.4",
                "\0MPICH v3.4.1\0\x004.1.4\0",
                Some("Open MPI 4.1.4"),
            ),
            ("libmpi.so.40.40.8", "\x005.3.1\0", Some("Open MPI 5.0")),
            (
                "libmpi.so.12",
                "MPICH Version:\0Intel(R) MPI Library %s",
                Some("Intel MPI"),
            ),
            ("libmpich.so.12", "MPICH Version:", Some("MPICH")),
            ("libmpi.so.1", "", None),
        ] {
            let files = [directory.path().join(file)];
            std::fs::write(&files[0], strings).unwrap();
            assert_eq!(mpi_name(mpi_file(&files).unwrap()).as_deref(), expected);
        }
    }

    #[test]
    fn the_version_is_the_librarys_own_and_not_a_symbols_or_a_files() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("libucp.so.0.0.0");
        let strings = b"GLIBC_2.2.5\0libx.so.1.20.0\0VER_1.2.3\0\x009.9.9\0\x80\xf0A1.13.1\0";
        // Each of their bytes in turn begins a chunk.
        for padding in CHUNK as usize - strings.len() - OVERLAP..=CHUNK as usize {
            std::fs::write(&file, [&vec![0; padding][..], strings].concat()).unwrap();
            let stacks = stacks_among(std::slice::from_ref(&file));
            assert_eq!(
                stacks.iter().map(ToString::to_string).collect::<Vec<_>>(),
                ["UCX 1.13.1"],
                "{padding}"
            );
        }
    }
}
