//! The shape of a job that has not run yet.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::Serialize;

use super::error::Error;
use crate::{
    evidence::{Environment, Evidence},
    stack_id::Stack,
    units::{Bytes, count, counted},
};

pub const MOST_NODES: u64 = 1_000_000;
pub const MOST_PPN: u64 = 4096;
const MOST_PORTS: u64 = 64;
const MOST_COMMUNICATORS: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Job {
    /// `None` for a program that calls verbs itself, which only traced runs can describe.
    pub stack: Option<Stack>,
    pub nodes: u64,
    /// Ranks on each node.
    pub ppn: u64,
    pub pattern: Pattern,
    /// The stack's own variables.
    pub settings: Environment,
    /// Adapters in each node. UCX and openib open them all in every rank; other stacks spread
    /// their ranks evenly over them.
    pub adapters: u64,
    /// Ports of each adapter that a rank uses.
    pub ports: u64,
    /// NCCL communicators that each rank belongs to.
    pub communicators: u64,
    pub buffers: Option<Buffers>,
}

/// Whom a rank talks to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(into = "String")]
#[schemars(with = "String")]
pub enum Pattern {
    AllToAll,
    Neighbours(u64),
    /// Only collectives that run over trees and rings, such as broadcast and allreduce.
    Collectives,
}

/// The program's own buffers that one rank sends from or receives into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Buffers {
    pub total: Bytes,
    pub each: Bytes,
}

/// The peers of the busiest rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peers {
    /// On other nodes.
    pub remote: u64,
    pub local: u64,
    /// The nodes that the remote ones lie on.
    pub nodes: u64,
}

impl Job {
    /// With default settings and one port of one adapter.
    pub fn new(stack: Stack, nodes: u64, ppn: u64, pattern: Pattern) -> Self {
        let settings = Environment::new();
        Self {
            stack: Some(stack),
            nodes,
            ppn,
            pattern,
            settings,
            adapters: 1,
            ports: 1,
            communicators: 1,
            buffers: None,
        }
    }

    /// Of this size, with the process's own stack and settings; `None` if its stack is unknown.
    pub fn all_to_all(evidence: &Evidence, nodes: u64, ppn: u64) -> Option<Self> {
        let stack = *evidence.process.stacks.first()?;
        Some(Self {
            settings: evidence.process.settings.clone(),
            ..Self::new(stack, nodes, ppn, Pattern::AllToAll)
        })
    }

    /// The same with more settings, written `NAME=VALUE NAME=VALUE`.
    pub fn with(mut self, assignments: &str) -> Self {
        let pairs = assignments
            .split(' ')
            .filter_map(|assignment| assignment.split_once('='));
        self.settings
            .extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
        self
    }

    pub fn ranks(&self) -> u64 {
        self.nodes.saturating_mul(self.ppn)
    }

    /// Where the pattern leaves placement open, peers are taken to be on as many other nodes as can
    /// be.
    pub fn peers(&self) -> Peers {
        let all = self.pattern.peers(self.ranks());
        let remote = all.min(self.ranks() - self.ppn);
        Peers {
            remote,
            local: all - remote,
            nodes: remote.min(self.nodes - 1),
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let sizes = [
            ("nodes", self.nodes, MOST_NODES),
            ("ranks a node", self.ppn, MOST_PPN),
            ("adapters a node", self.adapters, MOST_PORTS),
            ("ports an adapter", self.ports, MOST_PORTS),
            ("communicators", self.communicators, MOST_COMMUNICATORS),
        ];
        match sizes
            .into_iter()
            .find(|(_, size, most)| !(1..=*most).contains(size))
        {
            Some((what, size, most)) => Err(Error(format!(
                "a plan takes 1 to {} {what}, not {}",
                count(most),
                count(size)
            ))),
            None => Ok(()),
        }
    }
}

/// `256 nodes x 8 ranks`
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} x {}",
            counted(self.nodes, "node"),
            counted(self.ppn, "rank")
        )
    }
}

impl Pattern {
    pub fn peers(self, ranks: u64) -> u64 {
        let wanted = match self {
            Self::AllToAll => ranks,
            Self::Neighbours(k) => k,
            // Binomial trees, recursive doubling and rings stay within the ranks a power of two
            // away.
            Self::Collectives => 2 * u64::from(ranks.next_power_of_two().ilog2()),
        };
        wanted.min(ranks.saturating_sub(1))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllToAll => f.write_str("all-to-all"),
            Self::Neighbours(k) => write!(f, "neighbours:{k}"),
            Self::Collectives => f.write_str("collectives"),
        }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

impl FromStr for Pattern {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let pattern = match lower.split_once([':', '=']) {
            None if matches!(&*lower, "all-to-all" | "alltoall") => Some(Self::AllToAll),
            None if lower == "collectives" => Some(Self::Collectives),
            Some(("neighbours" | "neighbors", k)) => k.parse().ok().map(Self::Neighbours),
            _ => None,
        };
        pattern.ok_or_else(|| {
            Error(format!(
                "`{text}` is not a pattern; write all-to-all, neighbours:K or collectives"
            ))
        })
    }
}

impl Buffers {
    pub fn count(self) -> u64 {
        self.total.0.div_ceil(self.each.0.max(1))
    }
}

/// `52GB/128KiB`
impl FromStr for Buffers {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = || {
            Error(
                "write a rank's total and the size of each buffer, in that order: 52GB/128KiB"
                    .into(),
            )
        };
        let (total, each) = text.split_once('/').ok_or_else(bad)?;
        let size = |text: &str| {
            text.parse::<Bytes>()
                .map_err(|error| Error(error.to_string()))
        };
        let (total, each) = (size(total)?, size(each)?);
        (Bytes(1)..=total)
            .contains(&each)
            .then_some(Self { total, each })
            .ok_or_else(bad)
    }
}
