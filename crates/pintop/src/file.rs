//! Files that a command writes for others to read.

use std::{
    fs::{File, Permissions},
    io::{Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::output;

/// Who may read a file that is new. One that is replaced keeps its permissions.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    AsUmaskSays,
    Everybody,
}

pub fn is_stdout(file: &Path) -> bool {
    file.as_os_str() == "-"
}

/// A reader finds the old text or the new, and a failure leaves the old.
pub fn replace(file: &Path, text: &str, readers: Readers) -> Result<()> {
    if is_stdout(file) {
        return output::print(text);
    }
    by_rename(file, text, readers).with_context(|| format!("cannot write {}", file.display()))
}

fn by_rename(file: &Path, text: &str, readers: Readers) -> Result<()> {
    // A rename would put a file in the place of a link or a device.
    let file = &file.canonicalize().or_else(|_| std::path::absolute(file))?;
    ensure!(
        file.is_file() || !file.exists(),
        "it is not a regular file; `-` stands for standard output"
    );
    // With a dot first and no extension, neither `report` nor node_exporter takes up the draft.
    let mut draft = tempfile::Builder::new()
        .prefix(".pintop")
        .make_in(file.parent().unwrap_or(file), |draft| {
            File::create_new(draft)
        })?;
    let of_new = (readers == Readers::Everybody).then(|| Permissions::from_mode(0o644));
    if let Some(permissions) = file.metadata().ok().map(|old| old.permissions()).or(of_new) {
        draft.as_file().set_permissions(permissions)?;
    }
    draft.as_file_mut().write_all(text.as_bytes())?;
    draft.persist(file).map_err(|failed| failed.error)?;
    Ok(())
}

/// A page replaces only another page, and never one that is given as a log. A slip of the hand must
/// not cost the output or the record of a job.
pub fn may_take_a_page(page: &Path, logs: &[PathBuf]) -> Result<()> {
    let Some(about) = page
        .metadata()
        .ok()
        .filter(|it| it.is_file() && it.len() > 0)
    else {
        return Ok(());
    };
    let (name, mut start) = (page.display(), Vec::new());
    (File::open(page).and_then(|file| file.take(256).read_to_end(&mut start)))
        .with_context(|| format!("cannot read {name}"))?;
    let is_html = String::from_utf8_lossy(&start)
        .trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with('<');
    let is_the_page = |log: &PathBuf| {
        (log.metadata()).is_ok_and(|it| (it.dev(), it.ino()) == (about.dev(), about.ino()))
    };
    ensure!(
        is_html && !logs.iter().any(is_the_page),
        "{name} is a record, a log or another file that a page must not replace; --html takes the \
         name of the page to write"
    );
    Ok(())
}
