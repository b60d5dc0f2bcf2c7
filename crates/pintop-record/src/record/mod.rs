//! What one `pintop run` leaves behind. Every later release must open it, so a field is only ever
//! added.

mod file;
mod frames;

use std::{ffi::OsStr, path::Path};

pub use file::{EXTENSION, Line, Unreadable, read_header};
use pintop_core::{
    Cause,
    evidence::{Ending, Errno, Evidence, Frame, Node, PerObject, Process, Site},
    figure::Reading,
    finding::{Confidence, Diagnosis},
    forecast::Forecast,
    launch::Identity,
    units::{Bytes, Pid},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FORMAT: &str = "pintop-record";
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub header: Header,
    pub incidents: Vec<Incident>,
    pub processes: Vec<ProcessRecord>,
    /// The file ended early; what came before that is here.
    pub is_cut_off: bool,
}

impl Record {
    pub fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Frame>> {
        stacks_mut(&mut self.incidents, &mut self.processes)
    }

    /// Of a command that could not be started. Without it, `report` would show the run before.
    pub fn unstarted(mut header: Header, node: Node, ending: Ending) -> Self {
        header.ending = Some(ending);
        let process = Process {
            rank: header.identity.rank,
            command: Some(header.command.clone()),
            ..Process::default()
        };
        let last = Evidence {
            process,
            node,
            ..Evidence::default()
        };
        let command = ProcessRecord {
            is_command: true,
            started: header.started,
            last,
            ..ProcessRecord::default()
        };
        Self {
            header,
            processes: vec![command],
            ..Self::default()
        }
    }
}

/// In the order of the file, which relies on it: a new kind of stack needs a new format version.
fn stacks_mut<'a>(
    incidents: &'a mut [Incident],
    processes: &'a mut [ProcessRecord],
) -> impl Iterator<Item = &'a mut Vec<Frame>> {
    fn within(evidence: &mut Evidence) -> impl Iterator<Item = &mut Vec<Frame>> {
        let failed = evidence
            .failure
            .iter_mut()
            .map(|failure| &mut failure.stack);
        failed.chain(evidence.sites.iter_mut().map(|site| &mut site.stack))
    }
    let processes = processes.iter_mut().flat_map(|process| {
        within(&mut process.last).chain(process.sites.iter_mut().map(|site| &mut site.peak.stack))
    });
    incidents
        .iter_mut()
        .flat_map(|incident| within(&mut incident.evidence))
        .chain(processes)
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Tracing {
    #[default]
    Whole,
    Stopped,
    SamplesOnly,
}

impl Tracing {
    pub fn caveat(self) -> Option<&'static str> {
        match self {
            Self::Whole => None,
            Self::Stopped => Some(
                "tracing stopped because the parent fell behind; counts are lower bounds, and later failed calls were not seen",
            ),
            Self::SamplesOnly => Some(
                "the command did not load the tracer (a static or setuid binary, or a container?); there are samples only, with no calls or call sites",
            ),
        }
    }
}

/// The first line. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Header {
    pub format: String,
    pub version: u32,
    /// The release that wrote it.
    pub pintop: String,
    pub host: String,
    pub parent: Pid,
    pub identity: Identity,
    /// The program's file name. Its arguments can hold secrets, and are left out.
    pub command: String,
    pub started: f64,
    pub updated: f64,
    /// `None` while the command runs, and for good if the parent was killed.
    pub ending: Option<Ending>,
    pub tracing: Tracing,
    /// Short-lived processes that made room for others.
    pub omitted_processes: u64,
}

impl Header {
    pub fn new(program: &OsStr, identity: &Identity, node: &Node, now: f64) -> Self {
        let program = Path::new(program).file_name().unwrap_or_default();
        Self {
            format: FORMAT.into(),
            version: VERSION,
            pintop: env!("CARGO_PKG_VERSION").into(),
            host: node.host.clone().unwrap_or_default(),
            parent: Pid(std::process::id()),
            identity: identity.clone(),
            command: program.to_string_lossy().into_owned(),
            started: now,
            updated: now,
            ..Self::default()
        }
    }
}

/// The calls of one process that failed in one way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Incident {
    pub first: f64,
    pub last: f64,
    /// Such a call has succeeded since.
    pub carried_on: bool,
    /// Read while the latest one that waited did so.
    pub evidence: Evidence,
}

impl Incident {
    /// Libraries find a device's limits by asking for too much. Only the process's fate tells that
    /// from a real mistake.
    pub fn may_be_a_probe(&self, diagnosis: &Diagnosis) -> bool {
        let invalid = self
            .evidence
            .failure
            .as_ref()
            .is_some_and(|failure| failure.errno == Some(Errno::EINVAL));
        let is_of_a_limit = |finding: &pintop_core::finding::Finding| {
            finding.confidence == Confidence::Confirmed
                || finding.confidence == Confidence::Likely && finding.cause != Cause::QueueSize
        };
        invalid
            && !diagnosis
                .findings
                .first()
                .filter(|_| diagnosis.has_error())
                .is_some_and(is_of_a_limit)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProcessRecord {
    /// It is the command itself, not one of its descendants.
    pub is_command: bool,
    pub started: f64,
    pub ended: Option<f64>,
    pub peaks: Peaks,
    pub overlap: Option<Overlap>,
    /// Its state when the record was written, or when it ended.
    pub last: Evidence,
    pub sites: Vec<SiteHistory>,
    pub sizes: Vec<SizeClass>,
    pub timeline: Vec<Series>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Peaks {
    pub pinned: Option<Bytes>,
    pub objects: PerObject<Option<u64>>,
}

/// Near the peak: what the regions were charged, and what they came to with each page counted once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overlap {
    pub charged: Bytes,
    pub unique: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SiteHistory {
    /// The most that it held.
    pub peak: Site,
    /// How many objects it made in all.
    pub made: u64,
    /// It kept making objects for most of the process's life, and freed none meanwhile.
    pub only_grew: bool,
}

/// Regions longer than half of `up_to`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SizeClass {
    pub up_to: Bytes,
    pub peak_count: u64,
}

/// The use of one limit over time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub cause: Cause,
    pub device: Option<String>,
    /// The highest sample, against the limit.
    pub peak: Reading,
    /// Seconds since the header's `started`, and the use then.
    pub points: Vec<(f64, u64)>,
    /// As of the last point.
    pub forecast: Option<Forecast>,
    /// When it first had a forecast, on the clock of the points.
    pub warned: Option<f64>,
}
