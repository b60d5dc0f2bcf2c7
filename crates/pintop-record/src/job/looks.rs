//! Puts the ranks' last looks together, as one picture of the job before it ended.

use std::{collections::BTreeMap, path::Path};

use pintop_core::{
    evidence::{Ending, NodeLook, RankProcess, RankState, Stay},
    hang::Looks,
};

use super::runs::Directory;
use crate::rank::Record;

/// Seconds. A rank that ended by itself so long before another's last look was missing from the job.
const MISSED_AFTER: f64 = 1.0;

/// What some records hold of it.
#[derive(Default)]
pub(super) struct LastLooks(Vec<OfRank>);

struct OfRank {
    look: Option<NodeLook>,
    host: String,
    process: RankProcess,
    size: Option<u32>,
    /// When it ended, unless it was told to or killed.
    left: Option<f64>,
}

impl LastLooks {
    pub fn add(&mut self, record: &Record) {
        let header = &record.header;
        let has_left = header
            .ending
            .is_some_and(|it| !it.was_told_to() && it != Ending::KILL);
        self.0.push(OfRank {
            look: record.look.clone(),
            host: header.host.clone(),
            process: RankProcess {
                rank: header.identity.rank.filter(|_| !header.is_launcher),
                pid: header.parent,
            },
            size: header.identity.ranks,
            left: has_left.then(|| header.last_seen()),
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Of the launch that was looked at last; `None` if there was no look.
    pub fn finish(self) -> Option<Looks> {
        let looks = self.0.iter().filter_map(|it| it.look.as_ref());
        let latest = looks.max_by(|a, b| a.taken.total_cmp(&b.taken))?;
        let (launch, size, taken) = (latest.launch.clone(), latest.ranks, latest.taken);
        let mut nodes: BTreeMap<String, NodeLook> = BTreeMap::new();
        for rank in self.0 {
            let left = rank.left.filter(|it| it + MISSED_AFTER < taken);
            let mut look = match rank.look.filter(|it| it.launch == launch) {
                Some(look) => look,
                None if rank.size == size && rank.process.rank.is_some() => NodeLook {
                    stays: vec![Stay {
                        detail: Some("its record has no look at it".into()),
                        processes: vec![rank.process],
                        ..Stay::default()
                    }],
                    ..NodeLook::default()
                },
                None => continue,
            };
            for (stay, since) in look.stays.iter_mut().zip(left.into_iter().cycle()) {
                *stay = Stay {
                    state: RankState::Missing,
                    since,
                    until: taken,
                    processes: std::mem::take(&mut stay.processes),
                    ..Stay::default()
                };
            }
            look.host.clone_from(&rank.host);
            add(nodes.entry(rank.host).or_default(), look);
        }
        Some(Looks {
            nodes: nodes.into_values().collect(),
            ..Looks::default()
        })
    }
}

/// All but the stays come from the node's latest picture, whose first part has the network.
fn add(node: &mut NodeLook, mut part: NodeLook) {
    if part.taken > node.taken || node.stays.is_empty() {
        std::mem::swap(node, &mut part);
    } else if part.taken == node.taken {
        node.network = node.network.take().or(part.network);
        node.nccl = node.nccl.take().or(part.nccl);
    }
    if part.stays.len() > node.stays.len() {
        std::mem::swap(&mut node.stays, &mut part.stays);
    }
    node.stays.append(&mut part.stays);
}

/// What the nodes of a running launch have saved in a directory.
pub fn looks_of_launch(directory: &Path, launch: &str) -> Option<Looks> {
    let runs = Directory::read(directory).ok()?.runs;
    runs.iter().rev().filter(|run| run.is_open).find_map(|run| {
        let mut all = LastLooks::default();
        run.records().flatten().for_each(|record| all.add(&record));
        all.finish()
            .filter(|it| it.nodes.iter().any(|node| node.launch == launch))
    })
}
