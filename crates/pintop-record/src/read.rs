//! Reads record files of every version, as far as they are whole.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    mem,
    path::Path,
};

use serde::{
    Deserialize,
    de::{DeserializeOwned, Error},
};

use crate::{
    frames::FrameTable,
    line::{Line, NODE_VERSION, NodeHeader},
    node::NodeRecord,
    rank::{FORMAT, Header, Record},
};

/// Far above what any collector writes.
const LARGEST: u64 = 256 << 20;
const LONGEST_HEADER: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is not a pintop record, or is cut off in its first line")]
    Foreign,
    #[error(
        "it has format version {0}, and this pintop reads up to {NODE_VERSION}; use a newer pintop"
    )]
    Newer(u32),
    #[error("it is larger than 256 MiB, which no record is")]
    TooLarge,
    #[error("line {line} is damaged: {cause}")]
    Damaged {
        line: usize,
        cause: serde_json::Error,
    },
}

/// Whether to read the points of timelines, which are most of a file and only charts need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timelines {
    Read,
    Skip,
}

/// What could be read of a file.
pub struct Contents {
    pub record: NodeRecord,
    /// Why the rest could not. The ranks are then marked as cut off.
    pub fault: Option<Unreadable>,
}

/// A file whose first line has been read.
pub struct Reader<R> {
    pub header: NodeHeader,
    /// In the first format, the first line is the header of the only rank.
    only_rank: Option<Header>,
    lines: Lines<R>,
}

impl Reader<BufReader<File>> {
    pub fn of_file(file: File) -> Result<Self, Unreadable> {
        if file.metadata()?.len() > LARGEST {
            return Err(Unreadable::TooLarge);
        }
        Self::new(BufReader::new(file))
    }
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Mark {
            format: String,
            version: u32,
        }
        let mut lines = Lines {
            source,
            text: String::new(),
            number: 0,
        };
        lines.advance(LONGEST_HEADER)?;
        let mark = lines.parse::<Mark>().ok().filter(|it| it.format == FORMAT);
        let (header, only_rank) = match mark.ok_or(Unreadable::Foreign)?.version {
            NODE_VERSION => (lines.parse()?, None),
            ..NODE_VERSION => {
                let rank: Header = lines.parse()?;
                (node_header_of(&rank), Some(rank))
            }
            version => return Err(Unreadable::Newer(version)),
        };
        Ok(Self {
            header,
            only_rank,
            lines,
        })
    }

    /// The headers of its ranks, as far as they are whole.
    pub fn rank_headers(mut self) -> Vec<Header> {
        let mut ranks = Vec::new();
        let _ = self.read_headers(&mut ranks);
        ranks.into_iter().map(|rank| rank.header).collect()
    }

    pub fn contents(mut self, timelines: Timelines) -> Contents {
        let mut ranks = Vec::new();
        let is_whole = self
            .read_headers(&mut ranks)
            .and_then(|()| self.read_body(&mut ranks, timelines));
        for rank in &mut ranks {
            rank.is_cut_off = !matches!(is_whole, Ok(true));
        }
        Contents {
            record: NodeRecord {
                host: self.header.host,
                collector: self.header.collector,
                started: self.header.started,
                updated: self.header.updated,
                ranks,
            },
            fault: is_whole.err(),
        }
    }

    fn read_headers(&mut self, ranks: &mut Vec<Record>) -> Result<(), Unreadable> {
        let of = |header| Record {
            header,
            ..Record::default()
        };
        ranks.extend(self.only_rank.take().map(of));
        while ranks.len() < self.header.ranks && self.lines.advance(LONGEST_HEADER)? {
            ranks.extend(self.lines.parse_unless_cut_off()?.map(of));
        }
        Ok(())
    }

    /// Returns whether all that was wanted was there.
    fn read_body(&mut self, ranks: &mut [Record], wanted: Timelines) -> Result<bool, Unreadable> {
        let (mut frames, mut is_whole) = (FrameTable::default(), false);
        while self.lines.advance(LARGEST)? {
            if wanted == Timelines::Skip && self.lines.text.starts_with(Line::POINTS_PREFIX) {
                return Ok(true);
            }
            let Some(mut line) = self.lines.parse_unless_cut_off::<Line>()? else {
                break;
            };
            let damaged = |why| self.lines.damaged(Error::custom(why));
            let (new_frames, stacks) = (mem::take(&mut line.frames), mem::take(&mut line.stacks));
            frames
                .restore(new_frames, &stacks, line.stacks_mut())
                .map_err(damaged)?;
            is_whole |= line.end.is_some();
            match ranks.get_mut(line.of.unwrap_or(0)) {
                Some(rank) => add_line(rank, line),
                None if line.of.is_some() => return Err(damaged("its rank has no header")),
                None => {}
            }
        }
        Ok(is_whole)
    }
}

