//! A record as a file: JSON lines, the most important first, replaced whole by a rename. That needs
//! no locks or appends, which NFS and Lustre do badly, and a reader always finds a complete
//! version.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use pintop_core::evidence::Frame;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::Error};

use super::{FORMAT, Header, Incident, ProcessRecord, Record, VERSION, frames};

pub const EXTENSION: &str = "pintop";
/// Far above what any parent writes.
const LARGEST: u64 = 256 << 20;
const LONGEST_HEADER: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is not a pintop record, or is cut off in its first line")]
    Foreign,
    #[error("it has format version {0}, and this pintop reads up to {VERSION}; use a newer pintop")]
    Newer(u32),
    #[error("it is larger than 256 MiB, which no record is")]
    TooLarge,
    #[error("line {line} is damaged: {cause}")]
    Damaged {
        line: usize,
        cause: serde_json::Error,
    },
}

/// Every line after the header has an `incident`, a `process` or `end`. A reader skips a line that
/// has none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    incident: Option<Incident>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<ProcessRecord>,
    /// What belongs in each empty `stack` of this line, in their order: the numbers of its frames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stacks: Vec<Vec<u32>>,
    /// The frames that no earlier line has. They are numbered from 0, through the whole file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    frames: Vec<Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<bool>,
}

impl Line {
    fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Frame>> {
        super::stacks_mut(self.incident.as_mut_slice(), self.process.as_mut_slice())
    }
}

impl Record {
    /// No other parent, step or run has the same.
    pub fn file_name(&self) -> String {
        let Header {
            host,
            parent,
            started,
            identity,
            ..
        } = &self.header;
        let rank = identity
            .rank
            .map(|rank| format!("rank{rank}-"))
            .unwrap_or_default();
        format!(
            "{rank}{}-{parent}-{:.0}.{EXTENSION}",
            host.replace('/', "_"),
            started * 1000.0
        )
    }

    pub fn to_bytes(&self) -> serde_json::Result<Vec<u8>> {
        let incidents = self.incidents.iter().map(|incident| Line {
            incident: Some(incident.clone()),
            ..Line::default()
        });
        let processes = self.processes.iter().map(|process| Line {
            process: Some(process.clone()),
            ..Line::default()
        });
        let (mut bytes, mut numbering) = (
            serde_json::to_vec(&self.header)?,
            frames::Numbering::default(),
        );
        for mut line in incidents.chain(processes).chain([Line {
            end: Some(true),
            ..Line::default()
        }]) {
            (line.frames, line.stacks) = numbering.take(line.stacks_mut());
            bytes.push(b'\n');
            serde_json::to_writer(&mut bytes, &line)?;
        }
        bytes.push(b'\n');
        Ok(bytes)
    }

    pub fn save(&self, directory: &Path) -> io::Result<()> {
        let (name, bytes) = (self.file_name(), self.to_bytes()?);
        let draft = directory.join(format!(".{name}.new"));
        let write = || fs::write(&draft, &bytes);
        let written = write().or_else(|_| fs::create_dir_all(directory).and_then(|()| write()));
        written
            .and_then(|()| fs::rename(&draft, directory.join(name)))
            .inspect_err(|_| _ = fs::remove_file(&draft))
    }

    pub fn load(path: &Path) -> Result<Self, Unreadable> {
        if path.metadata()?.len() > LARGEST {
            return Err(Unreadable::TooLarge);
        }
        Self::parse(&String::from_utf8_lossy(&fs::read(path)?))
    }

    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let mut lines = text
            .lines()
            .enumerate()
            .filter(|(_, line)| !line.trim().is_empty())
            .peekable();
        let header = parse_header(lines.next().map_or("", |(_, line)| line))?;
        let mut record = Self {
            header,
            is_cut_off: true,
            ..Self::default()
        };
        let mut stated = frames::Stated::default();
        while let Some((index, line)) = lines.next() {
            let damaged = |cause| Unreadable::Damaged {
                line: index + 1,
                cause,
            };
            let mut line: Line = match serde_json::from_str(line) {
                Ok(line) => line,
                Err(_) if lines.peek().is_none() => break,
                Err(cause) => return Err(damaged(cause)),
            };
            let (new, numbered) = (
                std::mem::take(&mut line.frames),
                std::mem::take(&mut line.stacks),
            );
            stated
                .restore(new, &numbered, line.stacks_mut())
                .map_err(|why| damaged(Error::custom(why)))?;
            record.incidents.extend(line.incident);
            record.processes.extend(line.process);
            record.is_cut_off &= line.end.is_none();
        }
        Ok(record)
    }
}

pub fn read_header(path: &Path) -> Result<Header, Unreadable> {
    let mut line = Vec::new();
    BufReader::with_capacity(1024, File::open(path)?.take(LONGEST_HEADER))
        .read_until(b'\n', &mut line)?;
    parse_header(&String::from_utf8_lossy(&line))
}

fn parse_header(line: &str) -> Result<Header, Unreadable> {
    #[derive(Deserialize)]
    struct Mark {
        format: String,
        version: u32,
    }
    let line = line.trim_start_matches('\u{feff}');
    match serde_json::from_str::<Mark>(line)
        .ok()
        .filter(|mark| mark.format == FORMAT)
    {
        None => Err(Unreadable::Foreign),
        Some(mark) if mark.version > VERSION => Err(Unreadable::Newer(mark.version)),
        Some(_) => {
            serde_json::from_str(line).map_err(|cause| Unreadable::Damaged { line: 1, cause })
        }
    }
}
