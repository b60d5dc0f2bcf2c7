//! The files that a path stands for.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;
use rustc_hash::FxHashSet;
use walkdir::{DirEntry, WalkDir};

use super::error::{Error, MAX_FILES};
use crate::words::{number, regex};

/// The file, or the regular files under the directory in the order of their names. Links are
/// followed, and each file comes once. What cannot be listed further down is an error in its place.
pub fn files(path: &Path) -> Result<Vec<Result<PathBuf, Error>>, Error> {
    let name = || path.display().to_string();
    let about = fs::metadata(path).map_err(|error| Error::Unreadable(name(), error))?;
    if !about.is_dir() {
        return Ok(vec![Ok(path.to_owned())]);
    }
    let real_path = fs::canonicalize(path).map_err(|error| Error::Unreadable(name(), error))?;
    // A link back up would lead to other jobs' logs, and a second way to a file would double counts.
    let above = real_path.ancestors().skip(1).filter_map(identity);
    let mut seen: FxHashSet<_> = above.collect();
    let is_new = |entry: &DirEntry| identity(entry.path()).is_none_or(|it| seen.insert(it));
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    let mut found = Vec::new();
    for (count, entry) in walk.into_iter().filter_entry(is_new).enumerate() {
        match entry {
            _ if count > MAX_FILES => return Err(Error::TooMany(name())),
            Ok(entry) if entry.file_type().is_file() => found.push(Ok(entry.into_path())),
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                let name = error.path().unwrap_or(path).display().to_string();
                found.push(Err(Error::Unreadable(name, error.into())));
            }
        }
    }
    Ok(found)
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|it| (it.dev(), it.ino()))
}

/// The rank in `rank.12/stderr`, `rank_12.log` or `job.rank12.out`. A name such as `lora_rank16`
/// has a rank of another kind.
pub fn rank_in_name(name: &str) -> Option<u32> {
    static RANK: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?:^|/)rank[._-]?(\d+)/std(?:out|err)[^/]*$|(?:^|[/.])rank[._-]?(\d+)(?:\.[^/]*)?$")
    });
    let found = Some(name).filter(|name| name.contains("rank"))?;
    let found = RANK.captures(found.as_bytes())?;
    number(found.get(1).or(found.get(2))?.as_bytes())
}
