//! Everything that has been read about one job.

use std::{fs::File, io::Read, path::Path};

use pintop_core::log::{Log, Unread};

use crate::{
    gather::{self, Given},
    input::{Error, Unpacker, files, rank_in_name},
    recognise::FilePart,
    scan::scan,
    tally::Tally,
};

#[derive(Debug, Default)]
pub struct Logs {
    names: Vec<String>,
    bytes: u64,
    tally: Tally,
    unread: Vec<Error>,
}

impl Logs {
    /// Reads text that may be compressed or in an archive. `name` is for quotations, and gives the
    /// rank if it is like `rank.12/stderr`.
    pub fn read(&mut self, name: &str, mut reader: impl Read) {
        let errors = Unpacker::unpack(name, &mut reader, |name, text| {
            let source = FilePart {
                file: self.names.len(),
                rank: rank_in_name(name),
                offset: 0,
            };
            self.names.push(name.to_owned());
            let scanned = scan(text, source, &mut self.tally);
            self.bytes += scanned.bytes;
            scanned.damage
        });
        self.unread.extend(errors);
    }

    /// `wrap` may count what is read.
    pub fn read_file<R: Read>(&mut self, path: &Path, wrap: impl FnOnce(File) -> R) {
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => self.read(&name, wrap(file)),
            Err(error) => self.note_unread(Error::Unreadable(name, error)),
        }
    }

    pub fn note_unread(&mut self, error: Error) {
        self.unread.push(error);
    }

    /// What could not be read, or only in part.
    pub fn unread(&self) -> &[Error] {
        &self.unread
    }

    /// How much text there was.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn finish(self, given: &Given) -> Log {
        let unread = self.unread.iter().map(|error| Unread {
            file: error.file().into(),
            why: error.to_string(),
        });
        Log {
            unread: unread.collect(),
            ..gather::log(self.tally, self.names, given)
        }
    }
}

/// Reads these files, directories and archives. A path that does not exist is an error; anything
/// else that cannot be read is listed in [`Log::unread`].
pub fn read(paths: &[impl AsRef<Path>]) -> Result<Log, Error> {
    let mut logs = Logs::default();
    for path in paths {
        for file in files(path.as_ref())? {
            match file {
                Ok(file) => logs.read_file(&file, |file| file),
                Err(error) => logs.note_unread(error),
            }
        }
    }
    Ok(logs.finish(&Given::default()))
}
