//! The records of all of a job's ranks on one node.

use std::collections::BTreeMap;

use pintop_core::{
    evidence::{Ending, Frame},
    judge,
    judge::job::{Digest, Ranks},
    units::Pid,
};

use crate::rank::Record;

/// What one file holds. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRecord {
    pub host: String,
    /// The process that writes it.
    pub collector: Pid,
    pub started: f64,
    pub updated: f64,
    /// They may be of several steps of the job.
    pub ranks: Vec<Record>,
}

impl NodeRecord {
    pub fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Frame>> {
        self.ranks.iter_mut().flat_map(Record::stacks_mut)
    }

    /// The program of the first rank that may have failed, or else of the first rank.
    pub fn command(&self) -> &str {
        let may_have_failed = |rank: &&Record| match rank.header.ending {
            Some(ending) => ending != Ending::Exit(0),
            None => !rank.incidents.is_empty(),
        };
        let rank = self.ranks.iter().find(may_have_failed);
        rank.or(self.ranks.first())
            .map_or("", |it| &it.header.command)
    }

    /// Asks the judge about each step, and then about all of them.
    pub fn digest(&self) -> Digest {
        let mut steps: BTreeMap<Option<&str>, Ranks> = BTreeMap::new();
        for rank in &self.ranks {
            let step = steps.entry(rank.header.identity.launch.as_deref());
            step.or_default().add(&judge(rank.history()));
        }
        let of_step = |ranks| Digest::of(&judge(ranks));
        let steps: Vec<Digest> = steps.into_values().map(of_step).collect();
        let processes = self.ranks.iter().flat_map(|rank| &rank.processes);
        let nearest = processes
            .filter_map(|process| process.nearest_limit())
            .max_by(|a, b| a.share.total_cmp(&b.share));
        Digest {
            nearest_limit: nearest.map(|it| it.cause),
            nearest_share: nearest.map(|it| it.share),
            ..judge(&steps[..])
        }
    }
}
