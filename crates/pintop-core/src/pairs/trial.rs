//! One exchange of messages between two ports, and the record of all of them.

use super::{
    endpoint::{Endpoint, GidChoice},
    speed::inquiry::SpeedTest,
};
use crate::evidence::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MtuChoice {
    /// The smaller of the two ports', as most libraries agree on, or the job's own if that is smaller.
    Smaller,
    /// Each side its own port's, as libraries do that do not negotiate.
    EachOwn,
    AtMost(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrialSettings {
    pub gid: GidChoice,
    pub mtu: MtuChoice,
}

impl TrialSettings {
    pub const AS_THE_JOB: Self = Self {
        gid: GidChoice::AsTheJob,
        mtu: MtuChoice::Smaller,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trial {
    /// Indexes into the endpoints, the lower first.
    pub ends: [usize; 2],
    pub setting: TrialSettings,
}

/// A trial as its two nodes have to carry it out.
#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub ends: [AttemptEnd<'a>; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct AttemptEnd<'a> {
    pub endpoint: &'a Endpoint,
    pub gid_index: u32,
    /// `None` where the port's is unknown; it then uses its own.
    pub mtu: Option<u32>,
}

/// The strings are the adapter's or the kernel's reason.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// A message of one packet arrived, and one of full packets did not.
    LargeLost(String),
    Lost(String),
    Corrupted(String),
    /// One of the ports lacks the GID, or the two differ in link layer or kind of GID.
    NoCommonAddress,
    /// This node could not make a queue pair, which says nothing about the path.
    Refused {
        node: usize,
        failure: Box<Failure>,
    },
    /// This node stopped answering.
    Silent {
        node: usize,
    },
}

impl Outcome {
    /// Whether it shows that the path does not work.
    pub fn is_failure(&self) -> bool {
        !matches!(
            self,
            Self::Passed | Self::Refused { .. } | Self::Silent { .. }
        )
    }
}

#[derive(Clone, Debug)]
pub struct TrialResult {
    pub trial: Trial,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default)]
pub struct PairTest {
    pub endpoints: Vec<Endpoint>,
    /// A trial that was repeated has only its last result here.
    pub results: Vec<TrialResult>,
    pub rounds: usize,
    /// `None` unless the user asked for it.
    pub speeds: Option<SpeedTest>,
}

impl Trial {
    pub fn new(first: usize, second: usize, setting: TrialSettings) -> Self {
        Self {
            ends: [first.min(second), first.max(second)],
            setting,
        }
    }

    /// `None` if the two have no address in common.
    pub fn attempt(self, endpoints: &[Endpoint]) -> Option<Attempt<'_>> {
        let [a, b] = self.ends.map(|end| &endpoints[end]);
        let (first, second) = (a.gid(self.setting.gid)?, b.gid(self.setting.gid)?);
        let is_alike = a.port.link_layer == b.port.link_layer
            && first.roce_version == second.roce_version
            && first.is_ipv4() == second.is_ipv4();
        let smaller = [a.port.mtu, b.port.mtu, a.forced_mtu, b.forced_mtu]
            .into_iter()
            .flatten()
            .min();
        let end = |endpoint, gid_index, own| AttemptEnd {
            endpoint,
            gid_index,
            mtu: match self.setting.mtu {
                MtuChoice::Smaller => smaller,
                MtuChoice::EachOwn => own,
                MtuChoice::AtMost(most) => Some(smaller.map_or(most, |mtu| mtu.min(most))),
            },
        };
        is_alike.then(|| Attempt {
            ends: [
                end(a, first.index, a.port.mtu),
                end(b, second.index, b.port.mtu),
            ],
        })
    }
}
