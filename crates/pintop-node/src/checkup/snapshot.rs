//! What one node looked like to one process. A file of snapshots has one JSON object on each line.
//! Fields are only ever added, so that every later release opens what this one wrote.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use pintop_core::{
    evidence::{Device, Evidence, Failure, Holder, Node, Process, Source},
    stacks::Version,
    units::Bytes,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;
/// Room for 50,000 nodes with eight adapters each.
const LARGEST_FILE: Bytes = Bytes::gib(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Snapshot {
    /// The format's version.
    pub pintop_snapshot: u32,
    /// The release that wrote it.
    pub pintop: String,
    /// Seconds since 1970.
    pub time: u64,
    pub node: Node,
    /// The processor's model.
    pub cpu: Option<String>,
    /// The process whose limits were read.
    pub process: Process,
    /// That process was named with `--pid`, so the tests ran under another's limits.
    pub by_pid: bool,
    /// The UCX that a job would load, where that can be told.
    pub ucx: Option<Version>,
    pub adapters: Vec<Adapter>,
    /// PCI addresses of InfiniBand cards, where the node has no RDMA device.
    pub cards_without_driver: Vec<String>,
    /// The step that never returned; whatever comes after it is missing.
    pub stalled: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Adapter {
    pub device: Device,
    /// The module's own version, which only drivers from outside the kernel's tree have.
    pub driver_version: Option<String>,
    /// Other jobs' processes, and the kernel.
    pub holders: Vec<Holder>,
    /// Holders that have outlived whatever started them.
    pub left_behind: Vec<String>,
    /// Why it could not be opened.
    pub closed: Option<Closed>,
    pub loopbacks: Vec<Loopback>,
    pub probe: Option<Probe>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Closed {
    /// The kernel offers no uverbs device for it.
    NoUverbs,
    /// This character device does not exist.
    NoFile(String),
    /// This character device may not be read and written.
    Denied(String),
    NoLibrary,
    /// libibverbs has no provider for it.
    NoProvider,
    Failed(Box<Failure>),
}

/// A message that a queue pair sent to itself through one port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loopback {
    pub port: u32,
    pub result: Tested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tested {
    Passed,
    /// Memory was registered, but the device cannot connect a queue pair to itself.
    RegisteredOnly,
    Refused(Box<Failure>),
    /// The message was lost or changed, in this way.
    Undelivered(String),
}

/// An attempt to register a given amount.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    pub wanted: Bytes,
    pub registered: Bytes,
    pub stop: Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Reached,
    /// Going on would have left too little of this memory.
    Spared(String),
    /// The call that failed, and the process and the device at that moment.
    Refused(Box<Evidence>),
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct LoadError {
    pub path: PathBuf,
    pub problem: Unreadable,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Io(io::Error),
    #[error("it is larger than {LARGEST_FILE}, the most that pintop reads as snapshots")]
    TooLarge,
    #[error("it is not a snapshot; `pintop check --save FILE` writes one")]
    NotOne,
    #[error(
        "it is a snapshot of format {0}, and this pintop reads up to {FORMAT}; use a newer pintop"
    )]
    Newer(u32),
    #[error("the snapshot is cut off at line {0}")]
    CutOff(usize),
    #[error("the snapshot is damaged: {0}")]
    Damaged(serde_json::Error),
}

impl Snapshot {
    /// Every snapshot in a file; at least one.
    pub fn load(path: &Path) -> Result<Vec<Self>, LoadError> {
        let read = || {
            let (file, mut bytes) = (File::open(path).map_err(Unreadable::Io)?, Vec::new());
            if file
                .metadata()
                .is_ok_and(|about| about.len() > LARGEST_FILE.0)
            {
                return Err(Unreadable::TooLarge);
            }
            let mut file = file.take(LARGEST_FILE.0 + 1);
            file.by_ref()
                .take(4096)
                .read_to_end(&mut bytes)
                .map_err(Unreadable::Io)?;
            if !matches!(
                unmarked(&bytes).trim_ascii_start().first(),
                Some(b'{' | b'[')
            ) {
                return Err(Unreadable::NotOne);
            }
            file.read_to_end(&mut bytes).map_err(Unreadable::Io)?;
            if file.limit() == 0 {
                Err(Unreadable::TooLarge)
            } else {
                Self::parse(&bytes)
            }
        };
        read().map_err(|problem| LoadError {
            path: path.to_owned(),
            problem,
        })
    }

    /// Takes objects one after another, however they are indented, or an array of them.
    pub fn parse(bytes: &[u8]) -> Result<Vec<Self>, Unreadable> {
        let bytes = unmarked(bytes);
        let format = Self::format_of(bytes).ok_or(Unreadable::NotOne)?;
        if format > FORMAT {
            return Err(Unreadable::Newer(format));
        }
        let parsed: serde_json::Result<Vec<Self>> = match bytes.trim_ascii_start().first() {
            Some(b'[') => serde_json::from_slice(bytes),
            _ => serde_json::Deserializer::from_slice(bytes)
                .into_iter()
                .collect(),
        };
        let snapshots = parsed.map_err(|error| match error.is_eof() {
            true => Unreadable::CutOff(error.line()),
            false => Unreadable::Damaged(error),
        })?;
        match snapshots
            .iter()
            .map(|one| one.pintop_snapshot)
            .find(|format| !(1..=FORMAT).contains(format))
        {
            Some(0) => Err(Unreadable::NotOne),
            Some(format) => Err(Unreadable::Newer(format)),
            None => Ok(snapshots),
        }
    }

    /// The format of the first snapshot in some text; `None` if there is no snapshot in it.
    pub fn format_of(bytes: &[u8]) -> Option<u32> {
        const KEY: &[u8] = b"\"pintop_snapshot\"";
        let after = &bytes[memchr::memmem::find(bytes, KEY)? + KEY.len()..];
        let value = after
            .trim_ascii_start()
            .strip_prefix(b":")?
            .trim_ascii_start();
        str::from_utf8(value.split(|byte| !byte.is_ascii_digit()).next()?)
            .ok()?
            .parse()
            .ok()
    }

    /// One line of a file, without its end.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("a snapshot has only string keys")
    }

    pub fn host(&self) -> &str {
        self.node.host.as_deref().unwrap_or("unnamed")
    }

    /// One for each device, or one with no device. None has a failure: the tests' own are in
    /// [`Self::adapters`].
    pub fn evidence(&self) -> Vec<Evidence> {
        let about = |adapter: Option<&Adapter>| Evidence {
            source: Source::Check,
            process: self.process.clone(),
            node: self.node.clone(),
            device: adapter.map(|adapter| adapter.device.clone()),
            holders: adapter
                .map(|adapter| adapter.holders.clone())
                .unwrap_or_default(),
            ..Evidence::default()
        };
        if self.adapters.is_empty() {
            return vec![about(None)];
        }
        self.adapters.iter().map(Some).map(about).collect()
    }
}

/// Without the byte order mark that some editors add.
fn unmarked(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
