//! Compressed files and archives, known by their first bytes.

use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read, Seek},
};

use bzip2::read::MultiBzDecoder;
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::{
    error::{Error, MAX_FILES, MAX_HEADER_MB, MAX_LAYERS, MAX_NAMES_MB, MAX_UNPACKED_GB},
    limited::Limited,
};

/// Enough for tar's header, and to tell text from data.
const HEAD: u64 = 4096;
const MB: u64 = 1_000_000;

const NOT_TEXT: &[(&[u8], &str)] = &[
    (b"\x7fELF", "a program or a core dump, not a log"),
    (b"%PDF", "a PDF; pipe it in through `pdftotext FILE -`"),
    (b"\x89PNG", "an image, not a log"),
    (b"\xff\xd8\xff", "an image, not a log"),
    (
        b"\x04\x22\x4d\x18",
        "compressed with lz4; pipe it in through `lz4cat`",
    ),
    (b"7z\xbc\xaf", "a 7z archive; pipe it in through `7z x -so`"),
    (
        b"LPKSHHRH",
        "a binary journal; pipe it in through `journalctl --file`",
    ),
    (
        br#"{"format":"pintop-record""#,
        "a record of `pintop run`, which tells more than a log; use `pintop report`",
    ),
    (
        br#"{"pintop_snapshot""#,
        "a snapshot, not a log; give it with --snapshot",
    ),
];

/// Hands each text in one input to `read`, which gives the error that ended the text early, if any.
pub struct Unpacker<F> {
    read: F,
    errors: Vec<Error>,
    members: usize,
    name_bytes: u64,
    bytes_left: u64,
}

impl<F: FnMut(&str, &mut dyn Read) -> Option<io::Error>> Unpacker<F> {
    /// Gives what could not be read.
    pub fn unpack(name: &str, reader: &mut dyn Read, read: F) -> Vec<Error> {
        let mut unpacker = Self {
            read,
            errors: Vec::new(),
            members: 0,
            name_bytes: 0,
            bytes_left: MAX_UNPACKED_GB * 1000 * MB,
        };
        unpacker.any(name, reader, 0);
        unpacker.errors
    }

    fn any(&mut self, name: &str, reader: &mut dyn Read, layers: usize) {
        let mut head = Vec::new();
        let damage = reader.take(HEAD).read_to_end(&mut head).err();
        let outcome = match damage {
            _ if layers > MAX_LAYERS => Err(Error::TooDeep(name.into())),
            Some(error) if head.is_empty() => Err(Error::Unreadable(name.into(), error)),
            Some(error) => self
                .by_kind(name, &head, &mut io::empty(), layers)
                .and(Err(Error::CutShort(name.into(), error))),
            None => self.by_kind(name, &head, reader, layers),
        };
        self.errors.extend(outcome.err());
    }

    fn by_kind(
        &mut self,
        name: &str,
        head: &[u8],
        rest: &mut dyn Read,
        layers: usize,
    ) -> Result<(), Error> {
        let whole = head.chain(rest);
        let mut decoder: Box<dyn Read> = match head {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                Box::new(XzReader::new(BufReader::new(whole), true))
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(ZstdFrames::new(BufReader::new(whole))),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(MultiBzDecoder::new(whole)),
            [b'P', b'K', 3, 4, ..] => return self.zip(name, whole, layers + 1),
            _ if head.get(257..262) == Some(b"ustar") => return self.tar(name, whole, layers + 1),
            _ => return self.text(name, head, whole, layers),
        };
        self.any(name, &mut decoder, layers + 1);
        Ok(())
    }

