//! The files of snapshots that `check` reads and writes.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use pintop_core::evidence::Snapshot;
use pintop_record::snapshot::{self, Unreadable};

/// A node that is in several files goes by its name and the file's.
pub fn load(files: &[PathBuf]) -> Result<Vec<Snapshot>> {
    let (mut all, mut times) = (Vec::new(), HashMap::<String, usize>::new());
    for file in files {
        for snapshot in snapshot::load(file)? {
            *times.entry(snapshot.host().to_owned()).or_default() += 1;
            all.push((snapshot, file));
        }
    }
    for (snapshot, file) in all
        .iter_mut()
        .filter(|(snapshot, _)| times[snapshot.host()] > 1 && files.len() > 1)
    {
        snapshot.node.host = Some(format!("{} ({})", snapshot.host(), file.display()));
    }
    Ok(all.into_iter().map(|(snapshot, _)| snapshot).collect())
}

/// Nodes that each run for themselves would overwrite one another's file, so each adds its name.
pub fn own_name(file: &Path, host: &str, is_one_of_many: bool) -> PathBuf {
    if is_one_of_many {
        file.with_added_extension(host)
    } else {
        file.to_owned()
    }
}

pub fn save(snapshots: &[Snapshot], file: &Path, is_one_of_many: bool) -> Result<()> {
    let Some(first) = snapshots.first() else {
        return Ok(());
    };
    let file = own_name(file, first.host(), is_one_of_many);
    let text: String = snapshots
        .iter()
        .map(|snapshot| pintop_record::snapshot::to_line(snapshot) + "\n")
        .collect();
    crate::file::replace(&file, &text, crate::file::Readers::AsUmaskSays)
}

/// Only a file that is known to hold snapshots may be replaced.
pub fn may_replace(file: &Path) -> Result<()> {
    let has_text = file
        .metadata()
        .is_ok_and(|about| about.is_file() && about.len() > 0);
    match has_text
        .then(|| snapshot::load(file).err())
        .flatten()
        .map(|error| error.problem)
    {
        Some(Unreadable::NotOne | Unreadable::TooLarge) => {
            bail!(
                "{} is not a snapshot; --save would overwrite it",
                file.display()
            )
        }
        Some(Unreadable::Io(error)) => {
            bail!(
                "cannot read {}, which --save would overwrite: {error}",
                file.display()
            )
        }
        _ => Ok(()),
    }
}
