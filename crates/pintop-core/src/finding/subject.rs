//! Whom or what a finding is about.

use std::fmt;

use crate::{evidence::Evidence, units::Pid};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub part: Part,
    /// One host, or a list such as `node[01-04]`.
    pub host: Option<String>,
}

/// The part of a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Rank(u32),
    Pid(Pid),
    SomeRank,
    Device(Option<String>),
    Port(String, u32),
    Cgroup,
    Job,
    Node,
}

impl Part {
    pub fn process(evidence: &Evidence) -> Self {
        match (evidence.process.rank, evidence.process.pid) {
            (Some(rank), _) => Self::Rank(rank),
            (None, Some(pid)) => Self::Pid(pid),
            (None, None) => Self::SomeRank,
        }
    }

    pub fn device(evidence: &Evidence) -> Self {
        Self::Device(evidence.device_name().map(str::to_owned))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank(rank) => write!(f, "rank {rank}"),
            Self::Pid(pid) => write!(f, "pid {pid}"),
            Self::SomeRank => f.write_str("a rank"),
            Self::Device(name) => f.write_str(name.as_deref().unwrap_or("the adapter")),
            Self::Port(device, number) => write!(f, "port {number} of {device}"),
            Self::Cgroup => f.write_str("the job's cgroup"),
            Self::Job => f.write_str("the job"),
            Self::Node => f.write_str("the node"),
        }
    }
}

impl Subject {
    pub fn new(part: Part, evidence: &Evidence) -> Self {
        Self {
            part,
            host: evidence.node.host.clone(),
        }
    }
}

/// `rank 3 on node14`
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.part, &self.host) {
            (Part::Node, Some(host)) => f.write_str(host),
            (part, Some(host)) => write!(f, "{part} on {host}"),
            (part, None) => part.fmt(f),
        }
    }
}
