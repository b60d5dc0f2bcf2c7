//! How many ports of each rail reach each other.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    endpoint::{Endpoint, GidChoice},
    groups::{PortGroup, Rail},
    speed::summary::SpeedSummary,
    trial::{PairTest, TrialResult},
};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct PairSummary {
    pub rounds: usize,
    /// Exchanges between two ports, those that tried other settings and other rails included.
    pub trials: usize,
    pub rails: Vec<RailSummary>,
    /// `None` without `--bandwidth`.
    pub speeds: Option<SpeedSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct RailSummary {
    /// The device and port, as the first node that works names them.
    pub name: String,
    /// Its ports that were tried with another.
    pub tested: usize,
    /// How many of those are in the largest group that reaches each other.
    pub connected: usize,
    /// The GID index and the MTU of that first node's trials.
    pub gid_index: Option<u32>,
    pub mtu: Option<u32>,
    /// The other rails that it was seen to reach.
    pub reaches: Vec<String>,
    /// Those that it was tried with, and never reached.
    pub apart_from: Vec<String>,
}

impl PortGroup<'_> {
    pub fn failures(&self) -> impl Iterator<Item = &TrialResult> {
        self.failures_with_main
            .iter()
            .chain(&self.other_failures)
            .copied()
    }
}

impl PairTest {
    pub fn summary(&self) -> PairSummary {
        let rails = self.rails();
        PairSummary {
            rounds: self.rounds,
            trials: self.results.len(),
            rails: rails.iter().map(|it| self.summary_of(it, &rails)).collect(),
            speeds: self.speeds.as_ref().map(|it| it.summary(&self.endpoints)),
        }
    }

    /// The port that stands for a group.
    pub fn first(&self, group: &PortGroup) -> &Endpoint {
        &self.endpoints[group.members[0]]
    }

    pub fn rail_names(&self, rails: &[Rail], is_wanted: impl Fn(&Rail) -> bool) -> Vec<String> {
        let wanted = rails.iter().filter(|rail| is_wanted(rail));
        wanted.map(|rail| self.first(rail.main()).name()).collect()
    }

    fn summary_of(&self, rail: &Rail, rails: &[Rail]) -> RailSummary {
        let (first, main) = (self.first(rail.main()), rail.main().members.len());
        let tried = rail
            .groups
            .iter()
            .filter(|group| group.members.len() > 1 || group.failures().next().is_some());
        RailSummary {
            name: first.name(),
            tested: tried.map(|group| group.members.len()).sum(),
            connected: if main > 1 { main } else { 0 },
            gid_index: first.gid(GidChoice::AsTheJob).map(|gid| gid.index),
            mtu: rail
                .main()
                .members
                .iter()
                .filter_map(|it| {
                    self.endpoints[*it]
                        .port
                        .mtu
                        .map(|mtu| mtu.min(first.forced_mtu.unwrap_or(mtu)))
                })
                .max(),
            reaches: self.rail_names(rails, |other| {
                rail.main().reaches_rails.contains(&other.number)
            }),
            apart_from: self.rail_names(rails, |other| rail.is_apart_from(other.number)),
        }
    }
}
