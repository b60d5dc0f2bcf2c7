//! Everything that one `check` learnt, before it is judged.

use pintop_core::evidence::Snapshot;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    launcher::LauncherState,
    pairs::Tested,
    replies::{Absence, AbsenceKind, NODE_UNAVAILABLE},
};

#[derive(Default)]
pub struct Gathered {
    pub snapshots: Vec<Snapshot>,
    pub absent: Vec<Absence>,
    /// `None` without `--via`.
    pub launcher: Option<Launcher>,
    /// `None` without `--pairs`.
    pub pairs: Option<Tested>,
}

#[derive(Serialize, JsonSchema)]
pub struct Launcher {
    pub name: String,
    #[serde(flatten)]
    pub state: LauncherState,
    /// The first of its own lines.
    pub said: Vec<String>,
}

impl Launcher {
    /// Whether it was left waiting for a node that Slurm does not hand out.
    pub fn lacks_a_node(&self) -> bool {
        self.state == LauncherState::Queued
            && self.said.iter().any(|line| line.contains(NODE_UNAVAILABLE))
    }
}

impl Gathered {
    pub fn of(mut snapshots: Vec<Snapshot>) -> Self {
        snapshots.sort_by(|a, b| a.host().cmp(b.host()));
        Self {
            snapshots,
            ..Self::default()
        }
    }

    pub fn only_snapshot(&self) -> Option<&Snapshot> {
        self.snapshots.first().filter(|_| self.snapshots.len() == 1)
    }

    /// Whether a node is to blame for giving no answer.
    pub fn has_lost_a_node(&self) -> bool {
        self.absent
            .iter()
            .any(|it| it.kind != AbsenceKind::NotChecked)
    }

    /// Why the answer may be incomplete, through no fault of a node.
    pub fn shortfall(&self) -> Option<&'static str> {
        let is_cut_short = self
            .launcher
            .as_ref()
            .is_some_and(|launcher| match launcher.state {
                LauncherState::Ended(ending) => ending.is_bad(),
                LauncherState::Lingered => false,
                LauncherState::Queued | LauncherState::TimedOut | LauncherState::Interrupted => {
                    true
                }
            });
        match &self.pairs {
            _ if self.snapshots.is_empty() => Some("no node was checked"),
            _ if is_cut_short => Some("some nodes may not have been checked"),
            Some(pairs) if !pairs.unreached.is_empty() => {
                Some("some nodes were left out of --pairs")
            }
            Some(pairs) if pairs.test.results.is_empty() => {
                Some("--pairs needs two nodes with active InfiniBand or RoCE ports")
            }
            Some(pairs) => pairs.test.speeds.as_ref().and_then(|speeds| {
                if speeds.peers.iter().all(|it| it.sweep.is_empty()) {
                    Some("--bandwidth could time no pair")
                } else {
                    (!speeds.untimed.is_empty())
                        .then_some("some nodes were left out of --bandwidth")
                }
            }),
            None => None,
        }
    }
}