fn add_line(rank: &mut Record, line: Line) {
    rank.incidents.extend(line.incident);
    rank.processes.extend(line.process);
    rank.look = line.look.or(rank.look.take());
    if let Some(points) = line.points
        && let Some(process) = rank.processes.get_mut(points.process)
    {
        for (series, points) in process.timeline.iter_mut().zip(points.series) {
            series.points = points;
        }
    }
}

fn node_header_of(rank: &Header) -> NodeHeader {
    NodeHeader {
        format: rank.format.clone(),
        version: rank.version,
        pintop: rank.pintop.clone(),
        host: rank.host.clone(),
        collector: rank.parent,
        started: rank.started,
        updated: rank.updated,
        ranks: 1,
        command: rank.command.clone(),
        ..NodeHeader::default()
    }
}

struct Lines<R> {
    source: R,
    text: String,
    /// That of `text`, counted from 1.
    number: usize,
}

impl<R: BufRead> Lines<R> {
    /// Moves to the next line that is not blank, and returns whether there is one.
    fn advance(&mut self, longest: u64) -> io::Result<bool> {
        loop {
            let mut bytes = mem::take(&mut self.text).into_bytes();
            bytes.clear();
            let mut source = self.source.by_ref().take(longest);
            if source.read_until(b'\n', &mut bytes)? == 0 {
                return Ok(false);
            }
            self.number += 1;
            self.text = String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
            if !self.text.trim().is_empty() {
                return Ok(true);
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, Unreadable> {
        serde_json::from_str(self.text.trim_start_matches('\u{feff}'))
            .map_err(|cause| self.damaged(cause))
    }

    /// A last line that does not parse is where the file was cut off.
    fn parse_unless_cut_off<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Unreadable> {
        match self.parse() {
            Err(_) if !self.advance(LARGEST)? => Ok(None),
            parsed => parsed.map(Some),
        }
    }

    fn damaged(&self, cause: serde_json::Error) -> Unreadable {
        Unreadable::Damaged {
            line: self.number,
            cause,
        }
    }
}

impl Contents {
    fn undamaged(self) -> Result<NodeRecord, Unreadable> {
        self.fault.map_or(Ok(self.record), Err)
    }
}

/// These refuse a damaged file, but not one that is only cut off.
impl NodeRecord {
    pub fn load(path: &Path) -> Result<Self, Unreadable> {
        let reader = Reader::of_file(File::open(path)?)?;
        reader.contents(Timelines::Read).undamaged()
    }

    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let reader = Reader::new(text.as_bytes())?;
        reader.contents(Timelines::Read).undamaged()
    }

    fn first_rank(self) -> Result<Record, Unreadable> {
        self.ranks.into_iter().next().ok_or(Unreadable::Foreign)
    }
}

/// These give a file's first rank.
impl Record {
    pub fn load(path: &Path) -> Result<Self, Unreadable> {
        NodeRecord::load(path)?.first_rank()
    }

    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        NodeRecord::parse(text)?.first_rank()
    }
}

/// Reads only the first line.
pub fn read_header(path: &Path) -> Result<NodeHeader, Unreadable> {
    Ok(Reader::new(BufReader::new(File::open(path)?))?.header)
}
