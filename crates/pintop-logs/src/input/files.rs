//! The files that a path stands for.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;
use walkdir::WalkDir;

use super::error::{Error, MOST_FILES};
use crate::words::{number, regex};

/// The file, or the regular files under the directory in the order of their names. What cannot be
/// listed further down is an error in its place.
pub fn files(path: &Path) -> Result<Vec<Result<PathBuf, Error>>, Error> {
    let name = || path.display().to_string();
    let about = fs::metadata(path).map_err(|error| Error::Unreadable(name(), error))?;
    if !about.is_dir() {
        return Ok(vec![Ok(path.to_owned())]);
    }
    let mut found = Vec::new();
    for (count, entry) in WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .enumerate()
    {
        match entry {
            _ if count > MOST_FILES => return Err(Error::TooMany(name())),
            Ok(entry) if entry.path().is_file() => found.push(Ok(entry.into_path())),
            Ok(_) => {}
            Err(error) => {
                let name = error.path().unwrap_or(path).display().to_string();
                found.push(Err(Error::Unreadable(name, error.into())));
            }
        }
    }
    Ok(found)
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
