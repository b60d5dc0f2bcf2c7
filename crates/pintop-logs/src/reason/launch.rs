//! How large the job was.

use pintop_core::{
    finding::Note,
    stacks::message::{Fact, Role},
    units::counted,
};

use super::Given;
use crate::tally::Group;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub nodes: Option<u64>,
    pub ppn: Option<u64>,
    pub ranks: Option<u64>,
    /// `ranks` is only the highest that the log mentions.
    pub at_least: bool,
    /// A rank in the log that a job of this size cannot have.
    pub beyond: Option<u32>,
}

impl Shape {
    pub(super) fn of(groups: &[&Group], given: &Given) -> Self {
        let mut stated = Self::default();
        for group in groups
            .iter()
            .filter(|group| matches!(group.role(), Role::Fact(Fact::Launch)))
        {
            stated.read(&group.first.name, &group.first.value);
        }
        let ranks = given
            .nodes
            .zip(given.ppn)
            .map(|(nodes, ppn)| nodes.saturating_mul(ppn))
            .or(stated.ranks);
        let divide = |by: Option<u64>| Some(ranks?.div_ceil(by?.max(1)));
        let ppn = given
            .ppn
            .or(divide(given.nodes))
            .or(stated.ppn)
            .or(divide(stated.nodes));
        let nodes = given.nodes.or(divide(ppn)).or(stated.nodes);
        let ranks = ranks.or(nodes.zip(ppn).map(|(nodes, ppn)| nodes.saturating_mul(ppn)));
        let highest = groups
            .iter()
            .flat_map(|group| group.processes.values())
            .filter_map(|process| process.rank)
            .max();
        let seen = groups
            .iter()
            .map(|group| group.more)
            .chain(highest.map(u64::from))
            .max()
            .filter(|most| *most > 0);
        Self {
            beyond: highest.filter(|rank| ranks.is_some_and(|ranks| u64::from(*rank) >= ranks)),
            nodes,
            ppn,
            ranks: ranks.or(seen.map(|most| most.saturating_add(1))),
            at_least: ranks.is_none(),
        }
    }

    /// The first mention of each figure counts, since later ones may be the program's own options.
    fn read(&mut self, launcher: &str, options: &str) {
        let is_slurm = !launcher.starts_with("mpi");
        let mut words = options
            .split([' ', '='])
            .take_while(|word| !word.starts_with("./"))
            .peekable();
        while let Some(word) = words.next() {
            let Some(option) = word
                .strip_prefix('-')
                .map(|option| option.trim_start_matches('-'))
            else {
                continue;
            };
            let (name, joined) = option.split_at(
                option
                    .find(|c: char| c.is_ascii_digit())
                    .unwrap_or(option.len()),
            );
            let value = if joined.is_empty() {
                words.peek().copied().unwrap_or("")
            } else {
                joined
            };
            let per_node = value
                .strip_prefix("ppr:")
                .and_then(|rest| rest.split_once(":node"))
                .map(|(ranks, _)| ranks);
            let (figure, value) = match name {
                "n" | "np" | "ntasks" => (&mut self.ranks, value),
                "N" | "nodes" if is_slurm => (&mut self.nodes, value),
                "N" | "ppn" | "npernode" | "perhost" | "ntasks-per-node" => (&mut self.ppn, value),
                "map-by" => (&mut self.ppn, per_node.unwrap_or("")),
                _ => continue,
            };
            *figure = figure.or(value.parse().ok().filter(|n| *n > 0));
        }
    }

    pub(super) fn note(self) -> Option<Note> {
        let text = match (self.nodes, self.ppn, self.ranks) {
            (Some(nodes), Some(ppn), _) => {
                format!("{} x {}", counted(nodes, "node"), counted(ppn, "rank"))
            }
            (.., Some(ranks)) => {
                format!(
                    "{}{}",
                    if self.at_least { "at least " } else { "" },
                    counted(ranks, "rank")
                )
            }
            _ => return None,
        };
        let doubt = self
            .beyond
            .map(|rank| format!("; but the log has rank {rank}, so this is too small"));
        Some(Note::new("job", text + &doubt.unwrap_or_default()))
    }
}

/// The launcher that the log's own command line names.
pub(super) fn launcher(groups: &[&Group]) -> &'static str {
    let launches = groups
        .iter()
        .filter(|group| matches!(group.role(), Role::Fact(Fact::Launch)));
    let known = |group: &&Group| {
        ["mpirun_rsh", "mpirun", "mpiexec", "srun"]
            .into_iter()
            .find(|name| group.first.name == *name)
    };
    launches.filter_map(known).next().unwrap_or("mpirun")
}
