//! Finds the file that has a stripped binary's debug information, where GDB would look for it.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use object::{Object, ReadCache};

const SYSTEM: &str = "/usr/lib/debug";

/// What a binary says of itself.
#[derive(Default)]
pub(crate) struct Identity {
    /// In hexadecimal.
    pub build_id: Option<String>,
    has_lines: bool,
    link: Option<Link>,
}

/// A `.gnu_debuglink` section.
struct Link {
    name: PathBuf,
    checksum: u32,
}

impl Identity {
    /// `None` unless the file is ELF.
    pub fn read(path: &Path) -> Option<Self> {
        let cache = ReadCache::new(File::open(path).ok()?);
        let elf = object::File::parse(&cache).ok()?;
        let link = elf
            .gnu_debuglink()
            .ok()
            .flatten()
            .map(|(name, checksum)| Link {
                name: String::from_utf8_lossy(name).into_owned().into(),
                checksum,
            });
        Some(Self {
            build_id: elf.build_id().ok().flatten().map(hex::encode),
            has_lines: elf.has_debug_symbols(),
            link,
        })
    }

    /// The separate debug file of `binary`, which this was read from. A file of another build would
    /// give wrong lines, so it is never taken.
    pub fn debug_file(&self, binary: &Path) -> Option<PathBuf> {
        if self.has_lines {
            return None;
        }
        let by_id = self.build_id.as_ref().and_then(|id| {
            let (first, rest) = id.split_at_checked(2)?;
            Some(format!("{SYSTEM}/.build-id/{first}/{rest}.debug").into())
        });
        let binary = fs::canonicalize(binary).ok();
        let directory = binary.as_deref().and_then(Path::parent);
        let by_link = directory.zip(self.link.as_ref()).map(|(directory, link)| {
            let under_system = format!("{SYSTEM}{}", directory.display()).into();
            [directory.into(), directory.join(".debug"), under_system]
                .map(|it: PathBuf| it.join(&link.name))
        });
        let mut candidates = by_id.into_iter().chain(by_link.into_iter().flatten());
        candidates.find(|file: &PathBuf| file.is_file() && self.is_described_by(file))
    }

    fn is_described_by(&self, file: &Path) -> bool {
        let Some(other) = Self::read(file).filter(|other| other.has_lines) else {
            return false;
        };
        match (&self.build_id, &self.link) {
            (Some(_), _) => other.build_id == self.build_id,
            (None, Some(link)) => {
                fs::read(file).is_ok_and(|bytes| crc32fast::hash(&bytes) == link.checksum)
            }
            (None, None) => false,
        }
    }
}

/// The ELF files under a directory, by build id. Of two with one id, that with lines is kept.
pub fn index(directory: &Path) -> Result<HashMap<String, PathBuf>, walkdir::Error> {
    let mut files = HashMap::new();
    for entry in walkdir::WalkDir::new(directory) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.depth() == 0 => return Err(error),
            Err(_) => continue,
        };
        // A `.build-id` tree holds links to the files.
        let identity = Some(entry.path())
            .filter(|path| path.is_file())
            .and_then(Identity::read);
        if let Some(Identity {
            build_id: Some(id),
            has_lines,
            ..
        }) = identity
            && (has_lines || !files.contains_key(&id))
        {
            files.insert(id, entry.into_path());
        }
    }
    Ok(files)
}