    fn text(
        &mut self,
        name: &str,
        head: &[u8],
        whole: impl Read,
        layers: usize,
    ) -> Result<(), Error> {
        let known = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic));
        let what = known.map(|(_, what)| *what);
        if let Some(what) = what.or(is_data(head).then_some("binary data, not a log")) {
            return Err(Error::NotText(name.into(), what));
        }
        let most = if layers == 0 {
            u64::MAX
        } else {
            self.bytes_left
        };
        let mut limited = whole.take(most);
        let damage = (self.read)(name, &mut DecodeReaderBytes::new(&mut limited));
        self.bytes_left = limited.limit();
        match damage {
            Some(error) => Err(Error::CutShort(name.into(), error)),
            None if self.bytes_left == 0 => Err(Error::TooLarge(name.into())),
            None => Ok(()),
        }
    }

    fn tar(&mut self, name: &str, whole: impl Read, layers: usize) -> Result<(), Error> {
        let bytes_left = &Cell::new(MAX_HEADER_MB * MB);
        let damaged = |error| match bytes_left.get() {
            0 => Error::HeaderTooLarge(name.into()),
            _ => Error::CutShort(name.into(), error),
        };
        let mut archive = tar::Archive::new(Limited {
            inner: whole,
            bytes_left,
        });
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            // The size of a sparse file counts its holes, which the archive does not hold.
            let stored = match entry.header().entry_type().is_gnu_sparse() {
                true => entry.header().entry_size().map_err(damaged)?,
                false => entry.size(),
            };
            // This member's data, and then the next one's headers.
            bytes_left.set(stored.saturating_add(MAX_HEADER_MB * MB));
            if entry.header().entry_type().is_file() {
                let member = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
                self.member(name, &member, &mut entry, layers)?;
            }
        }
        Ok(())
    }

    /// A zip's list of members is at its end, and a stream cannot seek, so it is copied first.
    fn zip(&mut self, name: &str, whole: impl Read, layers: usize) -> Result<(), Error> {
        let unreadable = |error| Error::Unreadable(name.into(), error);
        let mut copy = tempfile::tempfile().map_err(unreadable)?;
        io::copy(&mut whole.take(self.bytes_left), &mut copy).map_err(unreadable)?;
        copy.rewind().map_err(unreadable)?;
        let bytes_left = &Cell::new(MAX_NAMES_MB * MB);
        let archive = zip::ZipArchive::new(Limited {
            inner: copy,
            bytes_left,
        });
        let mut archive = archive.map_err(|error| match bytes_left.get() {
            0 => Error::NamesTooLarge(name.into()),
            _ => unreadable(error.into()),
        })?;
        bytes_left.set(u64::MAX);
        for index in 0..archive.len() {
            match archive.by_index(index) {
                Ok(entry) if !entry.is_file() => {}
                Ok(mut entry) => {
                    let member = String::from_utf8_lossy(entry.name_raw()).into_owned();
                    self.member(name, &member, &mut entry, layers)?;
                }
                // It is encrypted, or packed in a rare way. The others may not be.
                Err(error) => {
                    let member = format!("{name} (member {})", index + 1);
                    self.errors.push(Error::Unreadable(member, error.into()));
                }
            }
        }
        Ok(())
    }

    fn member(
        &mut self,
        archive: &str,
        member: &str,
        reader: &mut dyn Read,
        layers: usize,
    ) -> Result<(), Error> {
        self.members += 1;
        if self.members > MAX_FILES {
            return Err(Error::TooMany(archive.into()));
        }
        self.name_bytes += (archive.len() + member.len()) as u64;
        if self.name_bytes > MAX_NAMES_MB * MB {
            return Err(Error::NamesTooLarge(archive.into()));
        }
        // macOS packs each file's attributes beside it, under such a name.
        let is_attributes = member
            .rsplit('/')
            .next()
            .is_some_and(|it| it.starts_with("._"));
        if !is_attributes && self.bytes_left > 0 {
            let member = member.trim_start_matches("./");
            self.any(&format!("{archive}/{member}"), reader, layers);
        }
        Ok(())
    }
}

/// Whether more than a fifth of it is no text. Zeros do not count: they fill the holes that a crash
/// leaves in a log.
fn is_data(head: &[u8]) -> bool {
    if encoding_rs::Encoding::for_bom(head).is_some() {
        return false;
    }
    let is_odd = |byte: &u8| matches!(byte, 1..=6 | 14..=26 | 28..=31);
    let odd: usize = (head.utf8_chunks())
        .map(|chunk| chunk.invalid().len() + chunk.valid().bytes().filter(is_odd).count())
        .sum();
    odd * 5 > head.iter().filter(|byte| **byte != 0).count()
}

/// All the frames of a zstd file. The crate's own reader ends with the first.
struct ZstdFrames<R: BufRead> {
    /// The source, between two frames.
    source: Option<R>,
    frame: Option<StreamingDecoder<R, FrameDecoder>>,
}

impl<R: BufRead> ZstdFrames<R> {
    fn new(source: R) -> Self {
        Self {
            source: Some(source),
            frame: None,
        }
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(mut source) = self.source.take()
                && !source.fill_buf()?.is_empty()
            {
                self.frame = Some(StreamingDecoder::new(source).map_err(io::Error::other)?);
            }
            let Some(frame) = &mut self.frame else {
                return Ok(0);
            };
            match frame.read(buffer)? {
                0 if !buffer.is_empty() => {
                    self.source = self.frame.take().map(|it| it.into_inner())
                }
                count => return Ok(count),
            }
        }
    }
}
