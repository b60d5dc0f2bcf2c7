//! The record of one rank: a command, and its descendants. Every later release must open it, so a
//! field is only ever added.

use std::{ffi::OsStr, path::Path};

use pintop_core::{
    Cause,
    evidence::{Ending, Evidence, Frame, Incident, Node, NodeLook, PerObject, Site},
    figure::{Reading, is_default},
    forecast::Forecast,
    launch::Identity,
    units::{Bytes, Pid},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FORMAT: &str = "pintop-record";
/// That of a file with one rank in it.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub header: Header,
    pub incidents: Vec<Incident>,
    pub processes: Vec<ProcessRecord>,
    /// Where its processes were when they were last looked at.
    pub look: Option<NodeLook>,
    /// The file ended early; what came before that is here.
    pub is_cut_off: bool,
}

impl Record {
    pub fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Frame>> {
        stacks_mut(&mut self.incidents, &mut self.processes)
    }
}

/// In the order of the file, which relies on it: a new kind of stack needs a new format version.
pub(crate) fn stacks_mut<'a>(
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
    /// A process had the library, which did not reach the collector.
    Unanswered,
    SamplesOnly,
}

impl Tracing {
    pub fn caveat(self) -> Option<&'static str> {
        match self {
            Self::Whole => None,
            Self::Stopped => Some(
                "tracing stopped because the collector fell behind; counts are lower bounds, and later failed calls were not seen",
            ),
            Self::Unanswered => Some(
                "a process did not reach the collector (a very busy node, or a seccomp filter?); of it there are samples only, with no calls or call sites",
            ),
            Self::SamplesOnly => Some(
                "a process did not load the tracer (a static, setuid or 32-bit binary, or a container?); of it there are samples only, with no calls or call sites",
            ),
        }
    }
}

/// What is known of a rank without reading the rest. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Header {
    pub format: String,
    pub version: u32,
    /// The release that wrote it.
    pub pintop: String,
    pub host: String,
    /// The process id of its `pintop run`; 0 if its site traces it.
    pub parent: Pid,
    pub identity: Identity,
    /// The program's file name. Its arguments can hold secrets, and are left out.
    pub command: String,
    pub started: f64,
    pub updated: f64,
    /// `None` while the command runs, and for good if the record stopped early.
    pub ending: Option<Ending>,
    /// When it ended. Where this is missing, `updated` is that time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<f64>,
    /// It started a launcher, or left processes behind, so some of its work may not be on record.
    #[serde(skip_serializing_if = "is_default")]
    pub has_untraced_parts: bool,
    /// It used no RDMA itself, and started workers that are ranks of their own, as torchrun does. They
    /// have the same `parent`.
    #[serde(skip_serializing_if = "is_default")]
    pub is_launcher: bool,
    /// The record was not kept until the rank's end. Only a reader can know that.
    #[serde(skip)]
    pub has_stopped_early: bool,
    /// It is gone, and nobody saw its exit status.
    #[serde(skip_serializing_if = "is_default")]
    pub ended_unseen: bool,
    /// A node's file has an `incident` of it. Saving the file sets this.
    #[serde(skip_serializing_if = "is_default")]
    pub has_failed_calls: bool,
    pub tracing: Tracing,
    /// How many short-lived processes the record leaves out, to stay small.
    pub omitted_processes: u64,
}

impl Header {
    /// Whether the record has the rank's end, seen or unseen.
    pub fn is_over(&self) -> bool {
        self.ending.is_some() || self.ended_unseen
    }

    /// When it ended, or else when it was last seen.
    pub fn last_seen(&self) -> f64 {
        self.ended.unwrap_or(self.updated)
    }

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProcessRecord {
    /// It is the command itself, not one of its descendants.
    pub is_command: bool,
    pub started: f64,
    pub ended: Option<f64>,
    /// How this process ended, if that was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    pub peaks: Peaks,
    pub overlap: Option<Overlap>,
    /// Its state when the record was written, or when it ended.
    pub last: Evidence,
    pub sites: Vec<SiteHistory>,
    pub sizes: Vec<SizeClass>,
    pub timeline: Vec<Series>,
    /// `None` unless it was traced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registrations: Option<Registrations>,
}

/// All that a process registered in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Registrations {
    pub count: u64,
    pub bytes: Bytes,
    /// What the kernel took to register and deregister, summed over the threads.
    pub seconds: f64,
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
    /// What the kernel took to register and deregister its regions.
    #[serde(skip_serializing_if = "is_default")]
    pub seconds: f64,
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
