//! One file for each limit: its scope, its test, its wording, its remedies and its manual entry.

pub(crate) mod holdings;
mod table;

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    evidence::{Evidence, Object},
    figure::Reading,
    finding::{Confidence, Note, Remedy},
};

macro_rules! limits {
    ($($cause:ident $id:literal $module:ident,)*) => {
        $(pub mod $module;)*

        /// The id of a limit, or of another reason why a call fails.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Cause {
            $(#[serde(rename = $id)] $cause,)*
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$cause),*];

            pub fn id(self) -> &'static str {
                [$($id),*][self as usize]
            }

            pub fn limit(self) -> &'static Limit {
                [$(&$module::LIMIT),*][self as usize]
            }
        }
    };
}

limits! {
    Memlock "memlock" memlock,
    MaxMr "max-mr" max_mr,
    MaxQp "max-qp" max_qp,
    MaxCq "max-cq" max_cq,
    MaxSrq "max-srq" max_srq,
    Mtt "mtt" mtt,
    NicPageLimit "nic-page-limit" nic_page_limit,
    HwContexts "hw-contexts" hw_contexts,
    RdmaCgroup "rdma-cgroup" rdma_cgroup,
    MaxMapCount "max-map-count" max_map_count,
    Nofile "nofile" nofile,
    HostOom "host-oom" host_oom,
    Shm "shm" shm,
    Hugepages "hugepages" hugepages,
    GpuMemory "gpu-memory" gpu_memory,
    BadAddress "bad-address" bad_address,
    QueueSize "queue-size" queue_size,
    WrongTransport "wrong-transport" wrong_transport,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a cause; the causes are {ids}", ids = Cause::ALL.iter().map(|c| c.id()).collect::<Vec<_>>().join(", "))]
pub struct UnknownCause(String);

impl FromStr for Cause {
    type Err = UnknownCause;
    fn from_str(id: &str) -> Result<Self, UnknownCause> {
        Self::ALL
            .iter()
            .copied()
            .find(|cause| cause.id() == id)
            .ok_or_else(|| UnknownCause(id.to_owned()))
    }
}

/// Who shares a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Call,
    Process,
    Cgroup,
    Device,
    Node,
}

/// What uses a limit up, and so which holders and call sites to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    Nothing,
    PinnedBytes,
    /// Objects of one kind, by all processes on the device.
    Shared(Object),
    /// Objects of any kind.
    Objects,
    /// The same, of all the job's ranks on the node.
    JobsObjects,
}

pub struct Limit {
    /// What runs out, to follow "ran out of".
    pub resource: &'static str,
    /// What befell the subject, where "ran out of" would mislead: if that is sure, and if it is
    /// only possible.
    pub outcome: Option<[&'static str; 2]>,
    pub scope: Scope,
    pub held: Held,
    /// The entry in the manual, as Markdown.
    pub manual: &'static str,
    /// Who runs out of it.
    pub subject: fn(&Evidence) -> String,
    pub usage: fn(&Evidence) -> Option<Reading>,
    pub test: fn(&Evidence) -> Verdict,
    pub remedies: fn(&Evidence) -> Vec<Remedy>,
    /// The one command that would turn `possible` into yes or no.
    pub decide: fn(&Evidence) -> String,
}

impl Limit {
    /// Programs fill a node's memory for minutes and then stop, and that is no leak.
    pub fn is_forecast(&self) -> bool {
        self.scope != Scope::Node
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Exhausted(Case),
    Near(Case),
    RuledOut(String),
    /// Nothing speaks for or against it. The ranker still looks at the limit's gauge.
    Unknown,
}

/// The case for a cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub confidence: Confidence,
    /// Orders cases of equal confidence: 50 for a usual suspect, less for a rare one, more with
    /// evidence.
    pub fit: u8,
    /// Replaces the limit's usual words.
    pub summary: Option<String>,
    pub notes: Vec<Note>,
    /// It explains how the process ended, whatever call failed earlier.
    pub of_the_ending: bool,
}

impl Case {
    pub fn new(confidence: Confidence, fit: u8) -> Self {
        Self {
            confidence,
            fit,
            summary: None,
            notes: Vec::new(),
            of_the_ending: false,
        }
    }

    pub fn confirmed() -> Self {
        Self::new(Confidence::Confirmed, 100)
    }

    /// Confirmed if the figures behind it are proof, else likely.
    pub fn reached(proven: bool) -> Self {
        if proven {
            Self::confirmed()
        } else {
            Self::likely(90)
        }
    }

    pub fn likely(fit: u8) -> Self {
        Self::new(Confidence::Likely, fit)
    }

    pub fn possible(fit: u8) -> Self {
        Self::new(Confidence::Possible, fit)
    }

    pub fn summary(self, summary: impl Into<String>) -> Self {
        Self {
            summary: Some(summary.into()),
            ..self
        }
    }

    pub fn note(mut self, label: &str, text: impl Into<String>) -> Self {
        self.notes.push(Note::new(label, text));
        self
    }

    pub fn note_if(self, label: &str, text: Option<String>) -> Self {
        text.into_iter()
            .fold(self, |case, text| case.note(label, text))
    }

    pub fn of_the_ending(self) -> Self {
        Self {
            of_the_ending: true,
            ..self
        }
    }

    pub fn exhausted(self) -> Verdict {
        Verdict::Exhausted(self)
    }
}

/// What decides nearly every open question.
fn trace_it(evidence: &Evidence) -> String {
    match evidence.process.traced {
        Some(_) => "run it again with this limit raised".into(),
        None => "mpirun pintop run -- ./app".into(),
    }
}
